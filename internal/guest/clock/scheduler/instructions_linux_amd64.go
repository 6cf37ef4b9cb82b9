package scheduler

import (
	"math"

	"golang.org/x/sys/unix"
)

// cpuid runs the instruction.
func cpuid(leaf, subleaf uint32) (a, b, c, d uint32)

const setCPUID = 0x1012 // ARCH_SET_CPUID

// matchTracees makes CPUID fault in the scheduler's own thread too. Otherwise the
// kernel would switch that at every stop, which in a virtual machine triples its cost.
func matchTracees() { _, _, _ = unix.RawSyscall(unix.SYS_ARCH_PRCTL, setCPUID, 0, 0) }

// trapInstructions makes RDTSC fault, and CPUID where the processor can. CPUID is trapped to
// hide RDRAND, from which programs would take random numbers, as C++'s random_device does.
func (t *thread) trapInstructions() {
	t.inject(unix.SYS_ARCH_PRCTL, setCPUID, 0)
	if t.pid == t.command.pid { // once for each command, since children inherit it
		t.inject(unix.SYS_PRCTL, unix.PR_SET_TSC, unix.PR_TSC_SIGSEGV)
	}
}

// cpuidCache avoids running CPUID again, which takes microseconds in a virtual machine.
var cpuidCache = map[[2]uint32][4]uint32{}

// emulateInstruction emulates the instruction at which the thread faulted, and reports false
// if it is not one that was trapped.
func (t *thread) emulateInstruction() bool {
	const cyclesPerNanosecond = 2
	r := &t.regs
	if !t.loadRegisters() {
		return false
	}
	var code [3]byte
	t.transfer(unix.SYS_PROCESS_VM_READV, r.Rip, code[:])
	cycles := cyclesPerNanosecond * uint64(t.s.read(unix.CLOCK_MONOTONIC))
	isClock := true
	switch {
	case code[0] == 0x0f && code[1] == 0x31: // RDTSC
		r.Rax, r.Rdx, r.Rip = cycles&math.MaxUint32, cycles>>32, r.Rip+2
	case code == [3]byte{0x0f, 0x01, 0xf9}: // RDTSCP
		r.Rax, r.Rdx, r.Rcx, r.Rip = cycles&math.MaxUint32, cycles>>32, 0, r.Rip+3
	case code[0] == 0x0f && code[1] == 0xa2:
		answer := answerCPUID(uint32(r.Rax), uint32(r.Rcx))
		r.Rax, r.Rbx, r.Rcx, r.Rdx, r.Rip = uint64(answer[0]), uint64(answer[1]), uint64(answer[2]), uint64(answer[3]), r.Rip+2
		isClock = false
	default:
		return false
	}
	t.storeRegisters()
	if t.restoreFaultHandler(); isClock && !t.dead {
		t.spin(1)
	}
	return true
}

// setAction remembers what the process does with SIGSEGV.
func (t *thread) setAction() {
	if action, given := load[[4]uint64](t, t.arg(1)); given {
		t.faultAction = action
	}
}

// restoreFaultHandler undoes what the kernel does to a thread that faults while
// it blocks SIGSEGV: it unblocks the signal, and removes the handler.
func (t *thread) restoreFaultHandler() {
	const ignore = 1
	if t.faultAction[0] <= ignore || t.caught()&bit(unix.SIGSEGV) != 0 {
		return
	}
	t.inject(unix.SYS_RT_SIGACTION, uint64(unix.SIGSEGV), t.library+t.s.library.Stage(bytesOf(t.faultAction[:])), 0, 8)
	t.blockSignals(t.blockedSignals() | bit(unix.SIGSEGV))
}

func answerCPUID(leaf, subleaf uint32) [4]uint32 {
	answer, known := cpuidCache[[2]uint32{leaf, subleaf}]
	if !known {
		asked := make(chan [4]uint32)
		go func() { asked <- shownCPUID(leaf, subleaf) }() // on a thread where it does not fault
		if answer = <-asked; len(cpuidCache) < 1024 {
			cpuidCache[[2]uint32{leaf, subleaf}] = answer
		}
	}
	return answer
}

// shownCPUID hides the random numbers, the core's id, and AVX-512, which only
// some hosts have and with which renderers round differently.
func shownCPUID(leaf, subleaf uint32) [4]uint32 {
	const (
		rdrand, coreID  = 1 << 30, 0xff << 24
		rdseed, rdpid   = 1 << 18, 1 << 22
		avx512B         = 1<<16 | 1<<17 | 1<<21 | 1<<26 | 1<<27 | 1<<28 | 1<<30 | 1<<31
		avx512C         = 1<<1 | 1<<6 | 1<<11 | 1<<12 | 1<<14
		avx512D         = 1<<2 | 1<<3 | 1<<8 | 1<<23
		avx512A1, avx10 = 1 << 5, 1 << 19
	)
	a, b, c, d := cpuid(leaf, subleaf)
	switch {
	case leaf == 1:
		b, c = b&^coreID, c&^rdrand
	case leaf == 7 && subleaf == 0:
		b, c, d = b&^(rdseed|avx512B), c&^(rdpid|avx512C), d&^avx512D
	case leaf == 7 && subleaf == 1:
		a, d = a&^avx512A1, d&^avx10
	case leaf == 0xb, leaf == 0x1f:
		d = 0
	}
	return [4]uint32{a, b, c, d}
}
