// Package admin is the control plane's admin API: its messages and its client.
package admin

import (
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
)

// Root is the path under which the API lives.
const Root = "/v1/admin"

// A TokenRequest describes a token to make.
type TokenRequest struct {
	Role        string        `json:"role,omitempty"`
	Admin       bool          `json:"admin,omitempty"`  // make an admin token, which has no role
	Labels      mesh.Labels   `json:"labels,omitempty"` // if any, the node gets exactly these
	TTL         time.Duration `json:"ttl,omitempty"`    // by default a day, or 90 days for an admin token
	Description string        `json:"description,omitempty"`
}

// The states of a token.
const (
	Active  = "active"
	Spent   = "spent"
	Expired = "expired"
	Revoked = "revoked"
)

// A Token is the record of a token.
type Token struct {
	ID          string      `json:"id"`
	Secret      string      `json:"token,omitempty"` // set only in the reply that creates the token
	State       string      `json:"state"`
	Admin       bool        `json:"admin,omitempty"`
	Role        string      `json:"role,omitempty"`
	Labels      mesh.Labels `json:"labels,omitempty"`
	Description string      `json:"description,omitempty"`
	Created     time.Time   `json:"created"`
	Expires     time.Time   `json:"expires"`
	Node        string      `json:"node,omitempty"` // the node that spent it
}

// The states of a node, besides Revoked.
const (
	Online  = "online"
	Offline = "offline"
)

// A Node is the record of a member.
type Node struct {
	ID          string      `json:"id"`
	State       string      `json:"state"`
	Role        string      `json:"role"`
	Labels      mesh.Labels `json:"labels"`
	Description string      `json:"description,omitempty"` // copied from its token
	Enrolled    time.Time   `json:"enrolled"`
}

// A Service is one node's offer of a service.
type Service struct {
	Service       string      `json:"service"` // type://name
	Type          string      `json:"type"`
	Name          string      `json:"name"`
	Node          string      `json:"node"`
	Description   string      `json:"description,omitempty"`
	RequireLabels mesh.Labels `json:"require_labels,omitempty"`
	Tools         []string    `json:"tools,omitempty"`
}
