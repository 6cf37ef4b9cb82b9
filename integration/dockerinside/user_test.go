//go:build integration

// Package dockerinside tests a sandbox's own Docker engine through the real agentbox program.
package dockerinside

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

const unprivileged = 23456

// A user has a project, which is a repository with an ignored secret, and a sandbox called box.
type user struct {
	*testing.T
	uid      int
	top      string
	env      []string
	launcher []string // starts a program as the user
}

// eachUser runs test as the host's root and as a user who has a range of ids.
func eachUser(t *testing.T, test func(user)) {
	t.Parallel()
	for name, uid := range map[string]int{"root": 0, "unprivileged": unprivileged} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newUser(t, uid))
		})
	}
}

func newUser(t *testing.T, uid int) user {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "it needs root")
	}
	testenv.Need(t, "git")
	u := user{T: t, top: testenv.Home(t)}
	u.env = append(os.Environ(), "AGENTBOX_HOME="+u.top+"/home", "HOME="+u.top, "TOP="+u.top, "GIT_CONFIG_GLOBAL="+os.DevNull,
		"PATH="+u.top+"/bin:"+os.Getenv("PATH"), "AGENTBOX_BIN="+u.top+"/bin", "XDG_RUNTIME_DIR=")
	scripts, _ := filepath.Abs("testdata")
	if err := os.Mkdir(u.top+"/project", 0o755); err != nil {
		t.Fatal(err)
	}
	u.host(`mkdir ../bin ../reference; cp "$1" "$2" ../bin; cp "$3"/* ../reference; chmod 755 ..`,
		testenv.Program(t, "cmd/agentbox"), testenv.Program(t, "cmd/agentbox-guest"), scripts)
	if uid != 0 {
		u = u.become(uid)
	}
	u.host(`git init -q -b main; echo '*.env' >.gitignore; mkdir sub; echo SECRET >.env; echo SECRET >sub/.env
		git config remote.origin.url https://me:SECRET@example.test/r; git add .; git -c user.name=U -c user.email=u@example.test commit -qm first`)
	t.Cleanup(func() { u.host(`agentbox rm --all --force`) })
	return u
}

// become returns an account that exists only in the mount namespaces of its commands.
func (u user) become(uid int) user {
	testenv.Need(u.T, "newuidmap")
	u.host(`cd ..; mkdir -p images/layers; cp -r "$AGENTBOX_IMAGES/records" images; id=$1; shift
		for layer; do find "$layer"* -maxdepth 0 -type f -exec cp -t images/layers {} +; done
		{ cat /etc/passwd; echo "someone:x:$id:$id::$TOP:/bin/sh"; } >passwd; echo someone:2000000:65536 >subid
		chown -R "$id:$id" .`, append([]string{fmt.Sprint(uid)}, layers(u.T)...)...)
	u.uid, u.env = uid, append(u.env, "AGENTBOX_IMAGES="+u.top+"/images")
	u.launcher = []string{"unshare", "--mount", "sh", "-ec", `mount --bind "$TOP/passwd" /etc/passwd
		mount --bind "$TOP/subid" /etc/subuid; mount --bind "$TOP/subid" /etc/subgid
		exec setpriv --reuid "$0" --regid "$0" --clear-groups "$@"`, fmt.Sprint(uid)}
	return u
}

// A layerSpy notes the layers of the last sandbox.
type layerSpy struct {
	agentbox.Provider
	paths *[]string
}

func (s layerSpy) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	*s.paths = nil
	for _, layer := range spec.Layers {
		*s.paths = append(*s.paths, layer.Path)
	}
	return s.Provider.Create(ctx, spec)
}

// layers returns the archives of a sandbox with Docker, so that another user need not build them again.
func layers(t *testing.T) (paths []string) {
	home := testenv.Home(t)
	pool := testenv.Pool(t, agentbox.Config{Home: home, Provider: layerSpy{testenv.Local(t, home), &paths}})
	if err := testenv.Acquire(t, pool, agentbox.Request{Docker: true}).Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	return paths
}

func (u user) run(name string, test func(user)) {
	u.Run(name, func(t *testing.T) {
		u.T = t
		test(u)
	})
}

func (u user) try(script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	words := append(append(u.launcher[:len(u.launcher):len(u.launcher)], "sh", "-ec", script, "sh"), args...)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	var stderr strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = u.top+"/project", u.env, &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s%w", &stderr, err)
	}
	return strings.TrimSpace(string(out)), err
}

// host runs a script in the project, and returns its stdout. It must succeed.
func (u user) host(script string, args ...string) string {
	u.Helper()
	out, err := u.try(script, args...)
	if err != nil {
		u.Fatalf("%s %s\n%s\n%v", script, args, out, err)
	}
	return out
}

// create makes the sandbox, with the test's scripts in a read-only folder.
func (u user) create(flags ...string) {
	u.Helper()
	u.host(`agentbox create shell . "$TOP/reference:ro" --name box --docker --yes "$@"`, flags...)
}

// inside is like host, for a script in the sandbox. It has the functions of lib.sh.
func (u user) inside(script string) string {
	u.Helper()
	return u.host(`agentbox exec box -- bash -ec ". $TOP/reference/lib.sh; $1"`, script)
}

func (u user) equal(got, want string) {
	u.Helper()
	if got != want {
		u.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// prints checks the output of a script in the sandbox.
func (u user) prints(want, script string) {
	u.Helper()
	u.equal(u.inside(script), want)
}
