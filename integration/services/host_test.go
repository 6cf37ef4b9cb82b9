//go:build integration

package services

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/testenv"
)

// The unprivileged user exists only in a private mount namespace.
const (
	userID     = 59123
	firstSubID = 1_500_000_000
)

const asUser = `set -e
for name in passwd subuid subgid; do mount --bind "$HOME/$name" /etc/$name; done
exec setpriv --reuid "$0" --regid "$0" --clear-groups "$@"`

// A host runs agentbox as one kind of user, with a home of its own.
type host struct {
	*testing.T
	dir     string
	command []string
	env     []string
}

// newHost returns a host whose store of images has only the given layers, or is the tests' own if there are none.
func newHost(t *testing.T, unprivileged, hasRange bool, layers []agentbox.Layer) *host {
	h := &host{T: t, dir: testenv.Home(t)}
	h.command = []string{filepath.Join(h.dir, "agentbox")}
	h.env = append(os.Environ(), "HOME="+h.dir, "AGENTBOX_HOME="+h.dir+"/state", "AGENTBOX_BIN="+h.dir, "AGENTBOX_PROVIDER=local")
	h.system("install", testenv.Program(t, "cmd/agentbox"), testenv.Program(t, "cmd/agentbox-guest"), h.dir)
	if len(layers) > 0 {
		store := filepath.Join(h.dir, "images")
		h.env = append(h.env, "AGENTBOX_IMAGES="+store)
		h.system("mkdir", "-p", store+"/layers")
		h.system("cp", "-r", filepath.Join(os.Getenv("AGENTBOX_IMAGES"), "records"), store)
		for _, layer := range layers {
			h.system("cp", layer.Path, store+"/layers")
		}
	}
	switch {
	case unprivileged:
		h.becomeUser(hasRange)
	case !hasRange:
		h.env = append(h.env, idrange.Variable+"=emulated")
	}
	return h
}

func (h *host) becomeUser(hasRange bool) {
	testenv.Need(h, "newuidmap")
	files := map[string]string{"passwd": fmt.Sprintf("root:x:0:0::/root:/bin/sh\nuser:x:%d:%[1]d::%s:/bin/sh\n", userID, h.dir), "subuid": "", "subgid": ""}
	if hasRange {
		files["subuid"] = fmt.Sprintf("user:%d:65536\n", firstSubID)
		files["subgid"] = files["subuid"]
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(h.dir, name), []byte(text), 0o644); err != nil {
			h.Fatal(err)
		}
	}
	h.system("chown", "-R", fmt.Sprintf("%d:%[1]d", userID), h.dir)
	h.command = append([]string{"unshare", "--mount", "sh", "-c", asUser, strconv.Itoa(userID)}, h.command...)
	h.env = append(h.env, "USER=user")
}

func (h *host) system(args ...string) {
	h.Helper()
	if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
		h.Fatalf("%s: %v\n%s", args, err, out)
	}
}

// agentbox runs a command that must succeed, and returns its stdout.
func (h *host) agentbox(t *testing.T, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), h.command[0], append(h.command[1:len(h.command):len(h.command)], args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = h.dir, h.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("agentbox %s: %v\n%s%s", args[0], err, out, &stderr)
	}
	return string(out)
}
