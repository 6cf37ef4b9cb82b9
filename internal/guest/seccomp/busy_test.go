//go:build linux

package seccomp

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// The main thread cannot end, so no test may get it.
func init() { runtime.LockOSThread() }

func TestASlowCallHoldsUpNoOther(t *testing.T) {
	runtime.LockOSThread() // never unlocked, since it gets the filter
	begun, finish := make(chan struct{}), make(chan struct{})
	profile := Profile{Busy: true, Intercept: []Match{{Numbers: list(unix.SYS_SYNC, unix.SYS_SYNCFS)}}, Handle: func(c *Call) Reply {
		if c.Number == unix.SYS_SYNC {
			close(begun)
			<-finish
		}
		return Reply{}
	}}
	proc, err := os.Open("/proc")
	if err != nil {
		t.Fatal(err)
	}
	listener, err := Install(NewPass(), profile)
	if err != nil {
		t.Fatal(err)
	} else if listener == nil {
		t.Skip("this process's filter has a listener already")
	}
	(&Broker{Listener: listener, Proc: proc, Handle: profile.Handle}).ServeBusy()
	slow := exec.Command("sync")
	if err := slow.Start(); err != nil {
		t.Fatal(err)
	}
	<-begun
	if err := exec.Command("sync", "-f", "/").Run(); err != nil {
		t.Error(err)
	}
	close(finish)
	if err := slow.Wait(); err != nil {
		t.Error(err)
	}
}
