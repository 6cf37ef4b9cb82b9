package control

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/mesh/roles"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// An authenticator names the admin behind a request, for the audit log.
type authenticator func(*http.Request) (actor string, err error)

// authenticateLocal accepts every request, since only the owner can open the admin socket.
func authenticateLocal(*http.Request) (string, error) { return "local", nil }

// authenticateBearer requires an active admin token.
func (s *Server) authenticateBearer(r *http.Request) (string, error) {
	entry, refusal := audit.Entry{Event: audit.Admin}, mesh.Errorf(mesh.BadToken, "this needs an admin token")
	if token, err := mesh.ParseToken(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")); err == nil {
		entry.Token = token.ID()
		switch known, err := s.tokens(r.Context(), s.db, `WHERE hash = $1`, token.Hash()); {
		case err != nil:
			return "", s.internalError("look up the token", err)
		case len(known) == 0 || !known[0].Admin:
		case known[0].State == admin.Active:
			return token.ID(), nil
		default:
			refusal.Message = "the admin token is " + known[0].State
		}
	}
	return "", s.denyOutsider(entry, refusal.WithHint("make one on the control plane's machine with `agentbox mesh token create --admin`"))
}

func (s *Server) adminAPI(authenticate authenticator) http.Handler {
	routes := http.NewServeMux()
	handle := func(method, path string, serve func(w http.ResponseWriter, r *http.Request, actor string) (any, error)) {
		routes.HandleFunc(method+" "+admin.Root+path, func(w http.ResponseWriter, r *http.Request) {
			var reply any
			actor, err := authenticate(r)
			if err == nil {
				err = s.refresh(r.Context())
			}
			if err == nil {
				reply, err = serve(w, r, actor)
			}
			mesh.Reply(w, reply, err)
		})
	}
	handle("GET", "/policy", func(http.ResponseWriter, *http.Request, string) (any, error) {
		return s.directory.currentPolicy(), nil
	})
	handle("PUT", "/policy", func(w http.ResponseWriter, r *http.Request, actor string) (any, error) {
		p, err := decode[roles.Policy](w, r, 4*yamlfile.MaxSize)
		if err != nil {
			return nil, err
		}
		return struct{}{}, s.applyPolicy(actor, p)
	})
	handle("GET", "/tokens", func(_ http.ResponseWriter, r *http.Request, _ string) (any, error) {
		return s.tokens(r.Context(), s.db, `ORDER BY created, id`)
	})
	handle("POST", "/tokens", func(w http.ResponseWriter, r *http.Request, actor string) (any, error) {
		request, err := decode[admin.TokenRequest](w, r, protocol.MaxRequest)
		if err != nil {
			return nil, err
		}
		return s.createToken(actor, request)
	})
	handle("DELETE", "/tokens", func(_ http.ResponseWriter, r *http.Request, actor string) (any, error) {
		return s.revokeToken(actor, r.URL.Query().Get("id"))
	})
	handle("GET", "/nodes", func(_ http.ResponseWriter, r *http.Request, _ string) (any, error) {
		return s.listNodes(r.Context())
	})
	handle("DELETE", "/nodes", func(_ http.ResponseWriter, r *http.Request, actor string) (any, error) {
		return s.revokeNode(actor, r.URL.Query().Get("id"))
	})
	handle("GET", "/services", func(http.ResponseWriter, *http.Request, string) (any, error) {
		return s.directory.catalog(), nil
	})
	handle("POST", "/audit", func(w http.ResponseWriter, r *http.Request, _ string) (any, error) {
		filter, err := decode[audit.Filter](w, r, protocol.MaxRequest)
		if err != nil {
			return nil, err
		}
		s.streamAudit(w, r, filter, authenticate)
		return nil, nil // null, which marks the end
	})
	handle("POST", "/audit/verify", func(w http.ResponseWriter, r *http.Request, _ string) (any, error) {
		seen, err := decode[audit.Link](w, r, protocol.MaxRequest)
		if err != nil {
			return nil, err
		}
		return s.audit.Verify(r.Context(), seen)
	})
	return routes
}

func (s *Server) streamAudit(w http.ResponseWriter, r *http.Request, filter audit.Filter, authenticate authenticator) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would buffer the entries of --follow
	encoder := json.NewEncoder(w)
	err := s.audit.Read(r.Context(), filter, func(page []audit.Entry) error {
		if _, err := authenticate(r); err != nil { // the token may expire or be revoked during --follow
			return err
		}
		for _, entry := range page {
			if err := encoder.Encode(entry); err != nil {
				return err
			}
		}
		return http.NewResponseController(w).Flush()
	})
	if err != nil {
		panic(http.ErrAbortHandler) // the answer has begun, and must not look complete
	}
}

func (s *Server) listNodes(ctx context.Context) ([]admin.Node, error) {
	nodes, err := s.nodes(ctx, s.db, `ORDER BY enrolled, id`)
	list := make([]admin.Node, len(nodes))
	for i, n := range nodes {
		if list[i] = n.Node; s.directory.online(n.ID) {
			list[i].State = admin.Online
		}
	}
	return list, err
}

// decode reads a request's JSON, strictly and within a limit.
func decode[T any](w http.ResponseWriter, r *http.Request, limit int64) (request T, err error) {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, limit))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&request)
	if err == nil && decoder.More() {
		err = errors.New("something follows the JSON")
	}
	if err != nil {
		return request, mesh.Errorf(mesh.Invalid, "read the request: %.200v", err)
	}
	return request, nil
}
