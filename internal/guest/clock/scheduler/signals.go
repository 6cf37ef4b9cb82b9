//go:build linux

package scheduler

import (
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A siginfo is the kernel's, with the fields that a timer's signal has.
type siginfo struct {
	signal, errno, code, _ int32
	timer, overrun         int32
	value                  uint64
	_                      [96]byte
}

func bit(signal unix.Signal) uint64 { return 1 << (signal - 1) }

// pending returns the signals that wait for the thread alone, or for its process.
func (t *thread) pending(shared bool) (set uint64) {
	var queued [16]siginfo
	request := struct {
		offset       uint64
		flags, count uint32
	}{count: uint32(len(queued))}
	if shared {
		request.flags = unix.PTRACE_PEEKSIGINFO_SHARED
	}
	n, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_PEEKSIGINFO, uintptr(t.tid), uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&queued)), 0, 0)
	if errno != 0 {
		return 0
	}
	for _, info := range queued[:n] {
		set |= bit(unix.Signal(info.signal))
	}
	return set
}

func (t *thread) blockedSignals() (mask uint64) {
	_, _ = t.ptrace(unix.PTRACE_GETSIGMASK, 8, unsafe.Pointer(&mask))
	return mask
}

func (t *thread) blockSignals(mask uint64) {
	_, _ = t.ptrace(unix.PTRACE_SETSIGMASK, 8, unsafe.Pointer(&mask))
}

// caught returns the signals that have a handler.
func (t *thread) caught() uint64 {
	_, rest, _ := strings.Cut(t.proc("status"), "\nSigCgt:\t")
	line, _, _ := strings.Cut(rest, "\n")
	set, _ := strconv.ParseUint(line, 16, 64)
	return set
}

// deliverable returns the pending signals that would end a wait.
func (t *thread) deliverable(w *wait) uint64 {
	set := t.pending(true) | t.pending(false)
	switch {
	case set == 0 || w.ignoreSignals:
		return 0
	case w.mask != nil:
		return set &^ *w.mask
	}
	return set &^ (t.blockedSignals() &^ w.wanted)
}

// signalfdReady reports whether the process has a signal to read from a signalfd. Polling a
// copy of the descriptor would not show that.
func (t *thread) signalfdReady() bool {
	if t.signalfd == 0 {
		return false
	}
	pending := (t.pending(true)|t.pending(false))&t.signalfd != 0
	t.ignoreSignalfd = t.ignoreSignalfd && pending
	return pending && !t.ignoreSignalfd
}

// checkSignals wakes, for each pending signal, the first thread that can take it.
func (s *scheduler) checkSignals() {
	for _, p := range s.processes {
		stopped := p.stoppedThread()
		if stopped == nil {
			continue
		}
		shared := stopped.pending(true) != 0
		for _, t := range p.threads {
			switch {
			case !t.parked():
			case len(t.wait.fds) > 0 && t.signalfdReady():
				s.wake(t, ready)
			case (shared || t.maybeSignalled) && t.deliverable(t.wait) != 0:
				s.wake(t, signalled)
				shared = false
			case t.maybeSignalled:
				t.maybeSignalled = t.pending(false) != 0
			}
		}
	}
}

// signalled passes on a signal that the thread is about to take.
func (t *thread) signalled(signal unix.Signal) {
	if signal != unix.SIGSEGV || !t.emulateInstruction() {
		t.signal = signal
	}
}

// groupStop keeps a thread that job control has stopped until it is continued.
func (t *thread) groupStop() {
	mask := ^bit(unix.SIGCONT)
	t.park(&wait{deadline: never, mask: &mask})
	t.s.wakeParents()
}

// kill handles a call that sends a signal to a process. signalArg is the index of the argument
// that has the signal.
func (t *thread) kill(signalArg int) {
	if unix.Signal(t.intArg(signalArg)) == unix.SIGKILL {
		t.after = func(int64) { t.s.reapDying() }
	}
}

// killThread is like kill, for a call that names a thread in the argument before the signal.
func (t *thread) killThread(signalArg int) {
	if target := t.s.byID[t.intArg(signalArg-1)]; target != nil {
		target.maybeSignalled = true
	}
	t.kill(signalArg)
}

func (t *thread) suspend() {
	if mask, ok := load[uint64](t, t.arg(0)); ok {
		t.park(&wait{deadline: never, mask: &mask})
	}
}

func (t *thread) signalWait() {
	wanted, readable := load[uint64](t, t.arg(0))
	if timeout, valid := t.timespec(t.arg(2)); readable && valid && !t.nonBlocking(timeout) {
		t.park(&wait{deadline: t.deadline(timeout), wanted: wanted, onTimeout: func() { t.fail(unix.EAGAIN) }})
	}
}

func (t *thread) openSignalfd() {
	mask, _ := load[uint64](t, t.arg(1))
	t.signalfd |= mask
}
