package scheduler

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// noCall is the number of a system call that is to be skipped.
	noCall = math.MaxUint64
	// hiddenCapabilities are the processor features that are hidden from programs: its random
	// numbers.
	hiddenCapabilities = 1 << 16
)

var callInstruction = []byte{0x01, 0x00, 0x00, 0xd4} // svc 0

type registers unix.PtraceRegs

func (r *registers) call() call                 { return call{r.Regs[8], [6]uint64(r.Regs[:6]), r.Pc} }
func (r *registers) setArg(i int, value uint64) { r.Regs[i] = value }
func (r *registers) result() int64              { return int64(r.Regs[0]) }
func (r *registers) pc() uint64                 { return r.Pc }
func (r *registers) stack() uint64              { return r.Sp }

// interruptedResult returns the result of a call that was interrupted. The kernel has already
// rewound a call that it may restart.
func (r *registers) interruptedResult(c call) int64 {
	switch r.Pc {
	case c.pc:
		return r.result()
	case c.pc - uint64(len(callInstruction)):
		return -restartIfAllowed
	}
	return 0
}

// afterUsefulCall reports whether a system call has just moved some data.
func (t *thread) afterUsefulCall() bool {
	before, _ := load[[4]byte](t, t.regs.Pc-4)
	return before == [4]byte(callInstruction) && t.regs.result() > 0
}

// setOutcome sets the number of the system call that the kernel sees the thread in, and its
// result.
func (t *thread) setOutcome(number uint64, result int64) {
	const systemCallSet = 0x404 // NT_ARM_SYSTEM_CALL
	t.regs.Regs[0] = uint64(result)
	t.storeRegisters()
	short := int32(number)
	t.registerSet(unix.PTRACE_SETREGSET, systemCallSet, unsafe.Pointer(&short), unsafe.Sizeof(short))
}

// rewind has the thread make a call when it is resumed.
func (t *thread) rewind(c call) {
	copy(t.regs.Regs[:], c.args[:])
	t.regs.Regs[8], t.regs.Pc = c.number, c.pc-uint64(len(callInstruction))
	t.setOutcome(noCall, int64(c.args[0]))
}

// complete sets the result of the call that the thread was interrupted in.
func (t *thread) complete(result int64) {
	t.regs.Pc = t.call.pc
	t.setOutcome(noCall, result)
}

// No instruction needs trapping, since programs learn of the processor from the auxiliary vector.
func matchTracees()                        {}
func (t *thread) trapInstructions()        {}
func (t *thread) emulateInstruction() bool { return false }
