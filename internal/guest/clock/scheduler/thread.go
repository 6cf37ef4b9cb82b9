//go:build linux

package scheduler

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A thread is stopped under ptrace, unless it is its turn.
//
// It may be killed at any moment, so a request to the kernel about it may fail.
// That is not checked: its death is the next thing to be reported.
type thread struct {
	*process
	s    *scheduler
	tid  int
	dead bool
	cpu  int // the processor that it is pinned to

	// regs and call are read when it stops in a system call.
	regs registers
	call call
	// after, if set, is called when that call returns.
	after func(result int64)
	// signal is passed on when it is resumed.
	signal unix.Signal

	wait    *wait // nil if it has none
	outcome outcome
	// resumed is the wait that a signal interrupted, and that the kernel will restart.
	resumed        *interruption
	maybeSignalled bool // a signal may have been sent to it alone
	// ignoreSignalfd is set while a signal that is pending on its process's signalfd is known
	// not to wake it.
	ignoreSignalfd bool
	// wokenFrom is the futex that last woke it. starved is set if it then had to wait on the
	// same futex again.
	wokenFrom futex
	starved   bool
	// opensFIFO is set when its next call is an open that has been seen to block.
	opensFIFO bool

	pace  pace
	watch watch
}

// A call is a system call, and where it returns to.
type call struct {
	number uint64
	args   [6]uint64
	pc     uint64
}

func (t *thread) parked() bool { return t.wait != nil && t.outcome == waiting }

func (t *thread) arg(i int) uint64 { return t.call.args[i] }

// intArg returns an argument of C's type int, whose upper half may hold anything.
func (t *thread) intArg(i int) int { return int(int32(t.call.args[i])) }

func (t *thread) ptrace(request int, address uintptr, data unsafe.Pointer) (uintptr, unix.Errno) {
	result, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), address, uintptr(data), 0, 0)
	return result, errno
}

// control gives ptrace a request whose data is a number.
func (t *thread) control(request int, data uintptr) unix.Errno {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(t.tid), 0, data, 0, 0)
	return errno
}

func (t *thread) registerSet(request int, set uintptr, at unsafe.Pointer, size uintptr) bool {
	vector := unix.Iovec{Base: (*byte)(at), Len: uint64(size)}
	_, errno := t.ptrace(request, set, unsafe.Pointer(&vector))
	return errno == 0
}

// loadRegisters reports false if the thread is being killed.
func (t *thread) loadRegisters() bool {
	return t.registerSet(unix.PTRACE_GETREGSET, unix.NT_PRSTATUS, unsafe.Pointer(&t.regs), unsafe.Sizeof(t.regs))
}

func (t *thread) storeRegisters() {
	t.registerSet(unix.PTRACE_SETREGSET, unix.NT_PRSTATUS, unsafe.Pointer(&t.regs), unsafe.Sizeof(t.regs))
}

func (t *thread) eventMessage() int {
	var message uint64
	_, _ = t.ptrace(unix.PTRACE_GETEVENTMSG, 0, unsafe.Pointer(&message))
	return int(message)
}

// answer gives the thread's call a result without the kernel seeing the call.
func (t *thread) answer(result int64) { t.setOutcome(noCall, result) }

func (t *thread) fail(errno unix.Errno) { t.answer(-int64(errno)) }

// answerIf answers 0 if the results could be written, and EFAULT otherwise.
func (t *thread) answerIf(written bool) {
	if written {
		t.answer(0)
	} else {
		t.fail(unix.EFAULT)
	}
}

// transfer copies between the thread's memory and buffer, and returns how much.
func (t *thread) transfer(trap uintptr, address uint64, buffer []byte) int {
	if len(buffer) == 0 {
		return 0
	}
	local, remote := unix.Iovec{Base: &buffer[0], Len: uint64(len(buffer))}, [2]uint64{address, uint64(len(buffer))}
	n, _, errno := unix.RawSyscall6(trap, uintptr(t.tid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno != 0 {
		return 0
	}
	return int(n)
}

func (t *thread) read(address uint64, into []byte) bool {
	return t.transfer(unix.SYS_PROCESS_VM_READV, address, into) == len(into)
}

func (t *thread) write(address uint64, from []byte) bool {
	return t.transfer(unix.SYS_PROCESS_VM_WRITEV, address, from) == len(from)
}

// bytesOf returns the memory of values that hold no pointers.
func bytesOf[T any](values []T) []byte {
	var one T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(one)))
}

func load[T any](t *thread, address uint64) (T, bool) {
	var value [1]T
	ok := t.read(address, bytesOf(value[:]))
	return value[0], ok
}

func store[T any](t *thread, address uint64, value T) bool {
	return t.write(address, bytesOf([]T{value}))
}

// storeOptional is store for a pointer that may be null.
func storeOptional[T any](t *thread, address uint64, value T) bool {
	return address == 0 || store(t, address, value)
}

// A span is a struct iovec in another process.
type span struct{ address, length uint64 }

func (t *thread) spans(address uint64, count int) []span {
	const iovMax = 1024
	list := make([]span, min(max(count, 0), iovMax))
	if !t.read(address, bytesOf(list)) {
		return nil
	}
	return list
}

// path returns the start of the path at an address, which is enough to tell where it leads.
func (t *thread) path(address uint64) string {
	var buffer [128]byte
	name, _, _ := bytes.Cut(buffer[:t.transfer(unix.SYS_PROCESS_VM_READV, address, buffer[:])], []byte{0})
	return string(name)
}

// borrow returns a copy of one of the process's descriptors, or -1. The copy must be closed
// before the process runs again, or a file that the process closes would stay open.
func (p *process) borrow(fd int) int {
	own, _, errno := unix.RawSyscall(unix.SYS_PIDFD_GETFD, uintptr(p.pidfd), uintptr(fd), 0)
	if errno != 0 {
		return -1
	}
	return int(own)
}

func closeFD(fd int) {
	if fd >= 0 {
		_, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0)
	}
}

// stat describes one of the process's descriptors. Its Mode is 0 if there is none.
func (p *process) stat(fd int) (status unix.Stat_t) {
	own := p.borrow(fd)
	defer closeFD(own)
	_ = unix.Fstat(own, &status)
	return status
}

func (t *thread) procPath(name string) string {
	return "/proc/" + strconv.Itoa(t.pid) + "/task/" + strconv.Itoa(t.tid) + "/" + name
}

// proc returns the start of one of the thread's files in /proc.
func (t *thread) proc(name string) string {
	fd, err := unix.Open(t.procPath(name), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer closeFD(fd)
	var buffer [4096]byte
	n, _ := unix.Read(fd, buffer[:])
	return string(buffer[:max(n, 0)])
}

// name returns the program's name, for a notice.
func (p *process) name() string {
	name, _ := os.ReadFile("/proc/" + strconv.Itoa(p.pid) + "/comm")
	return strings.TrimSpace(string(name))
}

// poll reports whether any of fds is ready, waiting up to a real time in milliseconds.
func poll(fds []unix.PollFd, timeout int) bool {
	if len(fds) == 0 {
		return false
	}
	left := unix.NsecToTimespec(int64(timeout) * 1e6)
	for {
		n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&left)), 0, 0, 0)
		if errno != unix.EINTR {
			return errno == 0 && n > 0
		}
	}
}
