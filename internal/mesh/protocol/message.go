// Package protocol is what a node and its control plane say to each other.
//
// A node enrols with one POST. It then keeps one WebSocket open, on which it
// answers a Challenge with a Hello and gets its Credential. From there on the
// socket carries many streams, each opened by a Request.
//
// A call is two streams, which the control plane joins:
//
//	caller              control plane              provider
//	Request{Call}  ──►  decides
//	                    Request{Call, Caller} ──►
//	                                          ◄──  Ack: the service is up
//	                    audits
//	arguments      ──►  arguments             ──►  runs the tool
//	               ◄──────────────────────────────  Reply, until one has a Result
//
// Nothing has run before the arguments are sent, so until then the control plane
// may turn to another provider. For an HTTP service both ends get an Ack in place
// of the arguments, and the stream then carries one HTTP/1.1 exchange. Closing a
// stream cancels its call.
package protocol

import (
	"crypto/ed25519"
	"encoding/json"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
)

// The control plane's routes. The version of the protocol is in the path.
const (
	EnrolPath   = "/v1/enroll"
	ConnectPath = "/v1/connect"
	KeysPath    = "/v1/keys"
)

// The limits of messages, in bytes, and of what a node may publish.
const (
	MaxHello     = 64 << 10
	MaxRequest   = 256 << 10
	MaxArguments = 4 << 20
	MaxCatalog   = 4 << 20 // all of one node's services, with their tools' schemas
	MaxReply     = 16 << 20
	MaxServices  = 64
)

// An Enrolment spends a token. The answer is a Credential. Sending it again with
// the same key gives the same answer, so it needs neither a nonce nor a clock.
type Enrolment struct {
	Token     string            `json:"token"`
	Key       ed25519.PublicKey `json:"key"`
	Labels    mesh.Labels       `json:"labels,omitempty"`
	Signature []byte            `json:"signature"`
}

// Signed returns the bytes that Signature covers.
func (e Enrolment) Signed() []byte {
	return []byte("agentbox mesh enrol 1\n" + e.Token + "\n" + e.Labels.String())
}

// A Challenge asks a node to prove its key.
type Challenge struct {
	Nonce string `json:"nonce"`
}

// Signed returns the bytes that the signature in a Hello covers.
func (c Challenge) Signed() []byte { return []byte("agentbox mesh connect 1\n" + c.Nonce) }

// A Hello answers a Challenge.
type Hello struct {
	Key       ed25519.PublicKey `json:"key"`
	Signature []byte            `json:"signature"`
}

// Verify reports whether the holder of key signed message.
func Verify(key ed25519.PublicKey, message, signature []byte) bool {
	return len(key) == ed25519.PublicKeySize && ed25519.Verify(key, message, signature)
}

// A Credential is the control plane's signed statement of who a node is.
type Credential struct {
	JWT    string        `json:"jwt"`
	Role   string        `json:"role"`
	Labels mesh.Labels   `json:"labels"`
	Life   time.Duration `json:"life"` // from now, so the node's clock does not matter
}

// An Op is what a stream is for.
type Op string

// The operations, with what follows the Request.
const (
	OpCall     Op = "call"     // see the package's comment
	OpAnnounce Op = "announce" // the node sends all its []Service, and gets the names that policy refuses
	OpFind     Op = "find"     // the node gets the []Offer that it may use
	OpRefresh  Op = "refresh"  // the node gets a new Credential
	OpRevoked  Op = "revoked"  // the control plane tells the node, and nothing follows
)

// A Request opens a stream.
type Request struct {
	Op     Op      `json:"op"`
	Call   Call    `json:"call,omitzero"`
	Query  Query   `json:"query,omitzero"`
	Caller *Caller `json:"caller,omitempty"` // set by the control plane; ignored if a node sends it
}

// A Call names what to run.
type Call struct {
	Target         string      `json:"target"`
	Node           string      `json:"node,omitempty"`            // empty means any provider
	RequiredLabels mesh.Labels `json:"required_labels,omitempty"` // of the provider
	Progress       bool        `json:"progress,omitempty"`
	Method         string      `json:"method,omitempty"` // of an HTTP request
	Path           string      `json:"path,omitempty"`   // escaped, without the query
}

// A Caller is the identity that a service is given for a call.
type Caller struct {
	Node       string      `json:"peer_id"`
	Role       string      `json:"role"`
	Labels     mesh.Labels `json:"labels"`
	Credential string      `json:"credential"`
}

// Ack is a message that says only "go on".
type Ack struct{}

// A Reply holds an MCP progress notification or the result of the tool.
type Reply struct {
	Progress json.RawMessage `json:"progress,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
}

// A Service is what a node publishes.
type Service struct {
	Type          string      `json:"type"`
	Name          string      `json:"name"`
	Description   string      `json:"description,omitempty"`
	RequireLabels mesh.Labels `json:"require_labels,omitempty"` // of the caller
	Tools         []Tool      `json:"tools,omitempty"`
}

// Target returns the name of s.
func (s Service) Target() mesh.Target { return mesh.Target{Type: s.Type, Name: s.Name} }

// A Tool is one tool of an MCP service.
type Tool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"input_schema,omitempty"`
	OutputSchema json.RawMessage `json:"output_schema,omitempty"`
}

// A Query selects offers. An empty field matches everything.
type Query struct {
	Type    string `json:"type,omitempty"`
	Name    string `json:"name,omitempty"`
	Node    string `json:"node,omitempty"`
	Tool    string `json:"tool,omitempty"`
	Tools   bool   `json:"tools,omitempty"`   // list the tools
	Schemas bool   `json:"schemas,omitempty"` // and their schemas
	Offset  int    `json:"offset,omitempty"`
	Limit   int    `json:"limit,omitempty"`
}

// An Offer is a service on one node.
type Offer struct {
	Node   string      `json:"node"`
	Labels mesh.Labels `json:"labels"` // of the node
	Service
}
