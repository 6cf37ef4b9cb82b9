package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
)

// A Grant is what one kit may do on the network in one phase, once the user has
// approved it.
type Grant struct {
	Kit string `json:"kit"`
	// Install makes the grant hold only while install hooks run. Without it, it
	// holds at all other times.
	Install     bool         `json:"install,omitempty"`
	Allow       []string     `json:"allow,omitempty"`
	Deny        []string     `json:"deny,omitempty"`
	Credentials []Credential `json:"credentials,omitempty"`
}

// A Credential asks for the user's secret, or login, of a service.
type Credential struct {
	// Service is the name of the secret.
	Service string `json:"service"`
	// Required fails the sandbox's start if there is neither the secret nor OAuth.
	Required bool `json:"required,omitempty"`
	// Env names variables that hold the placeholder, if the secret exists.
	Env    []string    `json:"env,omitempty"`
	Inject []Injection `json:"inject,omitempty"`
	OAuth  *OAuth      `json:"oauth,omitempty"`
}

// An Injection sets a header on requests that carry no placeholder. It has no
// effect outside the secret's own hosts and headers.
type Injection struct {
	Domain string `json:"domain"`
	Header string `json:"header,omitempty"` // Authorization if empty
	// Format holds one %s for the value. Without it, Scheme decides: "bearer",
	// "basic" with Username, or nothing for the bare value.
	Format   string `json:"format,omitempty"`
	Scheme   string `json:"scheme,omitempty"`
	Username string `json:"username,omitempty"`
}

// OAuth describes a login that a program in the sandbox makes. The gateway keeps
// the tokens from the endpoint's reply and hands on placeholders.
type OAuth struct {
	TokenHost     string   `json:"token_host"` // HOST[:PORT]
	TokenPath     string   `json:"token_path"`
	ResourceHosts []string `json:"resource_hosts,omitempty"`
	// The placeholders, for programs that check a token's format. Empty ones are generated.
	AccessSentinel  string `json:"access_sentinel,omitempty"`
	RefreshSentinel string `json:"refresh_sentinel,omitempty"`
	// The names of the fields in the endpoint's reply, if they are not the standard ones.
	AccessField  string `json:"access_field,omitempty"`
	RefreshField string `json:"refresh_field,omitempty"`
	ExpiresField string `json:"expires_field,omitempty"`
	ScopeField   string `json:"scope_field,omitempty"`
}

// Check returns an error if the credential is malformed.
func (c Credential) Check() error {
	errs := []error{secret.CheckName(c.Service)}
	for _, name := range c.Env {
		errs = append(errs, secret.CheckEnv(name))
	}
	for _, in := range c.Inject {
		errs = append(errs, in.check())
	}
	if c.OAuth != nil {
		_, err := newLogin("", c)
		errs = append(errs, err)
	}
	return cmp.Or(errs...)
}

func (in Injection) check() error {
	switch _, err := policy.ParsePattern(in.Domain); {
	case err != nil:
		return fmt.Errorf("domain %.80q: %w", in.Domain, err)
	case !httpguts.ValidHeaderFieldName(in.header()):
		return fmt.Errorf("%.80q is not a header's name", in.Header)
	case in.Format != "" && (strings.Count(in.Format, "%s") != 1 || !httpguts.ValidHeaderFieldValue(in.Format)):
		return errors.New("a format is one line with exactly one %s")
	case in.Scheme != "" && !strings.EqualFold(in.Scheme, "bearer") && !strings.EqualFold(in.Scheme, "basic"):
		return fmt.Errorf("scheme %.40q: want bearer or basic", in.Scheme)
	}
	return nil
}

func (in Injection) header() string { return cmp.Or(in.Header, "Authorization") }

func (in Injection) matches(t policy.Target) bool {
	domain, err := policy.ParsePattern(in.Domain)
	return err == nil && domain.Match(t)
}

func (in Injection) render(value string) string {
	switch {
	case in.Format != "":
		return strings.Replace(in.Format, "%s", value, 1)
	case strings.EqualFold(in.Scheme, "bearer"):
		return "Bearer " + value
	case strings.EqualFold(in.Scheme, "basic") || in.Username != "":
		return basic(in.Username + ":" + value)
	}
	return value
}
