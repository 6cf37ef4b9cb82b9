//go:build linux

package cgroup

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/fault"
)

// create makes a group with a sleeping process for its guest. Where the machine
// gives this user no cgroups, it checks that the reason has a remedy, and outside CI skips.
func create(t *testing.T, name string, limits Limits) *Group {
	t.Helper()
	guest := exec.Command("sleep", "600")
	if err := guest.Start(); err != nil {
		t.Fatal(err)
	}
	var noted []string
	g, err := Create(t.Context(), name, guest.Process.Pid, os.Geteuid(), limits, func(paths []string) error {
		for _, dir := range paths {
			if _, err := os.Stat(dir); err == nil {
				t.Errorf("%s was made before it was noted", dir)
			}
		}
		noted = paths
		return nil
	})
	t.Cleanup(func() {
		_ = guest.Process.Kill()
		_ = guest.Wait()
		if g != nil {
			g.Close()
			if err := localstate.RemoveCgroups(noted); err != nil {
				t.Error(err)
			}
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(g.Missing.CPUs, g.Missing.Memory, g.Missing.Processes); err != nil {
		if len(fault.Hints(err)) == 0 {
			t.Fatalf("no remedy for: %v", err)
		}
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("limits cannot be enforced here: %v", err)
	}
	return g
}

// run runs a shell script in g, joining it as the guest's children do.
func run(g *Group, script string) (string, error) {
	files := g.Files()
	for i := range files.Join {
		script = "echo 0 >&" + string(rune('3'+i)) + "; " + script
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.ExtraFiles = files.Join
	if files.Dir != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(files.Dir.Fd())}
	}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func counted(t *testing.T, f *os.File, counter string) bool {
	t.Helper()
	b, err := io.ReadAll(io.NewSectionReader(f, 0, 4096))
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`(?m)^` + counter + ` [1-9]`).Match(b)
}

func TestMemoryPastTheLimitIsKilledAndCounted(t *testing.T) {
	g := create(t, rand.Text(), Limits{Memory: 32 << 20})
	if out, err := run(g, "dd if=/dev/zero of=/dev/null bs=4M count=1"); err != nil || counted(t, g.Files().MemoryEvents, "oom_kill") {
		t.Fatalf("4 MiB of 32: %v: %s", err, out)
	}
	if _, err := run(g, "dd if=/dev/zero of=/dev/null bs=64M count=1"); err == nil {
		t.Error("64 MiB fitted in 32")
	}
	if !counted(t, g.Files().MemoryEvents, "oom_kill") {
		t.Error("the kill was not counted")
	}
}

func TestForkPastTheLimitFailsAndIsCounted(t *testing.T) {
	g := create(t, rand.Text(), Limits{Processes: 3})
	if out, err := run(g, "sh -c 'sh -c :; :'; :"); err != nil || counted(t, g.Files().ProcessEvents, "max") {
		t.Fatalf("3 processes of 3: %v: %s", err, out)
	}
	if _, err := run(g, `sh -ec 'sh -ec "sh -c :; :"; :'; :`); err == nil {
		t.Error("4 processes fitted in 3")
	}
	if !counted(t, g.Files().ProcessEvents, "max") {
		t.Error("the refusal was not counted")
	}
}

func TestBusyLoopIsThrottled(t *testing.T) {
	g := create(t, rand.Text(), Limits{CPUs: 0.02})
	stat, err := os.Open(g.made[len(g.made)-1] + "/cpu.stat")
	if err != nil {
		t.Fatal(err)
	}
	defer stat.Close()
	// The kernel counts at the end of a period, which one loop may not reach.
	for range 200 {
		if out, err := run(g, "i=0; while [ $i -lt 8000 ]; do i=$((i+1)); done"); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if counted(t, stat, "nr_throttled") {
			return
		}
	}
	t.Error("the loop was never throttled")
}

func TestRemoveLeavesNothingAndCanBeRepeated(t *testing.T) {
	var paths []string
	t.Run("sandbox", func(t *testing.T) {
		paths = create(t, rand.Text(), Limits{CPUs: 1, Memory: 1 << 30, Processes: 100}).made
	})
	for _, dir := range paths {
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is still there", dir)
		}
	}
	if err := localstate.RemoveCgroups(paths); err != nil {
		t.Error(err)
	}
}

func TestNothingIsMadeThatCouldNotBeNoted(t *testing.T) {
	guest := exec.Command("sleep", "600")
	if err := guest.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = guest.Process.Kill(), guest.Wait() }()
	var noted []string
	_, err := Create(t.Context(), rand.Text(), guest.Process.Pid, os.Geteuid(), Limits{Processes: 100}, func(paths []string) error {
		noted = paths
		return fs.ErrClosed
	})
	if !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
	for _, dir := range noted {
		if os.Remove(dir) == nil {
			t.Errorf("%s was made", dir)
		}
	}
}

func TestNamesCannotLeaveTheirFolder(t *testing.T) {
	for _, name := range []string{"", "../x", "a/b", "a b", "a\n", strings.Repeat("a", 129)} {
		if _, err := Create(t.Context(), name, os.Getpid(), os.Geteuid(), Limits{}, func([]string) error { return nil }); err == nil {
			t.Errorf("name %q was accepted", name)
		}
	}
	if _, err := Create(t.Context(), "box-1.a_b", os.Getpid(), os.Geteuid(), Limits{}, func([]string) error { return nil }); err != nil {
		t.Error(err)
	}
}

func BenchmarkCreate(b *testing.B) {
	for b.Loop() {
		var noted []string
		g, err := Create(b.Context(), "bench", os.Getpid(), os.Geteuid(), Limits{Memory: 1 << 30, Processes: 4096},
			func(paths []string) error { noted = paths; return nil })
		if err != nil {
			b.Fatal(err)
		}
		b.StopTimer()
		g.Close()
		_ = localstate.RemoveCgroups(noted)
		b.StartTimer()
	}
}
