//go:build integration

// Package hosted tests the hosted providers against stand-ins that run real
// sandboxes: the real Worker in workerd, and the real bridge to ViteHub in Node.js.
package hosted

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/backend/hosted"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/bridge"
	"github.com/agentbox/agentbox/provider/vercel"
)

var long = flag.Bool("hosted-contract", false, "hold every hosted provider to the whole contract, not only Vercel")

var layers string // the folder that all machines keep theirs in

func TestMain(m *testing.M) {
	var err error
	if layers, err = os.MkdirTemp("", "layers"); err != nil {
		panic(err)
	}
	defer removeall.Tree(layers) //nolint:errcheck // it is temporary
	m.Run()
}

var install = sync.OnceValues(exec.Command("npm", "ci", "--ignore-scripts", "--prefer-offline").CombinedOutput)

func node(t *testing.T, s *standIn, args ...string) *exec.Cmd {
	testenv.Need(t, "npm")
	if out, err := install(); err != nil {
		t.Fatalf("npm ci: %v: %s", err, out)
	}
	cmd := exec.Command("node", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "API="+s.URL, "TOKEN="+token, "TEAM="+team, "PROJECT="+project), os.Stderr
	return cmd
}

// deploy starts a vendor's service, and returns its address.
func deploy(t *testing.T, name string) (*standIn, string) {
	t.Setenv("AGENTBOX_HOME", testenv.Home(t))
	testenv.Local(t, os.Getenv("AGENTBOX_HOME")) // builds the guest
	s := newStandIn(t)
	if name == vercel.Name {
		return s, s.URL
	}
	cmd := node(t, s, "doubles/"+name+".mjs")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	t.Cleanup(func() { stdin.Close(); _ = cmd.Wait() })
	address, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return s, strings.TrimSpace(address)
}

func open(t *testing.T, name, address, token string) agentbox.Provider {
	provider, err := bridge.New(bridge.Config{Name: name, URL: address, Token: token})
	if name == vercel.Name {
		provider, err = vercel.New(vercel.Config{URL: address, Token: token, Team: team, Project: project, Image: "agentbox"})
	}
	must(t, err)
	return provider
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("never happened: " + what)
		}
	}
}

// A rig is one provider and what stands behind it.
type rig struct {
	*standIn
	name, address string
	provider      agentbox.Provider
	pool          *agentbox.Pool
}

func TestProviders(t *testing.T) {
	for _, name := range []string{vercel.Name, bridge.Cloudflare, bridge.ViteHub} {
		t.Run(name, func(t *testing.T) {
			r := rig{name: name, address: os.Getenv("HOSTED_TEST_URL")}
			if !providertest.Rerun() {
				r.standIn, r.address = deploy(t, name)
				t.Setenv("HOSTED_TEST_URL", r.address)
			}
			r.provider = open(t, name, r.address, token)
			t.Run("proofs", func(t *testing.T) {
				providertest.Proofs(t, conformance.Subject{Provider: r.provider, Secrets: []string{token, team, project, chatter}})
			})
			if name == vercel.Name || *long {
				t.Run("contract", func(t *testing.T) { providertest.Contract(t, r.provider) })
			}
			r.pool = testenv.Pool(t, agentbox.Config{Provider: r.provider})
			t.Run("the outer wall stands and only the key opens it", r.wall)
			t.Run("a lease survives a broken connection", r.reconnect)
			t.Run("files are kept across machines, or keeping is refused", r.keep)
			if name == vercel.Name {
				t.Run("a create whose reply was lost leaks nothing", r.lostReply)
			} else {
				t.Run("a machine whose reply was lost is listed, and expires", r.expiry)
				t.Run("a record of version 1 is read, and a later one refused and kept", r.records)
			}
			if name != bridge.Cloudflare { // whose containers report nothing of theirs
				t.Run("a network left open is refused", r.openNetwork)
			}
		})
	}
}

func status(t *testing.T, method, url, body string, header http.Header) int {
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header = header
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	response.Body.Close()
	return response.StatusCode
}

