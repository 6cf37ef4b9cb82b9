// Package config makes adapters from the forges section of the server's config
// file. It is the only package that imports them, and the only one that reads
// their credentials.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/bitbucketcloud"
	"github.com/agentbox/agentbox/internal/service/forge/bitbucketdc"
	"github.com/agentbox/agentbox/internal/service/forge/gitea"
	"github.com/agentbox/agentbox/internal/service/forge/github"
	"github.com/agentbox/agentbox/internal/service/forge/gitlab"
	"github.com/agentbox/agentbox/internal/sys/textfile"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

const maxForges, minSecret, maxSource = 64, 16, 64 << 10

// Config is the list of forges.
type Config []Entry

// An Entry is one account on one forge.
type Entry struct {
	// Name defaults to Kind.
	Name   string `yaml:"name"`
	Kind   string `yaml:"kind"`
	URL    string `yaml:"url"`
	API    string `yaml:"api"`
	Token  Source `yaml:"token"`
	Secret Source `yaml:"webhook_secret"`
	// Email is the owner of the token, on Bitbucket Cloud.
	Email string `yaml:"email"`
	// App is used instead of a token, on GitHub.
	App *App `yaml:"app"`

	forge  forge.Forge
	secret string
}

// An App is a GitHub App.
type App struct {
	ID  string `yaml:"id"`
	Key Source `yaml:"key"`
}

// A Source says where a credential is, so that the config file holds none.
type Source struct {
	Env  string `yaml:"env"`
	File string `yaml:"file"`
}

// Check reads the credentials and says what is wrong, and where. It calls no forge.
func (c Config) Check() error {
	if len(c) > maxForges {
		return fmt.Errorf("there are over %d", maxForges)
	}
	for i := range c {
		e := &c[i]
		if err := e.load(); err != nil {
			return yamlfile.At(err, i)
		}
		for _, other := range c[:i] {
			if other.Name == e.Name {
				return yamlfile.At(fmt.Errorf("two forges are called %s: give each a name of its own", e.Name), i)
			}
			if other.secret == e.secret {
				return yamlfile.At(fmt.Errorf("it is also that of %s, so either could speak for the other", other.Name), i, "webhook_secret")
			}
		}
	}
	return nil
}

// Open returns the adapters of a checked config by their names.
func (c Config) Open() map[string]forge.Forge {
	forges := make(map[string]forge.Forge, len(c))
	for _, e := range c {
		forges[e.Name] = e.forge
	}
	return forges
}

func (e *Entry) load() error {
	usual, known := map[string]string{"github": "https://github.com", "gitlab": "https://gitlab.com", "gitea": "", "forgejo": "",
		"bitbucket-cloud": "https://bitbucket.org", "bitbucket-datacenter": ""}[e.Kind]
	switch {
	case !known:
		return yamlfile.At(fmt.Errorf("there is no kind %.40q: want github, gitlab, gitea, forgejo, bitbucket-cloud or bitbucket-datacenter", e.Kind), "kind")
	case e.App != nil && (e.Kind != "github" || e.App.ID == "" || e.Token != Source{}):
		return yamlfile.At(errors.New("it is for GitHub, in place of a token, and has an id and a key"), "app")
	case (e.Email != "") != (e.Kind == "bitbucket-cloud"):
		return yamlfile.At(errors.New("bitbucket-cloud, and no other kind, needs the address of the token's Atlassian account"), "email")
	}
	e.Name = cmp.Or(e.Name, e.Kind)
	account := forge.Account{URL: strings.TrimRight(cmp.Or(e.URL, usual), "/"), API: strings.TrimRight(e.API, "/")}
	if err := cmp.Or(yamlfile.At(home.CheckName(e.Name), "name"),
		yamlfile.At(checkURL(account.URL), "url"), yamlfile.At(checkURL(cmp.Or(account.API, account.URL)), "api")); err != nil {
		return err
	}
	var err error
	if e.secret, err = e.Secret.read(); err != nil {
		return yamlfile.At(err, "webhook_secret")
	}
	if account.Secret = e.secret; len(e.secret) < minSecret {
		return yamlfile.At(fault.Hint(fmt.Errorf("want at least %d characters", minSecret), "`openssl rand -hex 32` makes one"), "webhook_secret")
	}
	if e.App != nil {
		key, err := e.App.Key.read()
		if err == nil {
			e.forge, err = github.NewApp(account, e.App.ID, key)
		}
		return yamlfile.At(err, "app", "key")
	}
	if account.Token, err = e.Token.read(); err != nil {
		return yamlfile.At(err, "token")
	}
	if strings.ContainsFunc(account.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return yamlfile.At(errors.New("want one word of ASCII characters"), "token")
	}
	switch e.Kind {
	case "github":
		e.forge = github.New(account)
	case "gitlab":
		e.forge = gitlab.New(account)
	case "bitbucket-cloud":
		e.forge = bitbucketcloud.New(account, e.Email)
	case "bitbucket-datacenter":
		e.forge = bitbucketdc.New(account)
	default:
		e.forge = gitea.New(account)
	}
	return nil
}

// checkURL returns an error unless text is a plain http or https URL. The error does not quote
// text, which may hold a password.
func checkURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || strings.ContainsAny(text, "?#") {
		return errors.New("want a URL like https://git.example.com, without a user or a query")
	}
	return nil
}

func (s Source) read() (string, error) {
	if (s.Env == "") == (s.File == "") {
		return "", errors.New("want either {env: NAME} or {file: PATH}")
	}
	value := os.Getenv(s.Env)
	if s.File != "" {
		text, err := textfile.Read(s.File, maxSource)
		if err != nil {
			return "", err
		}
		value = string(text)
	}
	if value = strings.TrimSpace(value); value == "" {
		return "", fmt.Errorf("there is nothing in %s", cmp.Or(s.File, "$"+s.Env))
	}
	return value, nil
}
