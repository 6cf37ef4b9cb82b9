// Package e2b lets E2B's SDKs use a server: it translates their control plane onto
// the server's leases, and their in-sandbox daemon, envd, onto each lease's Runner.
//
// It enforces nothing that the server does: tokens, quotas and the gateway are the
// server's own. Nothing of it runs inside a sandbox.
package e2b

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/wire"
)

// envdVersion tells the SDKs what they may use. They refuse later features themselves.
const envdVersion = "0.5.7"

//go:embed migrations
var migrations embed.FS

type service struct {
	*server.Server
	key       string // from which every replica derives the same access tokens
	templates map[string]*template
	sandboxes sync.Map // *sandbox by ID
}

// Mount adds the routes to a server that is not serving yet. Templates are built
// until ctx ends.
func Mount(ctx context.Context, host *server.Server, config Config) error {
	s := &service{Server: host}
	if err := s.DB.Migrate(ctx, "e2b", migrations); err != nil {
		return err
	}
	if err := s.DB.QueryRowContext(ctx, `INSERT INTO e2b_key VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET id = 1 RETURNING secret`, rand.Text()).Scan(&s.key); err != nil {
		return fmt.Errorf("read the key of E2B's access tokens: %w", err)
	}
	if err := s.addTemplates(ctx, config); err != nil {
		return err
	}
	for _, version := range []string{"", "/v2"} {
		s.control("POST "+version+"/sandboxes", s.create)
		s.control("GET "+version+"/sandboxes", s.list)
		s.control("POST "+version+"/sandboxes/{id}/connect", s.withLease(s.connect))
	}
	s.control("GET /sandboxes/{id}", s.withLease(info))
	s.control("DELETE /sandboxes/{id}", s.withLease(kill))
	s.control("POST /sandboxes/{id}/timeout", s.withLease(setTimeout))
	s.control("PUT /sandboxes/{id}/network", s.withLease(s.updateNetwork))
	for rest := range strings.FieldsSeq("/sandboxes/ /v2/ /v3/ /templates /templates/ /snapshots /volumes /volumes/ /volumecontent/ /secrets /secrets/") {
		s.control(rest, func(_ http.ResponseWriter, r *http.Request, _ *server.Token) error {
			return unsupported(fmt.Sprintf("%.10s %.200s", r.Method, r.URL.Path))
		})
	}
	s.addEnvd()
	return nil
}

// control serves a route of the control plane, whose API key is a server's token.
func (s *service) control(pattern string, handler server.Handler) {
	s.Mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		token, err := s.Authenticate(strings.TrimSpace(r.Header.Get("X-API-Key")), server.Leases)
		if err == nil {
			err = handler(w, r, token)
		}
		if err != nil && !s.Relay(w, r, err) {
			status, message := explain(err)
			if status == http.StatusGone {
				status = http.StatusNotFound
			}
			_ = answer(w, status, object{"code": status, "message": message})
		}
	})
}

type object = map[string]any

// answer writes v as JSON. It always returns nil, since a write fails only if the caller has gone.
func answer(w http.ResponseWriter, status int, v any) error {
	w.Header().Set("Content-Type", "application/json")
	if w.WriteHeader(status); v != nil {
		_ = json.NewEncoder(w).Encode(v)
	}
	return nil
}

// explain returns the status by which the SDKs choose an error's class, and its text.
func explain(err error) (status int, message string) {
	e := api.Describe(err)
	inside, fromGuest := errors.AsType[*wire.Error](err)
	switch {
	case errors.Is(err, api.ErrNoLease):
		e.Status = http.StatusGone
	case errors.Is(err, agentbox.ErrProcessLimit):
		e.Status = http.StatusTooManyRequests
	case fromGuest && strings.Contains(inside.Message, "no space left"):
		e.Status = http.StatusInsufficientStorage
	case fromGuest && e.Status == http.StatusInternalServerError: // such as reading a folder
		e.Status = http.StatusBadRequest
	}
	return e.Status, strings.Join(append([]string{e.Message}, e.Hints...), "; ")
}

type unsupported string

func (what unsupported) Error() string { return string(what) + " is not supported by agentbox" }
func (unsupported) Unwrap() error      { return errors.ErrUnsupported }
