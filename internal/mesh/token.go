package mesh

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	enrolPrefix = "abmesh1"
	adminPrefix = "abadmin1"
	partLength  = 52 // 256 bits in base32
)

// A Token enrols one node, once, or admits an admin. It is written
// PREFIX.SECRET[.PIN], and prints as its id so that it cannot slip into a log.
// The zero Token is no token.
type Token struct {
	Admin  bool
	Pin    Pin // of the control plane's own CA, if it has one
	secret string
}

// NewToken makes a random token.
func NewToken(admin bool, pin Pin) Token {
	var secret [32]byte
	rand.Read(secret[:])
	return Token{admin, pin, encode(secret[:])}
}

// IsToken reports whether s has the prefix of a mesh token. It does not check the rest.
func IsToken(s string) bool {
	prefix, _, ok := strings.Cut(strings.TrimSpace(s), ".")
	return ok && (prefix == enrolPrefix || prefix == adminPrefix)
}

// ParseToken parses the text that Reveal returns. Its errors never quote s, which is secret.
func ParseToken(s string) (Token, error) {
	const hint = "a token is the whole line that `agentbox mesh token create` prints"
	if !IsToken(s) {
		return Token{}, fault.Hint(fault.Input(errors.New("not a token of an agentbox mesh")), hint)
	}
	parts := strings.SplitN(strings.TrimSpace(s), ".", 3)
	for _, part := range parts[1:] {
		if len(part) != partLength || strings.Trim(part, "abcdefghijklmnopqrstuvwxyz234567") != "" {
			return Token{}, fault.Hint(fault.Input(errors.New("the token is cut short or has stray characters")), hint)
		}
	}
	t := Token{Admin: parts[0] == adminPrefix, secret: parts[1]}
	if len(parts) == 3 {
		t.Pin = Pin(parts[2])
	}
	return t, nil
}

// ReadToken reads a file that holds a token.
func ReadToken(path string) (Token, error) {
	text, err := textfile.Read(path, 4<<10)
	if err != nil {
		return Token{}, fmt.Errorf("read token: %w", err)
	}
	t, err := ParseToken(string(text))
	if err != nil {
		return Token{}, fmt.Errorf("read token: %s: %w", path, err)
	}
	return t, nil
}

// Reveal returns the token itself.
func (t Token) Reveal() string {
	prefix := enrolPrefix
	if t.Admin {
		prefix = adminPrefix
	}
	return strings.TrimSuffix(prefix+"."+t.secret+"."+string(t.Pin), ".")
}

// Hash returns the hash of the secret, which is all that a control plane stores of it.
func (t Token) Hash() string {
	sum := sha256.Sum256([]byte(t.secret))
	return hex.EncodeToString(sum[:])
}

// ID names the token in lists and in the audit log. It is no secret.
func (t Token) ID() string { return t.Hash()[:16] }

// String keeps the secret out of whatever prints a token by accident.
func (t Token) String() string { return "token " + t.ID() }
