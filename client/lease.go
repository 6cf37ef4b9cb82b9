package client

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

type (
	// An Order is a Request and these, all optional: the name of one of the server's
	// providers, metadata of the caller's own, a workload with its kits and their
	// args, variables, and an Invocation of the workload.
	Order = api.Order
	// An Invocation asks for the workload's command: with Args, on a Terminal, and
	// for an agent with a Prompt, a session to Resume, or Continue.
	Invocation = api.Invocation
	// A Record is a LeaseInfo, with its token's name, its metadata, the Notes of its
	// kits, and from Create the Command that the order's Invocation stands for.
	Record = api.Record
)

// Acquire is Create, or with the request's From Fork, and Open of a lease that Close releases.
func (c *Client) Acquire(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
	route, from := "/v1/leases", request.From
	if request.From = ""; from != "" {
		route = checkpointPath(from) + "/fork"
	}
	var record Record
	err := c.Do(ctx, http.MethodPost, route, Order{Request: request}, &record)
	if err != nil {
		return nil, err
	}
	lease, err := c.join(ctx, record.ID, record.ID)
	if err != nil {
		return nil, errors.Join(err, c.abandon(record.ID))
	}
	return lease, nil
}

// Create takes a lease that lasts until its release or its deadline, whatever
// becomes of this client. The request's OnDecision is not called.
func (c *Client) Create(ctx context.Context, order Order) (record Record, err error) {
	err = c.Do(ctx, http.MethodPost, "/v1/leases", order, &record)
	return record, err
}

// Open connects to a lease. If the connection is lost, the Lease ends with
// [agentbox.ErrClosed] while the sandbox lives on, and can be opened again.
func (c *Client) Open(ctx context.Context, id string) (*agentbox.Lease, error) {
	return c.join(ctx, id, "")
}

func (c *Client) join(ctx context.Context, id, owned string) (*agentbox.Lease, error) {
	//nolint:bodyclose // Dial has closed it
	socket, response, err := websocket.Dial(ctx, c.config.URL+path(id)+"/stream",
		&websocket.DialOptions{HTTPClient: c.config.HTTP, HTTPHeader: c.header(), Subprotocols: []string{api.Protocol}})
	if err != nil && response != nil && response.Body != nil {
		return nil, c.refusal(response)
	} else if err != nil {
		return nil, unreachable(ctx, err)
	}
	lease, err := agentbox.Join(ctx, websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary))
	if err != nil {
		return nil, err
	}
	c.open.Store(socket, owned)
	go func() {
		if <-lease.Done(); owned == "" || !errors.Is(lease.Err(), agentbox.ErrClosed) {
			c.open.Delete(socket)
		}
	}()
	return lease, nil
}

// List returns the leases that the token may see, oldest first.
func (c *Client) List(ctx context.Context) (records []Record, err error) {
	err = c.Do(ctx, http.MethodGet, "/v1/leases", nil, &records)
	return records, err
}

// Describe returns a lease's record, with what its kits have said so far.
func (c *Client) Describe(ctx context.Context, id string) (record Record, err error) {
	err = c.Do(ctx, http.MethodGet, path(id), nil, &record)
	return record, err
}

// Renew moves a lease's deadline to length from now.
func (c *Client) Renew(ctx context.Context, id string, length time.Duration) (record Record, err error) {
	err = c.Do(ctx, http.MethodPost, path(id)+"/renew", map[string]string{"duration": length.String()}, &record)
	return record, err
}

// Release ends a lease, and returns nil once its sandbox has stopped.
func (c *Client) Release(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodDelete, path(id), nil, nil)
}

// Close releases the leases that Acquire returned, and disconnects from the others.
func (c *Client) Close() (err error) {
	for socket, owned := range c.open.Range {
		if c.open.Delete(socket); owned != "" {
			err = errors.Join(err, c.abandon(owned.(string)))
		}
		_ = socket.(*websocket.Conn).CloseNow() // the server may have done so
	}
	return err
}

// abandon releases a lease that may have ended already.
func (c *Client) abandon(id string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := c.Release(ctx, id); !errors.Is(err, ErrNoLease) {
		return err
	}
	return nil
}

func path(id string) string { return "/v1/leases/" + url.PathEscape(id) }
