//go:build integration

package image_test

import (
	"bytes"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/testenv"
)

// A newUser is at a host that has no apt, and a Docker configuration whose credential helper is gone.
type newUser struct {
	*testing.T
	program, dir, config string
	env                  []string
}

func arrive(t *testing.T, hub *hub) *newUser {
	home, config := testenv.Home(t), t.TempDir()
	u := &newUser{t, testenv.Program(t, "cmd/agentbox"), t.TempDir(), config, append(os.Environ(), append(hub.env,
		"AGENTBOX_HOME="+home, "AGENTBOX_IMAGES="+filepath.Join(home, "images"), "AGENTBOX_DEBIAN_IMAGE=", "DOCKER_CONFIG="+config, "PATH="+config)...)}
	u.configureDocker(`{"credsStore": "desktop"}`)
	return u
}

func (u *newUser) configureDocker(text string) {
	must(0, os.WriteFile(filepath.Join(u.config, "config.json"), []byte(text), 0o600))
}

func (u *newUser) try(args ...string) (string, error) {
	var out bytes.Buffer
	cmd := exec.CommandContext(u.Context(), u.program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = u.dir, u.env, &out, &out
	err := cmd.Run()
	return out.String(), err
}

func (u *newUser) run(args ...string) string {
	u.Helper()
	out, err := u.try(args...)
	if err != nil {
		u.Fatalf("%q: %v\n%s", args, err, out)
	}
	return out
}

func TestTheFirstRunOnAHostThatIsNotDebian(t *testing.T) {
	slim, mirror := slimReplica(t)
	hub := startHub(t, slim, must(url.Parse(mirror)).Hostname())
	u := arrive(t, hub)
	shell := []string{"run", "shell", "--rm", "--", "sh", "-c"}

	hub.limited.Store(true)
	out, err := u.try(append(shell, "true")...)
	for _, want := range []string{"429", "docker login", "AGENTBOX_DEBIAN_IMAGE"} {
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("at the rate limit, want %q: %v\n%s", want, err, out)
		}
	}

	// The preset reads the image, so that it is stored by the time that the limit is reached again.
	// A login that has expired is no more in the way than the helper.
	hub.limited.Store(false)
	u.configureDocker(`{"auths": {"https://index.docker.io/v1/": {"username": "me", "password": "expired"}}}`)
	u.run("policy", "init", "balanced")
	hub.limited.Store(true)
	// A sandbox on a furnished image has nothing of its own to write in these files, so they are older than it.
	u.run(append(shell, checkBase+`
		test /etc/passwd -ot /dev/agentbox -a /etc/hosts -ot /dev/agentbox
		sudo apt-get update --error-on=any
		sudo apt-get install -y hello
		test -e /usr/share/info/hello.info.gz`)...)

	// The agents' image names the release, which must be the same base.
	asked := hub.manifests.Load()
	kit := filepath.Join(t.TempDir(), "named")
	must(0, os.Mkdir(kit, 0o755))
	must(0, os.WriteFile(kit+"/named.yaml", []byte("schemaVersion: \"3\"\nkind: workload\nbuild: FROM agentbox/base:trixie\n"), 0o644))
	if u.run("run", kit, "--rm", "--yes", "--", "true"); hub.manifests.Load() != asked {
		t.Error("the registry was asked again")
	}
}
