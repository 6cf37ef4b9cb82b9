// Package bridge runs each sandbox on a machine that a bridge rents: the Worker
// in deploy/cloudflare, or the handler in deploy/vitehub. They speak one protocol.
//
// Neither the bridge's address and token nor its responses appear in anything
// that the package returns.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/hosted"
	"github.com/agentbox/agentbox/internal/fault"
)

// The names of the providers that agentbox has a bridge for.
const (
	Cloudflare = "cloudflare"
	ViteHub    = "vitehub"
)

// Config sets up the provider. Every field is required.
type Config struct {
	Name  string // the provider's, such as [Cloudflare]
	URL   string // where the bridge is deployed
	Token string // the one that it was deployed with
}

type vendor struct{ api hosted.API }

type machine struct {
	Stream  string
	Running bool
}

// New returns the provider. It does not yet contact the bridge.
func New(config Config) (agentbox.Provider, error) {
	api := hosted.API{Name: config.Name, URL: strings.TrimSpace(config.URL), Token: strings.TrimSpace(config.Token)}
	if api.Name == "" || api.URL == "" || api.Token == "" {
		return nil, fmt.Errorf("%w: %s needs its bridge's address and token", agentbox.ErrUnavailable, api.Name)
	}
	if err := hosted.CheckURL(api.URL); err != nil {
		return nil, fault.Inputf("the address of the bridge to %s: %w", api.Name, err)
	}
	return hosted.New(vendor{api}, api.Token), nil
}

func (v vendor) Name() string { return v.api.Name }

// Keeps is true of all but the Worker. A bridge of someone else's may still refuse in Rent.
func (v vendor) Keeps() bool { return v.Name() != Cloudflare }

func (v vendor) call(ctx context.Context, verb, method, path string, body, reply any) error {
	err := v.api.Call(ctx, verb, method, path, body, reply)
	if errors.Is(err, hosted.Status(http.StatusConflict)) {
		return fault.Hint(fmt.Errorf("%s on %s: its record is newer than the bridge", verb, v.Name()), "upgrade the bridge")
	}
	return err
}

func path(id string) string { return "/v1/machines/" + url.PathEscape(id) }

func term() string { return fmt.Sprint("?seconds=", hosted.Term.Seconds()) }

func (v vendor) Rent(ctx context.Context, r hosted.Rental) (string, error) {
	var m machine
	err := v.call(ctx, "rent a machine", http.MethodPut, path(r.ID)+term(), r, &m)
	switch status, _ := errors.AsType[hosted.Status](err); status {
	case http.StatusUnprocessableEntity:
		err = fault.Hint(fault.Inputf("keeping files %w on %s", agentbox.ErrUnenforceable, v.Name()), "make the sandbox disposable with --rm")
	case http.StatusPreconditionFailed:
		err = fault.Hint(fmt.Errorf("a closed network %w on the bridge's runtime", agentbox.ErrUnenforceable),
			`give the bridge a runtime whose networkPolicy is "deny-all"`)
	}
	return m.Stream, err
}

func (v vendor) Find(ctx context.Context, id string) (string, error) {
	var m machine
	err := v.call(ctx, "find the machine", http.MethodGet, path(id), nil, &m)
	if err == nil && !m.Running {
		err = errors.New("the machine has stopped")
	}
	return m.Stream, err
}

func (v vendor) Extend(ctx context.Context, id string) error {
	return v.call(ctx, "extend the machine's term", http.MethodPost, path(id)+"/extend"+term(), nil, nil)
}

func (v vendor) Stop(ctx context.Context, id string) error {
	return v.call(ctx, "stop the machine", http.MethodPost, path(id)+"/stop", nil, nil)
}

func (v vendor) Destroy(ctx context.Context, id string) error {
	return v.call(ctx, "delete the machine", http.MethodDelete, path(id), nil, nil)
}

func (v vendor) List(ctx context.Context, owner string) (machines []agentbox.Listing, err error) {
	err = v.call(ctx, "list machines", http.MethodGet, "/v1/machines?owner="+url.QueryEscape(owner), nil, &machines)
	return machines, err
}