func (r rig) wall(t *testing.T) {
	lease := testenv.Acquire(t, r.pool, agentbox.Request{})
	defer lease.Release(t.Context()) //nolint:errcheck // the stand-in reports what is left
	m := r.rented()[0]
	if m.NetworkPolicy["mode"] != "deny-all" || r.name == vercel.Name && (*m.Persistent || m.Timeout < hosted.Term.Milliseconds()) {
		t.Errorf("the machine was rented as %+v", m)
	}
	for _, path := range []string{"/stream", "/files"} {
		if got := status(t, "GET", r.URL+"/routes/"+m.Name+path, "", http.Header{hosted.KeyHeader: {"guess"}}); got != http.StatusUnauthorized {
			t.Errorf("%s with a wrong key: status %d", path, got)
		}
	}
	_, err := open(t, r.name, r.address, "another").List(t.Context(), "owner")
	if err == nil || strings.Contains(err.Error(), "canary") || !strings.Contains(strings.Join(agentbox.Hints(err), ""), "token") {
		t.Errorf("a wrong token gave %v", err)
	}
	if r.name == vercel.Name { // as if the term had all but passed
		r.mu.Lock()
		r.machines[m.Name].Timeout = 1
		r.mu.Unlock()
		must(t, r.provider.(hosted.Vendor).Extend(t.Context(), lease.ID()))
		if got := r.rented()[0].Timeout; got < hosted.Term.Milliseconds() {
			t.Errorf("after an extension the time-out is %d ms", got)
		}
	}
}

func (r rig) reconnect(t *testing.T) {
	lease := testenv.Acquire(t, r.pool, agentbox.Request{})
	defer lease.Release(t.Context()) //nolint:errcheck // the stand-in reports what is left
	pid := strings.TrimSpace(testenv.Sh(t, lease.Runner(), "sleep 600 >&- 2>&- & echo $!"))
	r.cut()
	eventually(t, "the process is found again", func() bool {
		_, err := lease.Runner().Output(t.Context(), "test", "-d", "/proc/"+pid)
		return err == nil
	})
	if n := len(r.rented()[0].streams); n != 2 {
		t.Errorf("%d connections were made, want 2", n)
	}
}

func (r rig) keep(t *testing.T) {
	request := agentbox.Request{Keep: "kept", Mounts: []agentbox.Mount{{Source: t.TempDir(), Target: agentbox.DefaultDir, Access: agentbox.CopyOnWrite}}}
	for _, name := range []string{"/same", "/deleted"} {
		must(t, os.WriteFile(request.Mounts[0].Source+name, []byte("original "), 0o644))
	}
	first, err := r.pool.Acquire(t.Context(), request)
	if r.name != bridge.ViteHub {
		if !errors.Is(err, agentbox.ErrUnenforceable) {
			t.Errorf("got %v, want a refusal", err)
		}
		return
	}
	must(t, err)
	testenv.Sh(t, first.Runner(), "rm deleted; printf work >new")
	must(t, first.Release(t.Context()))
	if len(r.rented()) > 0 {
		t.Error("the first execution is still there")
	}
	archive := layertest.Tar(t, "added= and a new layer")
	request.Image.Layers = []agentbox.Layer{{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(archive)), Path: t.TempDir() + "/layer"}}
	must(t, os.WriteFile(request.Image.Layers[0].Path, archive, 0o600))
	second := testenv.Acquire(t, r.pool, request)
	if got := testenv.Sh(t, second.Runner(), "cat same new /added; test ! -e deleted"); got != "original work and a new layer" {
		t.Errorf("the second execution has %q", got)
	}
	must(t, errors.Join(second.Release(t.Context()), r.pool.Remove(t.Context(), request.Keep)))
}

func (r rig) lostReply(t *testing.T) {
	r.loseReplies.Store(true)
	defer r.loseReplies.Store(false)
	if _, err := r.pool.Acquire(t.Context(), agentbox.Request{}); err == nil || len(r.rented()) > 0 {
		t.Errorf("got %v, and %d machines are billed", err, len(r.rented()))
	}
	// The control: without the pool's clearing up, the lost reply does leave one.
	const id = "lostlostlostlost"
	if _, err := r.provider.Create(t.Context(), agentbox.Spec{ID: id}); err == nil || len(r.rented()) != 1 {
		t.Errorf("got %v, and %d machines", err, len(r.rented()))
	}
	must(t, r.provider.Destroy(t.Context(), id))
}

