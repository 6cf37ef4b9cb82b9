package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/audit"
	"github.com/agentbox/agentbox/internal/mesh/roles"
)

// A Client administers one control plane. Refusals are of type *mesh.Error.
type Client struct{ api *mesh.Client }

// Remote returns a client for the control plane at an address from
// mesh.ParseAddress, given an admin token.
func Remote(address string, token mesh.Token) *Client {
	api := mesh.NewClient(address, token.Pin)
	api.Bearer = token.Reveal()
	return &Client{api}
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.api.HTTP.CloseIdleConnections() }

func do[Reply any](ctx context.Context, c *Client, method, path string, request any) (reply Reply, err error) {
	err = c.api.Do(ctx, method, Root+path, request, &reply)
	return reply, err
}

// ApplyPolicy replaces the policy. When it returns, calls that p forbids are cut.
func (c *Client) ApplyPolicy(ctx context.Context, p roles.Policy) error {
	_, err := do[struct{}](ctx, c, http.MethodPut, "/policy", p)
	return err
}

// Policy returns the policy in force.
func (c *Client) Policy(ctx context.Context) (roles.Policy, error) {
	return do[roles.Policy](ctx, c, http.MethodGet, "/policy", nil)
}

// CreateToken makes a token. Only this reply has its Secret.
func (c *Client) CreateToken(ctx context.Context, request TokenRequest) (Token, error) {
	return do[Token](ctx, c, http.MethodPost, "/tokens", request)
}

// Tokens lists the tokens, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return do[[]Token](ctx, c, http.MethodGet, "/tokens", nil)
}

// RevokeToken ends the token with that id, or unique prefix of one. If a node had
// spent it, the result names that node, which stays a member until RevokeNode; no
// node can spend it afterwards.
func (c *Client) RevokeToken(ctx context.Context, id string) (Token, error) {
	return do[Token](ctx, c, http.MethodDelete, "/tokens?id="+url.QueryEscape(id), nil)
}

// Nodes lists the members, revoked ones included, oldest first.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	return do[[]Node](ctx, c, http.MethodGet, "/nodes", nil)
}

// RevokeNode removes the node with that id, or unique prefix of one, permanently. When it
// returns, the node's calls are cut. Revoking twice is no error.
func (c *Client) RevokeNode(ctx context.Context, id string) (Node, error) {
	return do[Node](ctx, c, http.MethodDelete, "/nodes?id="+url.QueryEscape(id), nil)
}

// Services lists the services that connected nodes publish and that the policy allows.
func (c *Client) Services(ctx context.Context) ([]Service, error) {
	return do[[]Service](ctx, c, http.MethodGet, "/services", nil)
}

// Audit passes the entries that match to each, oldest first.
func (c *Client) Audit(ctx context.Context, filter audit.Filter, each func(audit.Entry) error) error {
	body, err := c.api.Stream(ctx, http.MethodPost, Root+"/audit", filter)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(body); ; {
		var entry *audit.Entry // a final null marks the end, so that a lost connection is not taken for it
		if err := decoder.Decode(&entry); err != nil {
			return fmt.Errorf("read the audit log: %w", err)
		}
		if entry == nil {
			return nil
		}
		if err := each(*entry); err != nil {
			return err
		}
	}
}

// VerifyAudit is audit.Log.Verify on the control plane.
func (c *Client) VerifyAudit(ctx context.Context, seen audit.Link) (audit.Report, error) {
	return do[audit.Report](ctx, c, http.MethodPost, "/audit/verify", seen)
}
