package server

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/sandbox/kit/source"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/textfile"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// TokenVariable holds a client's token, and the first token of a server.
const TokenVariable = "AGENTBOX_TOKEN"

const minToken, maxToken = 16, 4096

// A Scope is something that a token may do.
type Scope string

// The scopes.
const (
	Leases  Scope = "leases"  // take leases, and use its own
	Tasks   Scope = "tasks"   // see and cancel tasks, and see deliveries
	Metrics Scope = "metrics" // read /metrics
	Admin   Scope = "admin"   // all of those, on everyone's leases
	// Docker allows Docker inside a lease, which opens more of the server's kernel. Admin does not imply it.
	Docker Scope = "docker"
	// Host lifts every restriction on a request, so its holder can read and
	// write what the server's user can. Admin does not imply it.
	Host Scope = "host"
)

// A Token is a caller, and what it may have.
type Token struct {
	Name string `yaml:"name"`
	// One of these says what the token is.
	Env    string `yaml:"env"`
	File   string `yaml:"file"`
	SHA256 string `yaml:"sha256"`

	Scopes []Scope `yaml:"scopes"`
	// Leases and Memory bound its share of the quota.
	Leases int  `yaml:"leases"`
	Memory Size `yaml:"memory"`
	// Checkpoints and CheckpointSize bound how many it has, and the sum of their sizes.
	Checkpoints    int  `yaml:"checkpoints"`
	CheckpointSize Size `yaml:"checkpoint_size"`
	// A lease of this token gets only those of these that it asks for.
	Allow        []string `yaml:"allow"`
	Secrets      []string `yaml:"secrets"`
	Repositories []string `yaml:"repositories"`
	Images       []string `yaml:"images"`
	// Kits are the workloads and mixins that it may use. Listing one approves what it asks for.
	Kits []string `yaml:"kits"`

	digest []byte
}

// Can reports whether the token has a scope.
func (t *Token) Can(scope Scope) bool {
	implying := Admin
	if scope == Host || scope == Docker {
		implying = Host
	}
	return slices.Contains(t.Scopes, scope) || slices.Contains(t.Scopes, implying)
}

func (t *Token) sees(owner string) bool { return t.Name == owner || t.Can(Admin) }

// Digest returns what a config file's sha256 field says of a token.
func Digest(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// NewSecret returns a new token's value.
func NewSecret() string { return "abx_" + strings.ToLower(rand.Text()) }

// loadTokens loads each, and refuses two that share a name or a value.
func loadTokens(tokens []Token) error {
	names, values := map[string]string{}, map[string]string{} // to the name of the token that has it
	for i := range tokens {
		t := &tokens[i]
		if err := t.load(); err != nil {
			return yamlfile.At(err, i)
		}
		if other := cmp.Or(names[t.Name], values[string(t.digest)]); other != "" {
			return yamlfile.At(fmt.Errorf("its name or its value is also that of the token %s", other), i)
		}
		names[t.Name], values[string(t.digest)] = t.Name, t.Name
	}
	return nil
}

// load checks the token, and finds its digest.
func (t *Token) load() (err error) {
	if err := home.CheckName(t.Name); err != nil {
		return yamlfile.At(err, "name")
	}
	if len(t.Scopes) == 0 {
		return errors.New("it has no scopes")
	}
	for i, scope := range t.Scopes {
		if !slices.Contains([]Scope{Leases, Tasks, Metrics, Admin, Docker, Host}, scope) {
			return yamlfile.At(fmt.Errorf("there is no scope %.40q: want leases, tasks, metrics, admin, docker or host", scope), "scopes", i)
		}
	}
	for i, text := range t.Allow {
		if _, err := policy.Parse(text); err != nil {
			return yamlfile.At(err, "allow", i)
		}
	}
	for i, ref := range t.Kits {
		if source.IsLocal(ref) && !strings.HasPrefix(strings.TrimPrefix(ref, "git+"), "file:///") {
			return yamlfile.At(fmt.Errorf("write the folder %.200q as file:///PATH, which is how clients name it", ref), "kits", i)
		}
	}
	if t.Leases < 0 {
		return yamlfile.At(errors.New("it cannot be negative"), "leases")
	}
	if t.Checkpoints < 0 {
		return yamlfile.At(errors.New("it cannot be negative"), "checkpoints")
	}
	t.digest, err = t.find()
	return err
}

func (t *Token) find() ([]byte, error) {
	secret, digest, field := os.Getenv(t.Env), t.SHA256, "env"
	switch sources := slices.DeleteFunc([]string{t.Env, t.File, t.SHA256}, func(s string) bool { return s == "" }); {
	case len(sources) != 1:
		return nil, fault.Hint(errors.New("want exactly one of env, file and sha256"), "`agentbox serve token NAME` makes a token and prints its entry")
	case t.File != "":
		text, err := textfile.Read(t.File, maxToken)
		if secret, field = string(text), "file"; err != nil {
			return nil, yamlfile.At(err, field)
		}
	}
	if digest == "" {
		if secret = strings.TrimSpace(secret); len(secret) < minToken || strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, yamlfile.At(fmt.Errorf("%s must hold a token of at least %d ASCII characters, without spaces", cmp.Or(t.Env, t.File), minToken), field)
		}
		digest = Digest(secret)
	}
	sum, err := hex.DecodeString(digest)
	if err != nil || len(sum) != sha256.Size {
		return nil, yamlfile.At(errors.New("want 64 hexadecimal digits"), "sha256")
	}
	return sum, nil
}