func (r rig) openNetwork(t *testing.T) {
	r.ignorePolicy.Store(true)
	defer r.ignorePolicy.Store(false)
	if _, err := r.pool.Acquire(t.Context(), agentbox.Request{Limits: agentbox.Limits{CPUs: 64}}); !errors.Is(err, agentbox.ErrUnenforceable) ||
		!strings.Contains(err.Error(), "closed network") {
		t.Errorf("got %v, want a refusal", err)
	}
}

// expiry is a client that rents two machines and hears no more, but for extending one.
func (r rig) expiry(t *testing.T) {
	const lost, held = "lostlostlostlost", "heldheldheldheld"
	auth, rental := http.Header{"Authorization": {"Bearer " + token}}, `{"owner":"gone","keep":false,"cpus":1,"memory":1}`
	for _, call := range [][2]string{{"PUT", held + "?seconds=600"}, {"PUT", lost + "?seconds=600"}, {"POST", lost + "/extend?seconds=0.2"}} {
		if got := status(t, call[0], r.address+"/v1/machines/"+call[1], rental, auth); got/100 != 2 {
			t.Fatalf("%s: status %d", call, got)
		}
	}
	eventually(t, "only the held machine is left", func() bool {
		listed, err := r.provider.List(t.Context(), "gone")
		return err == nil && len(listed) == 1 && listed[0].ID == held && len(r.rented()) == 1
	})
	must(t, r.provider.Destroy(t.Context(), held))
}

// records asks for the fixtures, which the doubles begin with.
func (r rig) records(t *testing.T) {
	const first, later = "version1version1", "version2version2"
	ask := func(method, id string, want int) {
		t.Helper()
		auth, rental := http.Header{"Authorization": {"Bearer " + token}}, `{"owner":"now","keep":false,"cpus":1,"memory":1}`
		if method != "PUT" {
			rental = ""
		}
		if got := status(t, method, r.address+"/v1/machines/"+id+"?seconds=60", rental, auth); got != want {
			t.Errorf("%s %s: status %d, want %d", method, id, got, want)
		}
	}
	if r.name == bridge.ViteHub { // the Worker lists from another object
		if listed, err := r.provider.List(t.Context(), "earlier"); err != nil || len(listed) != 1 || listed[0].ID != first || !listed[0].Keep {
			t.Errorf("listed %+v, %v", listed, err)
		}
	}
	ask("GET", first, http.StatusOK)
	must(t, r.provider.Destroy(t.Context(), first))
	ask("GET", first, http.StatusNotFound)

	if err := r.provider.Destroy(t.Context(), later); !slices.Contains(agentbox.Hints(err), "upgrade the bridge") {
		t.Errorf("deleting the later one gave %v", err)
	}
	ask("PUT", later, http.StatusConflict)
	ask("GET", later, http.StatusConflict)
}

func TestVercelsOwnSDKAcceptsTheStandIn(t *testing.T) {
	if out, err := node(t, newStandIn(t), "sdk.mjs").Output(); err != nil || string(out) != "passed\n" {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestCommandLineUploadsAgentboxAndCallsOnlyWhenAsked(t *testing.T) {
	s, _ := deploy(t, vercel.Name)
	run := func(args ...string) string {
		cmd := exec.Command(s.program, args...)
		cmd.Dir = t.TempDir()
		cmd.Env = append(os.Environ(), "AGENTBOX_VERCEL_URL="+s.URL, "VERCEL_TOKEN="+token+"\r\n", "VERCEL_TEAM_ID="+team, "VERCEL_PROJECT_ID="+project)
		must(t, os.WriteFile(cmd.Dir+"/note", []byte("from the host"), 0o644))
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	if out := run("prune", "--yes"); !strings.Contains(out, "Removed") || s.requests.Load() > 0 {
		t.Errorf("prune called Vercel %d times: %s", s.requests.Load(), out)
	}
	if out := run("run", "shell", "--rm", "--provider", "vercel", "--", "true"); !strings.Contains(out, "DIR:ro") {
		t.Errorf("a writable folder gave: %s", out)
	}
	if out := run("run", "shell", ".:ro", "--rm", "--provider", "vercel", "--", "cat", "note"); !strings.Contains(out, "from the host") {
		t.Errorf("got: %s", out)
	}
}
