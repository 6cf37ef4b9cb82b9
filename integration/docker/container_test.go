//go:build integration

package docker_test

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance/providertest"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
	"github.com/agentbox/agentbox/provider/docker"
)

func prints(t *testing.T, r *agentbox.Runner, want, script string) {
	t.Helper()
	if got := strings.Join(strings.Fields(testenv.Sh(t, r, script)), " "); got != want {
		t.Errorf("%s\nprinted %q, want %q", script, got, want)
	}
}

func release(t *testing.T, lease *agentbox.Lease) {
	t.Helper()
	if err := lease.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestTheAgentOwnsItsWorkspaceWhoeverDoesOnTheHost(t *testing.T) {
	useDocker(t)
	p := pool(t, docker.Config{})
	for owner, seen := range map[int]int{0: 1000, 1234: 1234} {
		dir := t.TempDir()
		if err := errors.Join(os.Chown(dir, owner, owner), os.Chmod(dir, 0o700)); err != nil {
			t.Fatal(err)
		}
		lease := testenv.Acquire(t, p, agentbox.Request{
			Mode: agentbox.Fix, Mounts: []agentbox.Mount{{Source: dir, Target: agentbox.DefaultDir, Access: agentbox.ReadWrite}},
		})
		prints(t, lease.Runner(), fmt.Sprint(seen, " agent CapEff: 0000000000000000 CapBnd: 0000000000000000 0 refused"), `
			touch made ~/.bashrc ~/new; id -u; id -un; grep 'Cap[EB]' /proc/self/status; sudo id -u
			kill -0 1 || sudo sh -c 'kill -0 1' || unshare --user true || echo refused`)
		if stat := must(os.Stat(filepath.Join(dir, "made"))).Sys().(*syscall.Stat_t); int(stat.Uid) != owner {
			t.Errorf("in a folder of %d, the agent's file is %d's", owner, stat.Uid)
		}
		host := must(api(t).ContainerInspect(t.Context(), "agentbox-"+lease.ID(), client.ContainerInspectOptions{})).Container.HostConfig
		if host.Privileged || host.NetworkMode != "none" || strings.Contains(fmt.Sprint(host.CapAdd), "SYS_ADMIN") {
			t.Errorf("the container has %v, %v, %v", host.Privileged, host.NetworkMode, host.CapAdd)
		}
		release(t, lease)
	}
}

func TestAKeptSandboxTakesNewLimitsAndNeverRunsAReplacedGuest(t *testing.T) {
	useDocker(t)
	p := pool(t, docker.Config{})
	for i, memory := range []int64{0, 0, 256 << 20} {
		lease := testenv.Acquire(t, p, agentbox.Request{Keep: "kept", Mode: agentbox.Fix, Limits: agentbox.Limits{Memory: memory}})
		prints(t, lease.Runner(), fmt.Sprint(i+1), "echo >>boots; wc -l <boots; sudo cp --remove-destination /bin/false /.agentbox-guest")
		if memory > 0 {
			prints(t, lease.Runner(), fmt.Sprint(memory), "cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes")
		}
		release(t, lease)
	}
	remove(t, p)
}

func images(t *testing.T, label string) int {
	return len(must(api(t).ImageList(t.Context(), client.ImageListOptions{Filters: client.Filters{}.Add("label", label)})).Items)
}

func TestAFolderIsSentOnceForEachChange(t *testing.T) {
	useDocker(t)
	sent, dir, before := 0, t.TempDir(), images(t, "agentbox.image")
	p := pool(t, docker.Config{Progress: func(step agentbox.Progress) {
		if step.Finished {
			sent++
		}
	}})
	for _, run := range []struct {
		write, want string
		sent        int
	}{{"one", "one", 1}, {"", "one", 1}, {"three", "three", 2}} {
		if run.write != "" {
			if err := os.WriteFile(filepath.Join(dir, "save"), []byte(run.write), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		lease := testenv.Acquire(t, p, agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: "/tmp/game", Access: agentbox.CopyOnWrite}}})
		prints(t, lease.Runner(), run.want, "cat /tmp/game/save; echo changed >/tmp/game/save; touch /tmp/other")
		if release(t, lease); sent != run.sent {
			t.Errorf("sent %d images, want %d", sent, run.sent)
		}
	}
	if more := images(t, "agentbox.image") - before; more != 1 {
		t.Errorf("the engine has %d more images, want 1", more)
	}
}

