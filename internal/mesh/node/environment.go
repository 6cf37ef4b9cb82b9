package node

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// stockVariables are the node's variables that every command gets. They
// name the user, the locale and where files are. None is a place for a credential.
var stockVariables = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ",
	"LANG", "LANGUAGE", "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
	"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"NO_PROXY", "no_proxy",
}

// proxyVariables reach every command too, since npx and uvx download the server
// when they start it, but without the credentials that they may hold.
var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"}

// environment returns the variables of the service's command. A tool may show them
// to any caller, so the node's other variables are left out unless PassEnv names them.
// The result is never nil, which to exec.Cmd would mean all of the node's.
func (s Service) environment() []string {
	variables := map[string]string{}
	for _, variable := range os.Environ() {
		switch name, value, _ := strings.Cut(variable, "="); {
		case slices.Contains(s.PassEnv, name), slices.Contains(stockVariables, name):
			variables[name] = value
		case slices.Contains(proxyVariables, name):
			variables[name] = proxyAddress(value)
		}
	}
	maps.Copy(variables, s.Env)
	env := []string{}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// proxyAddress reduces a proxy's URL to its scheme, host and port. It does not use
// url.Parse, because programs also accept a proxy with no scheme, or with a password
// that is not escaped.
func proxyAddress(proxy string) string {
	scheme := proxyScheme.FindString(proxy)
	host := proxy[max(len(scheme), strings.LastIndex(proxy, "@")+1):]
	if end := strings.IndexAny(host, "/?#"); end >= 0 {
		host = host[:end]
	}
	return scheme + host
}

var proxyScheme = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*://`)

// checkEnvironment refuses malformed variables, and a name in PassEnv that the node
// has no value for: the service would start, and fail later for no visible reason.
func (s Service) checkEnvironment() error {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(s.Env[name], "\x00") {
			return yamlfile.At(errors.New(`a variable needs a name without "=", and cannot hold a NUL`), "env")
		}
	}
	for i, name := range s.PassEnv {
		_, set := os.LookupEnv(name)
		_, given := s.Env[name]
		switch {
		case strings.Contains(name, "="): // not quoted back, as the value may be a secret
			return yamlfile.At(errors.New("expected only a name; a value goes in env"), "pass_env", i)
		case given:
			return yamlfile.At(fmt.Errorf("%.80q is in env too; keep one of the two", name), "pass_env", i)
		case !set:
			return yamlfile.At(fmt.Errorf("%.80q is not set in the node's environment; export it, or take it off the list", name), "pass_env", i)
		}
	}
	return nil
}