// addFirstToken adds the operator's token: that of the environment, or if there
// is no other, the one in file, which is made at the first start.
func (s *Server) addFirstToken(file string) error {
	first := Token{Name: "admin", Env: TokenVariable, Scopes: []Scope{Admin}, Allow: []string{"**"}}
	if os.Getenv(TokenVariable) == "" {
		if len(s.config.Tokens) > 0 {
			return nil
		}
		first.Env, first.File, s.TokenFile = "", file, file
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			if err := atomicfile.Write(file, []byte(NewSecret()+"\n"), 0o600); err != nil {
				return err
			}
		}
	}
	if err := first.load(); err != nil {
		return fault.Input(err)
	}
	// A token that the file lists has the rights that the file gives it.
	if !slices.ContainsFunc(s.config.Tokens, func(t Token) bool { return t.Name == first.Name || slices.Equal(t.digest, first.digest) }) {
		s.config.Tokens = append(s.config.Tokens, first)
	}
	return nil
}

// Authenticate returns the token whose value is secret, if it has the scope.
// Every token has the empty scope.
func (s *Server) Authenticate(secret string, scope Scope) (found *Token, _ error) {
	digest := sha256.Sum256([]byte(secret))
	for i, t := range s.config.Tokens {
		if subtle.ConstantTimeCompare(digest[:], t.digest) == 1 && secret != "" {
			found = &s.config.Tokens[i]
		}
	}
	switch {
	case found == nil:
		return nil, fault.Hint(api.ErrUnauthorized, `send it as "Authorization: Bearer TOKEN"; agentbox reads it from `+TokenVariable)
	case scope != "" && !found.Can(scope):
		return nil, fmt.Errorf("%w: the token %s lacks the scope %s", api.ErrForbidden, found.Name, scope)
	}
	return found, nil
}

// Token returns the token with this name, or nil.
func (s *Server) Token(name string) *Token {
	if i := slices.IndexFunc(s.config.Tokens, func(t Token) bool { return t.Name == name }); i >= 0 {
		return &s.config.Tokens[i]
	}
	return nil
}

// Own returns the caller for the leases that the server takes for itself. No
// configured token can have its name.
func Own() *Token { return &Token{Name: "(server)", Scopes: []Scope{Leases, Host}} }
