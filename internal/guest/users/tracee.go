//go:build linux

package users

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// callStop is the signal of a stop at the start or the end of a system call.
const callStop = unix.SIGTRAP | 0x80

var errGone = errors.New("the thread has gone")

// A tracee is a stopped thread of the workload.
type tracee struct {
	tracer *tracer
	tid    int
	signal uintptr // to be passed on when it next runs
	// awaitsExec keeps the tracer attached, to this thread and all that it starts, until they execute a program.
	awaitsExec bool

	saved       registers
	instruction uint64 // the address of one that makes a system call
}

// replaceCall runs run in the place of the call that the thread has stopped in, which returns to next.
func (t *tracee) replaceCall(next uint64, run func(*tracee) (uint64, error)) {
	if t.getRegisters(&t.saved) != nil {
		return
	}
	t.instruction = next - uint64(len(callInstruction))
	var result uint64
	err := t.undisturbed(func() (err error) {
		result, err = run(t)
		return err
	})
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		result = -uint64(errno)
	} else if err != nil {
		return
	}
	t.saved.finish(next, result)
	_ = t.setRegisters(&t.saved) // fails only if it has been killed
}

// beforeProgram runs run in a thread that has stopped in exec, before its program's first
// instruction. If that fails the program must not run as who it is, and is killed.
func (t *tracee) beforeProgram(run func(*tracee) error) {
	err := t.step() // to the end of exec
	if err == nil {
		err = t.getRegisters(&t.saved)
	}
	if err == nil {
		t.instruction = t.saved.PC()
		err = t.patched(func() error { return t.undisturbed(func() error { return run(t) }) })
	}
	if err == nil {
		err = t.setRegisters(&t.saved)
	}
	if err != nil && !errors.Is(err, errGone) {
		_ = unix.Kill(t.tid, unix.SIGKILL)
	}
}

// patched runs do while the thread's next instruction is a system call.
func (t *tracee) patched(do func() error) error {
	original := make([]byte, len(callInstruction))
	if _, err := unix.PtracePeekText(t.tid, uintptr(t.instruction), original); err != nil {
		return err
	}
	if _, err := unix.PtracePokeText(t.tid, uintptr(t.instruction), []byte(callInstruction)); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	_, err := unix.PtracePokeText(t.tid, uintptr(t.instruction), original)
	return err
}

// undisturbed runs do with the thread's signals blocked.
func (t *tracee) undisturbed(do func() error) error {
	var before uint64
	all := ^before
	if err := t.request(unix.PTRACE_GETSIGMASK, unsafe.Sizeof(before), unsafe.Pointer(&before)); err != nil {
		return err
	}
	if err := t.request(unix.PTRACE_SETSIGMASK, unsafe.Sizeof(all), unsafe.Pointer(&all)); err != nil {
		return err
	}
	t.tracer.current.Store(int32(t.tid))
	err := do()
	t.tracer.current.Store(0)
	_ = t.request(unix.PTRACE_SETSIGMASK, unsafe.Sizeof(before), unsafe.Pointer(&before)) // fails only if it has been killed
	return err
}

// call has the thread make a system call.
func (t *tracee) call(number uint64, args ...uint64) (uint64, error) {
	// SIGSTOP cannot be blocked, and makes a call that waits for the broker start again.
	const restart, maxErrno = 512, 4095
	for {
		r := t.saved
		r.prepare(t.instruction, number, [6]uint64(append(args, make([]uint64, 6)...)))
		if t.setRegisters(&r) != nil || t.step() != nil || t.step() != nil || t.getRegisters(&r) != nil {
			return 0, errGone
		}
		switch errno := -r.result(); {
		case errno == 0 || errno > maxErrno:
			return r.result(), nil
		case errno != restart:
			return 0, unix.Errno(errno)
		}
	}
}

// step runs the thread to the next start or end of a system call. A signal that is
// passed on while it is blocked stays pending.
func (t *tracee) step() error {
	for {
		if ptrace(unix.PTRACE_SYSCALL, t.tid, 0, t.signal) != nil {
			return errGone
		}
		status, err := t.tracer.await(t.tid)
		if t.signal = signalOf(status); err != nil || status.StopSignal() == callStop {
			return err
		}
	}
}

// with runs use while a copy of data is in the thread's memory.
func (t *tracee) with(data []byte, use func(address uint64) error) error {
	const noFile = ^uint64(0)
	size := uint64(len(data))
	address, err := t.call(unix.SYS_MMAP, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS, noFile)
	if err != nil {
		return err
	}
	if _, err = unix.PtracePokeData(t.tid, uintptr(address), data); err == nil {
		err = use(address)
	}
	_, _ = t.call(unix.SYS_MUNMAP, address, size) // at worst a page stays
	return err
}

func (t *tracee) request(request int, address uintptr, data unsafe.Pointer) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), address, uintptr(data), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func (t *tracee) registerSet(request int, set uintptr, data unsafe.Pointer, size uintptr) error {
	return t.request(request, set, unsafe.Pointer(&unix.Iovec{Base: (*byte)(data), Len: uint64(size)}))
}

func (t *tracee) getRegisters(r *registers) error {
	return t.registerSet(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, unsafe.Pointer(r), unsafe.Sizeof(*r))
}

func (t *tracee) setRegisters(r *registers) error {
	if err := t.registerSet(unix.PTRACE_SETREGSET, unix.NT_PRSTATUS, unsafe.Pointer(r), unsafe.Sizeof(*r)); err != nil {
		return err
	}
	return t.forgetCall()
}
