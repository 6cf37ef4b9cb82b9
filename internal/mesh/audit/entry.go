// Package audit keeps the mesh's record of who did what. It holds no payloads.
//
// Each entry's hash covers the one before it, and a signed Head names both ends
// of the chain. The key is not in the database, so whoever can write only the
// database cannot edit, drop or reorder an entry unnoticed.
package audit

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/mesh"
)

// The events of the log.
const (
	Enrol       = "enroll"
	Connect     = "connect" // recorded when it is refused
	Publish     = "publish"
	Call        = "call"
	Cut         = "cut"   // a call in flight lost its grant
	Admin       = "admin" // a request with a bad admin token
	PolicyApply = "policy.apply"
	TokenCreate = "token.create"
	TokenRevoke = "token.revoke"
	NodeRevoke  = "node.revoke"
	Break       = "audit.break" // the log was found tampered with
)

// Events returns all of the above.
func Events() []string {
	return []string{Enrol, Connect, Publish, Call, Cut, Admin, PolicyApply, TokenCreate, TokenRevoke, NodeRevoke, Break}
}

// The decisions of the log.
const (
	Allow = "allow"
	Deny  = "deny"
)

// An Entry is one event. The log sets Seq, Time and Hash.
type Entry struct {
	Seq      int64       `json:"seq"`
	Time     time.Time   `json:"time"`
	Event    string      `json:"event"`
	Decision string      `json:"decision"`
	Actor    string      `json:"actor,omitempty"` // "local", or the id of an admin token
	Node     string      `json:"node,omitempty"`
	Role     string      `json:"role,omitempty"`
	Labels   mesh.Labels `json:"labels,omitempty"`
	Service  string      `json:"service,omitempty"`
	Tool     string      `json:"tool,omitempty"`
	Method   string      `json:"method,omitempty"`
	Path     string      `json:"path,omitempty"`
	Provider string      `json:"provider,omitempty"`
	Token    string      `json:"token,omitempty"` // its id
	Reason   string      `json:"reason,omitempty"`
	Hash     string      `json:"hash,omitempty"`
}

// A Filter selects entries. An empty field matches everything.
type Filter struct {
	Node     string      `json:"node,omitempty"`    // a prefix of the caller's or the provider's id
	Service  string      `json:"service,omitempty"` // with or without its type
	Tool     string      `json:"tool,omitempty"`
	Event    string      `json:"event,omitempty"`
	Decision string      `json:"decision,omitempty"`
	Labels   mesh.Labels `json:"labels,omitempty"`
	Since    time.Time   `json:"since,omitzero"`
	Last     int         `json:"last,omitempty"` // start this many matches from the end
	Follow   bool        `json:"follow,omitempty"`
}

func (f Filter) matches(e Entry) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	_, name, _ := strings.Cut(e.Service, "://")
	return (strings.HasPrefix(e.Node, f.Node) || strings.HasPrefix(e.Provider, f.Node)) &&
		(is(f.Service, e.Service) || f.Service == name) &&
		is(f.Tool, e.Tool) && is(f.Event, e.Event) && is(f.Decision, e.Decision) &&
		e.Labels.Lacks(f.Labels) == nil && !e.Time.Before(f.Since)
}

// A Link is a position in the hash chain. The zero Link comes before the first entry.
type Link struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

// next returns the link of an entry that follows l.
func (l Link) next(entry string) Link {
	sum := sha256.Sum256([]byte(l.Hash + "\n" + entry))
	return Link{l.Seq + 1, hex.EncodeToString(sum[:])}
}

const headVersion = 1

// A Head is a signed record of both ends of the chain. It covers the entries after Floor, up
// to and including Last.
type Head struct {
	Version   int    `json:"version"`
	Floor     Link   `json:"floor"` // the last entry that retention removed
	Last      Link   `json:"last"`
	Signature []byte `json:"signature"`
}

func (h Head) signed() []byte {
	return fmt.Appendf(nil, "agentbox mesh audit %d\n%d %s\n%d %s", h.Version, h.Floor.Seq, h.Floor.Hash, h.Last.Seq, h.Last.Hash)
}

// sign signs h and returns its stored form.
func (h *Head) sign(key ed25519.PrivateKey) string {
	h.Version = headVersion
	h.Signature = ed25519.Sign(key, h.signed())
	stored, _ := json.Marshal(h) // none of its fields can fail to encode
	return string(stored)
}

// openHead reads a stored head, and reports whether key signed it. The head of a
// log that is still empty is the empty string.
func openHead(stored string, key ed25519.PrivateKey) (Head, bool) {
	var h Head
	if stored == "" {
		return h, true
	}
	if json.Unmarshal([]byte(stored), &h) != nil || !ed25519.Verify(key.Public().(ed25519.PublicKey), h.signed(), h.Signature) {
		return Head{}, false
	}
	return h, true
}
