// Package vercel runs each sandbox inside a Vercel Sandbox of its own, through
// the REST API. Those are persistent and open to the network by default; these
// are neither.
//
// The token, team and project, and Vercel's responses, appear in nothing that
// the package returns.
package vercel

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/hosted"
	"github.com/agentbox/agentbox/internal/fault"
)

// Name is the provider's name.
const Name = "vercel"

// Config sets up the provider.
type Config struct {
	Token, Team, Project string // all required
	// Image names one that has agentbox on its PATH. Without it, machines start
	// from Vercel's own image and the program is uploaded to each.
	Image string
	// URL is the API's address, in the place of Vercel's.
	URL string
}

const (
	prefix   = "agentbox-"
	ownerTag = "agentbox-owner"
	maxPages = 1000
)

type vendor struct {
	api                  hosted.API
	team, project, image string
	program              func() ([]byte, error)
}

// New returns the provider. It does not yet contact Vercel.
func New(config Config) (agentbox.Provider, error) {
	trim := strings.TrimSpace
	v := &vendor{
		api:  hosted.API{Name: Name, URL: cmp.Or(trim(config.URL), "https://vercel.com/api"), Token: trim(config.Token)},
		team: trim(config.Team), project: trim(config.Project), image: trim(config.Image), program: sync.OnceValues(packProgram),
	}
	if v.api.Token == "" || v.team == "" || v.project == "" {
		return nil, fmt.Errorf("%w: vercel needs a token, a team and a project", agentbox.ErrUnavailable)
	}
	if err := hosted.CheckURL(v.api.URL); err != nil {
		return nil, fault.Inputf("the address of Vercel's API: %w", err)
	}
	return hosted.New(v, v.api.Token), nil
}

func (*vendor) Name() string { return Name }

func (*vendor) Keeps() bool { return false }

// A machine is a sandbox, in Vercel's words, with its current session.
type machine struct {
	Sandbox struct{ Persistent bool }
	Session struct {
		ID, Status, Cwd                 string
		StartedAt, RequestedAt, Timeout int64 // milliseconds
		NetworkPolicy                   struct{ Mode string }
	}
	Routes []struct {
		URL  string
		Port int
	}
}

func (m machine) stream() (string, error) {
	for _, route := range m.Routes {
		if route.Port == hosted.Port && live(m.Session.Status) {
			return route.URL + "/stream", nil
		}
	}
	return "", fmt.Errorf("the machine has stopped, or has no route to port %d", hosted.Port)
}

func live(status string) bool { return status == "running" || status == "pending" }

func (v *vendor) named(id string) string {
	return "/v2/sandboxes/" + url.PathEscape(prefix+id) + "?" + url.Values{"teamId": {v.team}, "projectId": {v.project}}.Encode()
}

func (v *vendor) session(m machine, operation string) string {
	return "/v2/sandboxes/sessions/" + url.PathEscape(m.Session.ID) + "/" + operation + "?teamId=" + url.QueryEscape(v.team)
}

func (v *vendor) get(ctx context.Context, id string) (m machine, err error) {
	err = v.api.Call(ctx, "find the machine", http.MethodGet, v.named(id)+"&resume=false", nil, &m)
	return m, err
}

func (v *vendor) Find(ctx context.Context, id string) (string, error) {
	m, err := v.get(ctx, id)
	if err != nil {
		return "", err
	}
	return m.stream()
}

func (v *vendor) Extend(ctx context.Context, id string) error {
	m, err := v.get(ctx, id)
	more := time.Now().Add(hosted.Term).UnixMilli() - cmp.Or(m.Session.StartedAt, m.Session.RequestedAt) - m.Session.Timeout
	if err != nil || more < 1000 {
		return err
	}
	return v.api.Call(ctx, "extend the machine's term", http.MethodPost, v.session(m, "extend-timeout"), object{"duration": more}, nil)
}

// Stop is Destroy, as nothing is kept.
func (v *vendor) Stop(ctx context.Context, id string) error { return v.Destroy(ctx, id) }

func (v *vendor) Destroy(ctx context.Context, id string) error {
	return hosted.Gone(v.api.Call(ctx, "delete the machine", http.MethodDelete, v.named(id), nil, nil))
}

func (v *vendor) List(ctx context.Context, owner string) (machines []agentbox.Listing, _ error) {
	query := url.Values{"teamId": {v.team}, "project": {v.project}, "tags": {ownerTag + ":" + owner}, "limit": {"50"}}
	for range maxPages {
		var page struct {
			Sandboxes  []struct{ Name, Status string }
			Pagination struct{ Next string }
		}
		if err := v.api.Call(ctx, "list machines", http.MethodGet, "/v2/sandboxes?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		for _, s := range page.Sandboxes {
			if id, ours := strings.CutPrefix(s.Name, prefix); ours {
				machines = append(machines, agentbox.Listing{ID: id, Running: live(s.Status)})
			}
		}
		if page.Pagination.Next == "" {
			return machines, nil
		}
		query.Set("cursor", page.Pagination.Next)
	}
	return nil, fmt.Errorf("list machines on vercel: more than %d pages", maxPages)
}
