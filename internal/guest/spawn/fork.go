//go:build linux

package spawn

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const sigsetSize = 8

// A failure is what a child writes if it does not get as far as its program.
type failure struct {
	step  uint32
	errno uint32
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, _, _, _, exitSignal, _, _, _, _, _, cgroup uint64
}

// fork starts a child that follows plan. It must run on a locked thread.
//
// The child gets a copy of the guest's memory. It does not share it as vfork would, since that
// suspends the parent: the workload can see the child, and must not be able to halt the guest
// by stopping it.
func fork(plan *Plan, report int, pass uintptr) (pid int, err error) {
	trap, first, second := uintptr(unix.SYS_CLONE), uintptr(unix.SIGCHLD), uintptr(0)
	if plan.Cgroup != nil {
		args := cloneArgs{flags: unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD), cgroup: uint64(plan.Cgroup.Fd())}
		trap, first, second = unix.SYS_CLONE3, Pointer(plan, args), unsafe.Sizeof(args)
	}
	// Go's signal handlers must not run in a child that has no runtime.
	all, before := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	child, errno := forkAndFollow(trap, first, second, plan.steps, uintptr(report), pass)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
	runtime.KeepAlive(plan)
	if errno != 0 {
		return 0, errno
	}
	return int(child), nil
}

// forkAndFollow returns only in the parent. The child has one thread and no
// working runtime, so nothing here may allocate, lock or grow the stack.
//
//go:nosplit
//go:norace
func forkAndFollow(trap, first, second uintptr, steps []step, report, pass uintptr) (uintptr, syscall.Errno) {
	result, _, errno := syscall.RawSyscall6(trap, first, second, 0, 0, 0, pass)
	if result != 0 {
		return result, errno
	}
	var failed failure
	for i := range steps {
		s := &steps[i]
		if s.onResult {
			s.args[0] = result
		}
		result, _, errno = syscall.RawSyscall6(s.trap, s.args[0], s.args[1], s.args[2], s.args[3], s.args[4], pass)
		if errno != 0 && s.what != "" {
			failed = failure{uint32(i), uint32(errno)}
			break
		}
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, report, uintptr(unsafe.Pointer(&failed)), unsafe.Sizeof(failed), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 127, 0, 0, 0, 0, 0)
	}
}
