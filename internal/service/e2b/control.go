package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// templateKey, in a lease's metadata, marks it as made here and names its template.
const templateKey = "e2b.template"

// A lifetime is the seconds from now for which a sandbox is wanted.
type lifetime struct{ Timeout *int32 }

func (l lifetime) duration() time.Duration {
	if l.Timeout == nil {
		return 5 * time.Minute
	}
	return max(time.Duration(*l.Timeout)*time.Second, time.Millisecond)
}

// decode reads a body, and refuses it if it asks for something by a field that is not known.
func decode(w http.ResponseWriter, r *http.Request, v any, known string) error {
	var fields object
	if err := server.Decode(w, r, &fields); err != nil {
		return err
	}
	if seconds, _ := fields["timeout"].(float64); seconds < 0 {
		return fault.Inputf("timeout: it cannot be negative")
	}
	if err := refuseOthers(fields, known); err != nil {
		return err
	}
	text, _ := json.Marshal(fields) // it was decoded from JSON, so this cannot fail
	return fault.Input(json.Unmarshal(text, v))
}

func refuseOthers(fields object, known string) error {
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if inner, ok := fields[name].(object); ok && name == "network" {
			if err := refuseOthers(inner, "allowOut denyOut allowPublicTraffic"); err != nil {
				return err
			}
		}
		if asks(fields[name]) && !slices.Contains(strings.Fields(known), name) {
			return unsupported(fmt.Sprintf("the option %.40q", name))
		}
	}
	return nil
}

// asks reports whether a JSON value says more than that an option is off.
func asks(v any) bool {
	switch v := v.(type) {
	case object:
		return slices.ContainsFunc(slices.Collect(maps.Values(v)), func(inner any) bool { return inner != nil && inner != false })
	case []any:
		return len(v) > 0
	}
	return v != nil && v != false
}

func (s *service) create(w http.ResponseWriter, r *http.Request, token *server.Token) error {
	var body struct {
		lifetime
		TemplateID        string
		Metadata, EnvVars map[string]string
		Internet          *bool `json:"allow_internet_access"`
		Network           egress
	}
	if err := decode(w, r, &body, "templateID timeout metadata envVars allow_internet_access network secure autoPauseMemory"); err != nil {
		return err
	}
	ctx, name := r.Context(), cmp.Or(body.TemplateID, "base")
	t, err := s.template(ctx, name)
	if err != nil {
		return err
	}
	if _, taken := body.Metadata[templateKey]; taken {
		return fault.Inputf("metadata: the key %s is the server's own", templateKey)
	}
	terms := server.Terms{Token: token, Provider: t.Provider, Metadata: map[string]string{templateKey: name}}
	maps.Copy(terms.Metadata, body.Metadata)
	body.Network.Internet = body.Internet
	terms.Adjust = func(request *agentbox.Request) (err error) {
		request.Duration = body.duration()
		request.Network, err = body.Network.network(token, request.Network)
		return err
	}
	lease, err := s.Start(ctx, t.plan.WithEnv(environ(body.EnvVars)...), terms)
	if err != nil {
		return err
	}
	return answer(w, http.StatusCreated, s.describeWithToken(lease))
}

func environ(variables map[string]string) (env []string) {
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}

func describe(r server.Record) object {
	metadata := maps.Clone(r.Metadata)
	delete(metadata, templateKey)
	return object{
		"sandboxID": r.ID, "templateID": r.Metadata[templateKey], "alias": r.Metadata[templateKey], "clientID": "agentbox",
		"state": "running", "startedAt": r.Created, "endAt": r.Deadline, "metadata": metadata, "envdVersion": envdVersion,
		"cpuCount": cmp.Or(int(math.Ceil(r.Limits.CPUs)), runtime.NumCPU()), "memoryMB": r.Reserved >> 20, "diskSizeMB": r.Limits.Disk >> 20,
	}
}

// describeWithToken adds the access token, so it is only for a caller who may use the sandbox.
func (s *service) describeWithToken(lease *server.Lease) object {
	description := describe(lease.Record())
	description["envdAccessToken"] = s.accessToken(lease.ID())
	return description
}

// find returns only leases that were made here.
func (s *service) find(ctx context.Context, token *server.Token, id string) (*server.Lease, error) {
	lease, err := s.Find(ctx, token, id)
	if err == nil && lease.Record().Metadata[templateKey] == "" {
		return nil, api.ErrNoLease
	}
	return lease, err
}

func (s *service) withLease(handler func(http.ResponseWriter, *http.Request, *server.Lease) error) server.Handler {
	return func(w http.ResponseWriter, r *http.Request, token *server.Token) error {
		lease, err := s.find(r.Context(), token, r.PathValue("id"))
		if err != nil {
			return err
		}
		return handler(w, r, lease)
	}
}

// connect lengthens a sandbox's life, but never shortens it.
func (s *service) connect(w http.ResponseWriter, r *http.Request, lease *server.Lease) error {
	var body lifetime
	if err := decode(w, r, &body, "timeout"); err != nil {
		return err
	}
	if body.Timeout != nil && body.duration() > time.Until(lease.Info().Deadline) {
		if err := lease.Renew(r.Context(), body.duration()); err != nil {
			return err
		}
	}
	return answer(w, http.StatusOK, s.describeWithToken(lease))
}

func info(w http.ResponseWriter, _ *http.Request, lease *server.Lease) error {
	return answer(w, http.StatusOK, describe(lease.Record()))
}

func kill(w http.ResponseWriter, r *http.Request, lease *server.Lease) error {
	return done(w, lease.Release(r.Context()))
}

func setTimeout(w http.ResponseWriter, r *http.Request, lease *server.Lease) error {
	var body lifetime
	if err := decode(w, r, &body, "timeout"); err != nil {
		return err
	}
	return done(w, lease.Renew(r.Context(), body.duration()))
}

func done(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