var podmanContract = flag.Bool("podman-contract", false, "check the whole contract on Podman too")

// works uses a little of everything that the guest does.
func works(t *testing.T, p *agentbox.Pool) *agentbox.Runner {
	port := serveHello(t)
	lease := testenv.Acquire(t, p, agentbox.Request{
		Mode: agentbox.Fix, Limits: agentbox.Limits{Processes: 40},
		Network: agentbox.Network{Allow: []string{"api.test:" + port}, Hosts: []string{"api.test=127.0.0.1"}},
	})
	r := lease.Runner()
	if err := r.WriteFile(t.Context(), "file", []byte("written"), 0o600); err != nil {
		t.Fatal(err)
	}
	prints(t, r, "written 1000 0 CapEff: 0000000000000000", "cat file; echo; id -u; sudo id -u; grep CapEff /proc/self/status")
	prints(t, r, "hello hello denied", "for way in -s '-s --noproxy api.test'; do curl $way api.test:"+port+"; done; curl -sf other.test || echo denied")

	prints(t, r, "asked", "/dev/agentbox/guest turn && echo asked")
	prints(t, r, "", "ln -s /etc out")
	if _, err := r.ReadFile(t.Context(), "out/passwd"); !errors.Is(err, agentbox.ErrOutside) {
		t.Errorf("reading through a link: %v", err)
	}
	prints(t, r, "limited", `perl -e '$n++ while $n < 60 and defined($p = fork) and ($p or exit sleep 60) and push @all, $p;
		kill 9, @all; wait for @all; print $n > 20 && $n < 40 ? "limited" : $n'`)

	// These are the keys that detach from a container by default.
	keys := strings.Repeat("\x10\x11", 100_000)
	if result, err := r.Run(t.Context(), agentbox.Command{Args: []string{"cat"}, Streams: agentbox.Streams{Stdin: strings.NewReader(keys)}}); string(result.Stdout) != keys {
		t.Errorf("%d bytes came back, %v", len(result.Stdout), err)
	}

	output, w := io.Pipe()
	process := must(r.Start(t.Context(), agentbox.Command{
		Args: []string{"sh", "-c", "setsid sh -c 'echo $$; exec sleep 600' & sleep 600"}, Streams: agentbox.Streams{Stdout: w},
	}))
	var detached int
	must(fmt.Fscanln(output, &detached))
	if err := process.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
	prints(t, r, "gone", fmt.Sprintf("kill -0 %d || echo gone", detached))
	return r
}

func TestRunsc(t *testing.T) {
	useDocker(t)
	testenv.Need(t, "runsc")
	prints(t, works(t, pool(t, docker.Config{Runtime: "runsc"})), "4.4.0", "uname -r") // what gVisor calls itself

	_, err := pool(t, docker.Config{Runtime: "absent"}).Acquire(t.Context(), agentbox.Request{})
	if !strings.Contains(fmt.Sprint(err, agentbox.Hints(err)), "runsc") {
		t.Errorf("an unknown runtime: %v", err)
	}
}

func TestPodman(t *testing.T) {
	needRoot(t)
	testenv.Need(t, "podman")
	engine, err := engines.Podman(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := engine.Close(); err != nil {
			t.Error(err)
		}
	})
	use(t, engine)
	if *podmanContract {
		providertest.Contract(t, provider(docker.Config{}))
	}
	works(t, pool(t, docker.Config{}))
	movesBetweenLayers(t)
	forksOntoOtherLayers(t)
}

func serveHello(t *testing.T) (port string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }))
	t.Cleanup(server.Close)
	return must(url.Parse(server.URL)).Port()
}
