// Package mesh has the types that the parts of the agent mesh share: names, labels, tokens,
// refusals, and how to reach a control plane. It imports none of those parts:
//
//	agent ── node ── link ══ WSS ══ control ══ WSS ══ link ── node ── service
//	                                │  │  └── admin
//	                            roles  audit
//
// Nodes dial out and never listen beyond loopback. The control plane decides, audits and
// relays every call, which is what makes a revocation immediate.
package mesh

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxName = 63
	maxTool = 128
)

// MCP is the type of service that has tools. Every other type is plain HTTP.
const MCP = "mcp"

// NodeID derives a node's id from its key, so that no node can take another's.
func NodeID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return encode(sum[:15])
}

// encode returns b in lower-case base32, which needs no escaping in URLs or YAML and which a
// double click selects whole.
func encode(b []byte) string {
	return strings.ToLower(strings.TrimRight(base32.StdEncoding.EncodeToString(b), "="))
}

// A Target is a service, type://name, or one tool of it, mcp://name/tool.
type Target struct{ Type, Name, Tool string }

// ParseTarget reads what String writes.
func ParseTarget(s string) (Target, error) {
	kind, rest, ok := strings.Cut(s, "://")
	if !ok {
		return Target{}, fmt.Errorf("%.80q is not of the form mcp://service/tool or type://service", s)
	}
	name, tool, hasTool := strings.Cut(rest, "/")
	if err := CheckType(kind); err != nil {
		return Target{}, err
	}
	if err := CheckName("service name", name); err != nil {
		return Target{}, err
	}
	if hasTool {
		if kind != MCP {
			return Target{}, fmt.Errorf("only mcp services have tools, and this one is %s", kind)
		}
		if err := CheckTool(tool); err != nil {
			return Target{}, err
		}
	}
	return Target{kind, name, tool}, nil
}

// Service returns type://name.
func (t Target) Service() string { return t.Type + "://" + t.Name }

func (t Target) String() string {
	if t.Tool == "" {
		return t.Service()
	}
	return t.Service() + "/" + t.Tool
}

// CheckType returns an error unless kind is a known type of service.
func CheckType(kind string) error {
	switch kind {
	case MCP, "inference", "a2a", "http":
		return nil
	}
	return fmt.Errorf("type %.40q is not mcp, inference, a2a or http", kind)
}

// CheckName returns an error unless name is valid for a role, a service or a label key. what
// says which of these it is, for the message.
func CheckName(what, name string) error {
	other := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.-", r)
	}
	if name == "" || len(name) > maxName || strings.ContainsFunc(name, other) {
		return fmt.Errorf("%s %.80q is not 1 to %d of the characters a-z A-Z 0-9 _ . -", what, name, maxName)
	}
	return nil
}

// CheckTool returns an error unless name is valid for a tool.
func CheckTool(name string) error {
	other := func(r rune) bool { return r == '*' || r == ' ' || !unicode.IsPrint(r) }
	if name == "" || len(name) > maxTool || !utf8.ValidString(name) || strings.ContainsFunc(name, other) {
		return fmt.Errorf("tool name %.80q is not 1 to %d bytes without spaces, control characters or *", name, maxTool)
	}
	return nil
}
