package users

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const callInstruction = "\x01\x00\x00\xd4" // svc 0

// The calls that only older architectures have.
var oldChown, oldReadlink []uint32

const oldLchown = -1

type registers struct{ unix.PtraceRegs }

func (r *registers) result() uint64 { return r.Regs[0] }

// prepare has the thread make a call with the instruction at pc.
func (r *registers) prepare(pc, number uint64, args [6]uint64) {
	copy(r.Regs[:], args[:])
	r.Regs[8], r.Pc = number, pc
}

// finish has the thread go on at pc, from a call that gave result.
func (r *registers) finish(pc, result uint64) { r.Pc, r.Regs[0] = pc, result }

// forgetCall keeps the kernel from starting the interrupted call again.
func (t *tracee) forgetCall() error {
	const systemCallSet = 0x404 // NT_ARM_SYSTEM_CALL
	none := int32(-1)
	return t.registerSet(unix.PTRACE_SETREGSET, systemCallSet, unsafe.Pointer(&none), unsafe.Sizeof(none))
}
