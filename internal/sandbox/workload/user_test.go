package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/testenv"
)

const mixin = "schemaVersion: \"3\"\nkind: mixin\n"

// A user has a home of their own, and real sandboxes.
type user struct {
	*testing.T
	host    Host
	pool    *agentbox.Pool
	request agentbox.Request

	mu    sync.Mutex
	notes []string
	noted chan struct{}
}

func newUser(t *testing.T) *user {
	dir := testenv.Home(t)
	r := &user{T: t, pool: testenv.Pool(t, agentbox.Config{Home: dir}), noted: make(chan struct{}, 1)}
	r.host = Host{Dirs: must(home.At(dir)), Notify: r.notify}
	r.request.Network.Inherit = true
	return r
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *user) notify(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notes = append(r.notes, text)
	select {
	case r.noted <- struct{}{}:
	default:
	}
}

func (r *user) told() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.notes, "\n")
}

// kit makes a kit's folder, with more files from pairs of a name and a content.
func (r *user) kit(name, descriptor string, files ...string) string {
	dir := filepath.Join(r.TempDir(), name)
	files = append(files, name+".yaml", descriptor)
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		must(0, os.WriteFile(path, []byte(files[i+1]), 0o755))
	}
	return dir
}

func (r *user) tryBundle(choice Choice) (*Bundle, error) {
	choice.Workload = cmp.Or(choice.Workload, "shell")
	s, err := Select(r.Context(), r.host, choice)
	if err != nil {
		return nil, err
	}
	r.Cleanup(s.Close)
	return s.Build(r.Context(), r.pool, r.request)
}

// plan returns an approved bundle as it comes back from being stored.
func (r *user) bundle(choice Choice) *Bundle {
	r.Helper()
	choice.Yes = true
	p, err := r.tryBundle(choice)
	if err != nil {
		r.Fatal(err)
	}
	stored := new(Bundle)
	must(0, json.Unmarshal(must(json.Marshal(p)), stored))
	return stored
}

func (r *user) tryBoot(p *Bundle) (*agentbox.Lease, bool, error) {
	request := r.request
	must(0, p.Apply(&request))
	must(0, p.MakeShares())
	lease := testenv.Acquire(r, r.pool, request)
	next, err := p.SetUp(r.Context(), lease, SetUpOptions{Env: []string{"MINE=1"}, GitIdentity: gitIdentity, Notify: r.notify})
	if err == nil {
		*p = *next // as if it were stored
	}
	return lease, next != p, err
}

func (r *user) boot(p *Bundle) *agentbox.Lease {
	r.Helper()
	lease, _, err := r.tryBoot(p)
	if err != nil {
		r.Fatal(err)
	}
	return lease
}

func (r *user) reboot(lease *agentbox.Lease, p *Bundle) *agentbox.Lease {
	r.Helper()
	must(0, lease.Release(context.Background()))
	return r.boot(p)
}

// prints checks the output of a script.
func (r *user) prints(lease *agentbox.Lease, script, want string) {
	r.Helper()
	if got := testenv.Sh(r, lease.Runner(), script); strings.TrimSpace(got) != strings.TrimSpace(want) {
		r.Errorf("%s\ngot  %q\nwant %q\nnotes: %s", script, got, want, r.told())
	}
}

// shows checks that text has the parts, and never the secret that the tests use.
func (r *user) shows(text string, parts ...string) {
	r.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.Errorf("%q lacks %q", text, part)
		}
	}
	if strings.Contains(text, "hunter2") {
		r.Errorf("%q shows the secret", text)
	}
}

func (r *user) refuses(choice Choice, parts ...string) {
	r.Helper()
	_, err := r.tryBundle(choice)
	if fault.Status(err) != fault.StatusInput {
		r.Fatalf("got %v with status %d, want bad input", err, fault.Status(err))
	}
	r.shows(err.Error()+"\n"+strings.Join(fault.Hints(err), "\n"), parts...)
}

func capability(typ, config string) string {
	return "  - type: com.docker.sandbox/" + typ + "\n    config:\n      " + strings.ReplaceAll(strings.TrimSpace(config), "\n", "\n      ") + "\n"
}

func withCapabilities(head string, capabilities ...string) string {
	return head + "capabilities:\n" + strings.Join(capabilities, "")
}
