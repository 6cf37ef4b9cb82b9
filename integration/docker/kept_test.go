//go:build integration

package docker_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/docker"
)

// tiny returns the request for a kept sandbox that has nothing but these entries, and so moves quickly.
func tiny(t *testing.T, entries ...string) agentbox.Request {
	archive := layertest.Tar(t, entries...)
	l := agentbox.Layer{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), Path: filepath.Join(t.TempDir(), "layer")}
	if err := os.WriteFile(l.Path, archive, 0o600); err != nil {
		t.Fatal(err)
	}
	return agentbox.Request{Keep: "kept", Image: agentbox.Image{Base: agentbox.Scratch, Layers: []agentbox.Layer{l}}}
}

// visit boots a sandbox, checks its files, makes changes and stops it. Both are "PATH=TEXT", or "PATH" for no file.
func visit(t *testing.T, p *agentbox.Pool, request agentbox.Request, want string, changes ...string) {
	t.Helper()
	lease := testenv.Acquire(t, p, request)
	defer release(t, lease)
	root := lease.Runner().At("/", agentbox.Root)
	for file := range strings.FieldsSeq(want) {
		name, text, exists := strings.Cut(file, "=")
		if got, err := root.ReadFile(t.Context(), name); string(got) != text || errors.Is(err, fs.ErrNotExist) == exists {
			t.Fatalf("want %s, got %q: %v", file, got, err)
		}
	}
	for _, change := range changes {
		var err error
		if name, text, ok := strings.Cut(change, "="); ok {
			err = root.WriteFile(t.Context(), name, []byte(text), 0o644)
		} else {
			err = root.Remove(t.Context(), name)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func remove(t *testing.T, p *agentbox.Pool) {
	t.Helper()
	if err := p.Remove(t.Context(), "kept"); err != nil {
		t.Fatal(err)
	}
	wantNoSavedImages(t)
}

func wantNoSavedImages(t *testing.T) {
	t.Helper()
	all := client.ImageListOptions{All: true, Filters: client.Filters{}.Add("label", "agentbox.id")}
	if left := must(api(t).ImageList(context.Background(), all)).Items; len(left) != 0 {
		t.Errorf("%d saved images are left", len(left))
	}
}

// failingEngine returns the address of a proxy to the engine. It refuses the first call whose path
// ends in step and all later ones, so that the caller can no more clean up than if it had died.
func failingEngine(t *testing.T, step string) string {
	socket := strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://")
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
	}
	var failed atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path.Base(r.URL.Path) == step || failed.Load() {
			failed.Store(true)
			http.Error(w, "refused", http.StatusInternalServerError)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return "tcp://" + server.Listener.Addr().String()
}

func TestACrashAtAnyStepOfAMoveLosesNothing(t *testing.T) {
	useDocker(t)
	p, id := pool(t, docker.Config{}), ""
	requests := []agentbox.Request{tiny(t, "layer=0", "deleted=0"), tiny(t, "layer=1", "deleted=1")}
	visit(t, p, requests[0], "", "deleted", "own=1")
	for _, c := range must(api(t).ContainerList(t.Context(), client.ContainerListOptions{All: true})).Items {
		if c.Labels["agentbox.keep"] == "true" {
			id = c.Labels["agentbox.id"]
		}
	}
	crash := func(step string, on agentbox.Request) {
		spec := agentbox.Spec{ID: id, Layers: on.Image.Layers, Keep: true}
		if _, err := provider(docker.Config{Host: failingEngine(t, step)}).Create(t.Context(), spec); err == nil {
			t.Fatalf("the move never came to %s", step)
		}
	}
	// Until the container is removed it has the files, though the saved image may have them too.
	for _, step := range []string{"commit", "get", "load", "tag", "agentbox-" + id} {
		crash(step, requests[1])
	}
	visit(t, p, requests[0], "layer=0 deleted own=1", "own=2")
	// After that only the saved image has them, on layers that the next boot does not ask for.
	crash("create", requests[1])
	crash("load", requests[0])
	visit(t, p, requests[0], "layer=0 deleted own=2")
	if n := len(must(api(t).ImageList(t.Context(), client.ImageListOptions{Filters: client.Filters{}.Add("label", "agentbox.id")})).Items); n != 1 {
		t.Errorf("the engine has %d images of the sandbox, want 1", n)
	}
	crash("tag", requests[1])
	remove(t, p)
}

func TestTheAgentKeepsItsFilesWhenAFolderChangesItsUID(t *testing.T) {
	useDocker(t)
	p, request, dir := pool(t, docker.Config{}), tiny(t, "bin/"), t.TempDir()
	if err := os.Chown(dir, 1234, 1234); err != nil {
		t.Fatal(err)
	}
	lease := testenv.Acquire(t, p, request)
	for _, user := range []agentbox.User{agentbox.Agent, agentbox.Root} {
		if err := lease.Runner().At("/tmp", user).WriteFile(t.Context(), string(user), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	release(t, lease)
	request.Mounts = []agentbox.Mount{{Source: dir, Target: "/folder", Access: agentbox.ReadWrite}}
	lease = testenv.Acquire(t, p, request)
	for user, want := range map[agentbox.User]error{agentbox.Agent: nil, agentbox.Root: fs.ErrPermission} {
		if _, err := lease.Runner().At("/tmp", agentbox.Agent).ReadFile(t.Context(), string(user)); !errors.Is(err, want) {
			t.Errorf("reading the file of %s gave %v, want %v", user, err, want)
		}
	}
	release(t, lease)
	remove(t, p)
}

func TestChangesMoveBetweenLayers(t *testing.T) {
	useDocker(t)
	movesBetweenLayers(t)
}

func movesBetweenLayers(t *testing.T) {
	p := pool(t, docker.Config{})
	first := tiny(t, "home/", "home/agent/", "home/agent/rc=1", "home/agent/edited=1", "home/agent/old=1", "kit/", "kit/deleted=1")
	second := tiny(t, "home/", "home/agent/", "home/agent/rc=2", "home/agent/edited=2")

	// Each change of a limit saves a layer.
	visit(t, p, first, "", "a=1", "b=1", "kit/deleted", "home/agent/edited=x")
	first.Limits.Processes = 100
	visit(t, p, first, "a=1 b=1 kit/deleted", "a=2", "b")

	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "file"), []byte("host"), 0o644); err != nil {
		t.Fatal(err)
	}
	second.Mounts = []agentbox.Mount{{Source: dir, Target: "/copy", Access: agentbox.CopyOnWrite}}
	visit(t, p, second, "a=2 b copy/file=host home/agent/rc=2 home/agent/edited=x home/agent/old", "large="+strings.Repeat("x", 8<<20))
	second.Mounts = nil
	visit(t, p, second, "a=2 copy/file")
	visit(t, p, first, "a=2 b kit/deleted home/agent/rc=1 home/agent/old=1")

	guest := must(os.Stat(testenv.Program(t, "cmd/agentbox-guest"))).Size()
	if bytes, _, err := p.DiskUsage(t.Context(), "kept"); err != nil || bytes < 8<<20 || bytes > 9<<20+guest {
		t.Errorf("8 MiB and the guest take %d bytes: %v", bytes, err)
	}
	remove(t, p)
}

func TestAForkMovesToOtherLayersAndLeavesNoImage(t *testing.T) {
	useDocker(t)
	forksOntoOtherLayers(t)
}

func forksOntoOtherLayers(t *testing.T) {
	p, origin := pool(t, docker.Config{}), tiny(t, "old=1", "deleted=1")
	origin.Keep = "origin"
	visit(t, p, origin, "", "own=1", "deleted")
	if err := p.Fork(t.Context(), "origin", "", "kept"); err != nil {
		t.Fatal(err)
	}
	if err := p.Remove(t.Context(), "origin"); err != nil {
		t.Fatal(err)
	}
	visit(t, p, tiny(t, "deleted=2"), "own=1 old deleted")
	remove(t, p)
}
