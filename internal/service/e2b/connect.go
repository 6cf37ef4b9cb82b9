package e2b

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

// The Connect protocol with JSON: a unary call is plain JSON, and a stream's
// messages each follow a byte of flags and a big-endian length.
const (
	streamType = "application/connect+json"
	headerSize = 5
	endFlag    = 2

	maxMessage  = 4 << 20
	idleTimeout = 5 * time.Minute // for a caller who neither reads nor writes
	keepalive   = 25 * time.Second
)

// receive reads the one message of a request.
func (c *call) receive(contentType string, v any) error {
	if !strings.HasPrefix(c.r.Header.Get("Content-Type"), contentType) {
		return unsupported("an encoding other than " + contentType)
	}
	control := http.NewResponseController(c.w)
	_ = control.SetReadDeadline(time.Now().Add(idleTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxMessage))
	if err != nil {
		return fault.Inputf("read the request, of at most %d MiB: %w", maxMessage>>20, err)
	}
	_ = control.SetReadDeadline(time.Time{})
	if contentType == streamType {
		if len(body) < headerSize || body[0] != 0 || int(binary.BigEndian.Uint32(body[1:])) != len(body)-headerSize {
			return fault.Inputf("read the request: want one uncompressed message")
		}
		body = body[headerSize:]
	}
	return fault.Input(json.Unmarshal(body, v))
}

func unary[Request any](do func(*call, Request) (object, error)) func(*call) error {
	return func(c *call) error {
		var request Request
		if err := c.receive("application/json", &request); err != nil {
			return err
		}
		reply, err := do(c, request)
		if err != nil {
			return err
		}
		return answer(c.w, http.StatusOK, reply)
	}
}

// A stream is the answer to a streaming call. Any goroutine may send on it.
type stream struct {
	w       http.ResponseWriter
	timeout time.Duration // that the caller set, or 0

	mu    sync.Mutex
	ended bool
}

func streaming[Request any](do func(*call, Request, *stream) error) func(*call) error {
	return func(c *call) error {
		var request Request
		if err := c.receive(streamType, &request); err != nil {
			return err
		}
		out := &stream{w: c.w}
		if ms, err := strconv.ParseUint(c.r.Header.Get("Connect-Timeout-Ms"), 10, 40); err == nil && ms > 0 {
			out.timeout = time.Duration(ms) * time.Millisecond
			ctx, cancel := context.WithTimeout(c.ctx(), out.timeout)
			defer cancel()
			c.r = c.r.WithContext(ctx)
		}
		out.end(do(c, request, out))
		return nil
	}
}

func (s *stream) send(message object) { s.write(0, message) }

func (s *stream) end(err error) {
	message := object{}
	if err != nil {
		_, message["error"] = connectError(err)
	}
	s.write(endFlag, message)
}

func (s *stream) write(flags byte, message object) {
	text, _ := json.Marshal(message) // every message can be encoded
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	s.w.Header().Set("Content-Type", streamType)
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(idleTimeout))
	_, err := s.w.Write(append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(text))), text...))
	if s.ended = err != nil || flags == endFlag; !s.ended {
		s.ended = control.Flush() != nil
	}
	_ = control.SetWriteDeadline(time.Time{})
}

// await keeps the connection in use until done is closed.
func (s *stream) await(ctx context.Context, done <-chan struct{}, ping object) error {
	for ticks := time.Tick(keepalive); ; {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
			s.send(ping)
		}
	}
}

func connectError(err error) (status int, _ object) {
	status, message := explain(err)
	if status == http.StatusGone {
		status = http.StatusBadGateway // which the SDKs take for a sandbox that has ended
	}
	code := map[int]string{
		400: "invalid_argument", 401: "unauthenticated", 403: "permission_denied", 404: "not_found", 409: "already_exists",
		413: "invalid_argument", 429: "resource_exhausted", 501: "unimplemented", 502: "unavailable", 504: "deadline_exceeded",
	}[status]
	return status, object{"code": cmp.Or(code, "internal"), "message": message}
}

// failEnvd answers with an error, in the form that the kind of request calls for.
func failEnvd(w http.ResponseWriter, r *http.Request, err error) {
	if r.Header.Get("Content-Type") == streamType {
		(&stream{w: w}).end(err)
		return
	}
	status, body := connectError(err)
	if r.URL.Path == "/files" || r.URL.Path == "/health" {
		body["code"] = status
	}
	_ = answer(w, status, body)
}
