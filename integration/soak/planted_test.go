//go:build integration && linux

package soak

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// mustFind plants a leak, which the probe must name for as long as it is there.
func (w *world) mustFind(list probe, want string, plant func() (remove func() error)) {
	w.Helper()
	before := takeCensus(list)
	remove := plant()
	if err := before.leaks(); err == nil || !strings.Contains(err.Error(), want) {
		w.Errorf("%q was not found: %v", want, err)
	}
	w.check(remove())
	w.eventually(before.leaks)
}

func TestEachCheckFindsALeakThatIsPlanted(t *testing.T) {
	w := newWorld(t)
	folder := filepath.Join(w.home, "planted")
	w.mustFind(files(w.disk), "file "+folder, func() func() error {
		w.check(os.Mkdir(folder, 0o700))
		return func() error { return os.Remove(folder) }
	})
	w.mustFind(mounts, "mount "+w.work, func() func() error {
		w.check(unix.Mount("planted", w.work, "tmpfs", 0, ""))
		return func() error { return unix.Unmount(w.work, 0) }
	})
	w.mustFind(processes, ", true []", func() func() error { // a zombie
		cmd := exec.Command("true")
		w.check(cmd.Start())
		w.check(unix.Waitid(unix.P_PID, cmd.Process.Pid, nil, unix.WEXITED|unix.WNOWAIT, nil))
		return cmd.Wait
	})

	// The likeliest leak of all is a lease that nobody releases.
	pool := testenv.Pool(t, agentbox.Config{Home: w.home, Provider: w.provider()})
	forget := func() func() error {
		lease := testenv.Acquire(t, pool, agentbox.Request{})
		return func() error { return lease.Release(t.Context()) }
	}
	w.check(forget()())
	w.mustFind(processes, "agentbox-guest", forget)
	w.mustFind(cgroups, "/agentbox-", forget)
	w.mustFind(files(w.disk), "/state/local/", forget)
	w.mustFind(descriptors(os.Getpid()), "descriptor socket", forget)
	w.mustFind(goroutines, "goroutine of github.com/agentbox/agentbox.", forget)
}

func TestTheCheckOfADatabaseFindsDamage(t *testing.T) {
	w := newWorld(t)
	s := newService(w)
	w.check(s.start())
	s.daemon.stop()
	w.check(w.inspect(s.database, nil))
	f, err := os.OpenFile(s.database, os.O_WRONLY, 0)
	w.check(err)
	defer f.Close()
	_, err = f.WriteAt([]byte("planted"), 2*4096)
	w.check(err)
	if w.inspect(s.database, nil) == nil {
		t.Error("a page was overwritten, and that was not found")
	}
}
