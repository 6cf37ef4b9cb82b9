package users

import "golang.org/x/sys/unix"

const callInstruction = "\x0f\x05" // syscall

// The system calls that newer architectures lack.
var (
	oldChown    = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}
	oldReadlink = []uint32{unix.SYS_READLINK}
)

const oldLchown = unix.SYS_LCHOWN

type registers struct{ unix.PtraceRegs }

func (r *registers) result() uint64 { return r.Rax }

// prepare has the thread make a call with the instruction at pc.
func (r *registers) prepare(pc, number uint64, args [6]uint64) {
	r.finish(pc, number)
	r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9 = args[0], args[1], args[2], args[3], args[4], args[5]
}

// finish has the thread go on at pc, from a call that gave result and must not start again.
func (r *registers) finish(pc, result uint64) { r.Rip, r.Rax, r.Orig_rax = pc, result, ^uint64(0) }

// forgetCall has nothing to do, since the call's number is among the registers.
func (t *tracee) forgetCall() error { return nil }
