// Package client takes leases from `agentbox serve`. They are the same
// [agentbox.Lease], with the same Runner, as a pool in this process gives:
//
//	server, err := client.New(client.Config{URL: "https://sandboxes.example.com", Token: token})
//	...
//	defer server.Close()
//	lease, err := server.Acquire(ctx, agentbox.Request{})
//
// Errors match the same sentinels as a pool's do.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// Why a server refuses a request, besides the reasons that a pool has.
var (
	ErrUnauthorized = api.ErrUnauthorized
	ErrForbidden    = api.ErrForbidden
	// ErrNoLease means that the lease has ended, never was, or is another token's.
	ErrNoLease = api.ErrNoLease
	// ErrNotFound means that the checkpoint has expired, never was, or is another token's.
	ErrNotFound = api.ErrNotFound
	// ErrBusy means that the same request may succeed in a moment.
	ErrBusy = api.ErrBusy
)

const maxAnswer = 256 << 20

// Config says which server to use.
type Config struct {
	// URL and Token are $AGENTBOX_SERVER and $AGENTBOX_TOKEN if empty.
	URL, Token string
	// HTTP makes the requests, in the place of the default client.
	HTTP *http.Client
}

// A Client is one token's access to a server. It is safe for concurrent use.
type Client struct {
	config Config
	open   sync.Map // the IDs of those that Close releases, or "", by connection
}

// New returns a client, which the caller must close. It sends nothing yet.
func New(config Config) (*Client, error) {
	config.URL = strings.TrimRight(strings.TrimSpace(cmp.Or(config.URL, os.Getenv("AGENTBOX_SERVER"))), "/")
	config.Token = strings.TrimSpace(cmp.Or(config.Token, os.Getenv("AGENTBOX_TOKEN")))
	config.HTTP = cmp.Or(config.HTTP, http.DefaultClient)
	if u, err := url.Parse(config.URL); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fault.Inputf("the server's address must be a URL like http://127.0.0.1:8780, without a user or a password")
	}
	if config.Token == "" {
		return nil, fault.Hint(fault.Inputf("there is no token for %s", config.URL), "set AGENTBOX_TOKEN; a server that made its own logs which file holds it")
	}
	return &Client{config: config}, nil
}

// Do calls any route that /openapi.json describes with JSON, such as those of
// tasks. A nil body is not sent, and a nil reply is not read.
func (c *Client) Do(ctx context.Context, method, path string, body, reply any) (err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.config.URL+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header = c.header()
	request.Header.Set("Content-Type", "application/json")
	response, err := c.config.HTTP.Do(request)
	if err != nil {
		return unreachable(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return c.refusal(response)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err == nil && reply != nil {
		err = json.Unmarshal(answer, reply)
	}
	if err != nil {
		return fmt.Errorf("read the answer of %s: %w", c.config.URL, err)
	}
	return nil
}

func (c *Client) header() http.Header {
	return http.Header{"Authorization": {"Bearer " + c.config.Token}}
}

func unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	return fault.Hint(fmt.Errorf("reach the server: %w", err), "check its address, and that `agentbox serve` is running")
}

// refusal returns the error that a response describes.
func (c *Client) refusal(response *http.Response) error {
	e := &api.Error{Status: response.StatusCode}
	if json.NewDecoder(io.LimitReader(response.Body, 64<<10)).Decode(e) != nil || e.Code == "" {
		return fmt.Errorf("%s answered with status %d, and not as an agentbox server does", c.config.URL, e.Status)
	}
	e.Message = fault.Printable(e.Message)
	var err error = e
	for _, hint := range e.Hints {
		err = fault.Hint(err, fault.Printable(hint))
	}
	if e.Status < http.StatusGone || e.Status == http.StatusUnprocessableEntity {
		return fault.Input(err)
	}
	return err
}
