package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	maxInFlight         = 8192 // requests and streams
	maxInFlightPerToken = 2048
	maxBody             = 4 << 20 // of JSON
	bodyTimeout         = time.Minute
)

// A Handler serves a caller that has been authenticated. The error that it
// returns, if it has written nothing, becomes the answer.
type Handler func(http.ResponseWriter, *http.Request, *Token) error

// Handle serves a pattern of [http.ServeMux] to the tokens that have a scope.
func (s *Server) Handle(pattern string, scope Scope, handler Handler) {
	s.operations = append(s.operations, operation{pattern: pattern, scope: scope})
	s.Mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			secret = ""
		}
		token, err := s.Authenticate(strings.TrimSpace(secret), scope)
		if err == nil {
			err = within(s.shares[token.Name], func() error { return handler(w, r, token) })
		}
		if err != nil && !s.Relay(w, r, err) {
			s.Fail(w, err)
		}
	})
}

// within calls do if there is a free slot.
func within(slots chan struct{}, do func() error) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		return do()
	default:
		return fmt.Errorf("%w: %d requests are in progress", api.ErrBusy, cap(slots))
	}
}

// route counts, bounds and logs every request. It logs no path and no query,
// which are the caller's text.
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	m := httpsnoop.CaptureMetricsFn(w, func(w http.ResponseWriter) {
		if err := within(s.inFlight, func() error { s.Mux.ServeHTTP(w, r); return nil }); err != nil {
			s.Fail(w, err)
		}
	})
	route, level := cmp.Or(r.Pattern, "none"), slog.LevelInfo
	if r.Method == http.MethodGet && m.Code < http.StatusBadRequest {
		level = slog.LevelDebug // probes and dashboards would fill the log
	}
	s.metrics.requests.WithLabelValues(route, strconv.Itoa(m.Code)).Inc()
	s.Log.Log(r.Context(), level, "request", "route", route, "id", r.PathValue("id")[:min(len(r.PathValue("id")), 40)],
		"status", m.Code, "ms", m.Duration.Milliseconds(), "from", r.RemoteAddr)
}

// Fail answers with err as an [api.Error].
func (s *Server) Fail(w http.ResponseWriter, err error) {
	e := api.Describe(s.secrets.Error(err))
	switch e.Status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusInternalServerError:
		message := e.Message
		if _, withheld := errors.AsType[confidential](err); withheld {
			message = "a lease with args or variables did not start, and only its caller was told why"
		}
		s.Log.Error("request failed", "error", message)
	}
	answer(w, e.Status, e)
}

// Reply answers with v as JSON, unless err is not nil. It returns err.
func Reply(w http.ResponseWriter, v any, err error) error {
	if err == nil {
		answer(w, http.StatusOK, v)
	}
	return err
}

func answer(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // a caller that has gone needs no answer
}

// Decode reads a request's JSON strictly. An empty body leaves v as it is.
func Decode(w http.ResponseWriter, r *http.Request, v any) error {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return fault.Inputf("read the body, of at most %v: %w", Size(maxBody), err)
	}
	_ = control.SetReadDeadline(time.Time{})
	if body, err = textfile.Decode(body); err != nil {
		return fmt.Errorf("read the body: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(v)
	switch wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case ok:
		return fault.Hint(fault.Inputf("read the body: %s cannot be a JSON %s", cmp.Or(strings.TrimPrefix(wrong.Field, "Request."), "it"), wrong.Value),
			"see /openapi.json; durations are numbers of nanoseconds, and sizes of bytes")
	case err != nil && !errors.Is(err, io.EOF):
		return fault.Inputf("read the body: %w", err)
	case decoder.More():
		return fault.Inputf("read the body: more follows its JSON value")
	}
	return nil
}
