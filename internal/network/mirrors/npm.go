// Package mirrors says where packages come from. A mirror's address is only ever
// read from the host's settings.
package mirrors

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// NPM returns the host's registry, without any credentials. It is nil if
// the host has neither such a setting nor an npm to tell its default.
func NPM(ctx context.Context) *url.URL {
	address := cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY"), fromUserFile())
	if address == "" {
		npm := exec.CommandContext(ctx, "npm", "config", "get", "registry")
		npm.Dir = "/" // not in a project, whose .npmrc may have been written in a sandbox
		out, _ := npm.Output()
		address = strings.TrimSpace(string(out))
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return nil
	}
	u.User = nil
	return u
}

func fromUserFile() (address string) {
	home, _ := os.UserHomeDir()
	path := cmp.Or(os.Getenv("npm_config_userconfig"), os.Getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(home, ".npmrc"))
	text, _ := textfile.Read(path, 1<<20)
	for _, line := range textfile.Lines(text) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "registry" {
			if comment := strings.IndexAny(value, ";#"); comment >= 0 {
				value = value[:comment]
			}
			address = os.ExpandEnv(strings.Trim(strings.TrimSpace(value), `"'`))
		}
	}
	return address
}
