//go:build linux

package spawn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Then adds a system call whose first argument is the result of the step before.
func (p *Plan) Then(what string, trap uintptr, others ...uintptr) {
	p.Call(what, trap, append([]uintptr{0}, others...)...)
	p.steps[len(p.steps)-1].onResult = true
}

// A Helper is a child that runs no program and has no filter. It does for the guest what a
// process with several threads cannot, such as entering a user namespace.
type Helper struct {
	Plan
	// PIDNamespace, if not nil, is where the helper is born.
	PIDNamespace *os.File
	// Inspect, if not nil, is called after the plan's last step, while the helper is still alive.
	Inspect func(pid int) error
}

// Run returns once the helper has followed its plan and is gone. It can be called only once.
func (h *Helper) Run() error {
	if h.PIDNamespace == nil {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		return h.run()
	}
	return OnSpareThread(func() error {
		if err := unix.Setns(int(h.PIDNamespace.Fd()), unix.CLONE_NEWPID); err != nil {
			return fmt.Errorf("enter a PID namespace: %w", err)
		}
		return h.run()
	})
}

// OnSpareThread calls work on a thread that nothing else uses afterwards, so work may change its namespaces.
func OnSpareThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		done <- work()
	}()
	return <-done
}

func (h *Helper) run() error {
	reports, report, err := Pipe(0)
	if err != nil {
		return err
	}
	defer reports.Close()
	const finished = math.MaxUint32
	var outcome [8]byte
	h.Call("report", unix.SYS_WRITE, uintptr(report), Pointer(&h.Plan, failure{step: finished}), uintptr(len(outcome)))
	h.Try(unix.SYS_PPOLL) // waits for ever
	pid, err := fork(&h.Plan, report, 0)
	unix.Close(report)
	if err != nil {
		return fmt.Errorf("fork: %w", err)
	}
	defer func() {
		_ = unix.Kill(pid, unix.SIGKILL)
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); { // a Spawner may reap it first
			_, err = unix.Wait4(pid, nil, 0, nil)
		}
	}()
	for {
		_ = reports.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		if _, err = io.ReadFull(reports, outcome[:]); !errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		// A freeze stops every process, but cannot stop one that waits for this helper.
		_ = unix.Kill(pid, unix.SIGCONT)
	}
	switch step := binary.NativeEndian.Uint32(outcome[:]); {
	case err != nil:
		return errors.New("a helper process was killed")
	case step != finished:
		return &StepError{h.steps[step].what, unix.Errno(binary.NativeEndian.Uint32(outcome[4:]))}
	case h.Inspect != nil:
		return h.Inspect(pid)
	}
	return nil
}
