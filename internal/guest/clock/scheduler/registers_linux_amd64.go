package scheduler

import (
	"math"

	"golang.org/x/sys/unix"
)

const (
	// noCall is the number of a system call that is to be skipped.
	noCall = math.MaxUint64
	// hiddenCapabilities are the processor features that are hidden from programs.
	hiddenCapabilities = 0
)

var callInstruction = []byte{0x0f, 0x05} // syscall

type registers unix.PtraceRegs

func (r *registers) args() [6]*uint64 {
	return [6]*uint64{&r.Rdi, &r.Rsi, &r.Rdx, &r.R10, &r.R8, &r.R9}
}

func (r *registers) call() call {
	return call{r.Orig_rax, [6]uint64{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}, r.Rip}
}

func (r *registers) setArg(i int, value uint64) { *r.args()[i] = value }
func (r *registers) result() int64              { return int64(r.Rax) }
func (r *registers) pc() uint64                 { return r.Rip }
func (r *registers) stack() uint64              { return r.Rsp }

// interruptedResult returns the result of a call that was interrupted.
func (r *registers) interruptedResult(c call) int64 {
	if r.Rip != c.pc {
		return 0
	}
	return r.result()
}

// afterUsefulCall reports whether a system call has just moved some data.
func (t *thread) afterUsefulCall() bool { return t.regs.Orig_rax != noCall && t.regs.result() > 0 }

// setOutcome sets the number of the system call that the kernel sees the thread in, and its
// result.
func (t *thread) setOutcome(number uint64, result int64) {
	t.regs.Orig_rax, t.regs.Rax = number, uint64(result)
	t.storeRegisters()
}

// rewind has the thread make a call when it is resumed.
func (t *thread) rewind(c call) {
	for i, arg := range t.regs.args() {
		*arg = c.args[i]
	}
	t.regs.Rip = c.pc - uint64(len(callInstruction))
	t.setOutcome(noCall, int64(c.number))
}

// complete sets the result of the call that the thread was interrupted in.
func (t *thread) complete(result int64) {
	t.regs.Rip = t.call.pc
	t.setOutcome(noCall, result)
}
