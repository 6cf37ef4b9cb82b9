package scheduler

import "golang.org/x/sys/unix"

// cpuid runs the instruction.
func cpuid(leaf, subleaf uint32) (a, b, c, d uint32)

// trapInstructions makes CPUID fault, where the processor can. Programs that are
// told of RDRAND take random numbers from it, as C++'s random_device does.
func (t *thread) trapInstructions() {
	const setCPUID = 0x1012
	t.inject(unix.SYS_ARCH_PRCTL, setCPUID, 0)
}

// answers saves asking again, which in a virtual machine takes microseconds.
var answers = map[[2]uint32][4]uint32{}

// emulateInstruction carries out a CPUID that has faulted, and reports whether there was one.
func (t *thread) emulateInstruction() bool {
	r := &t.regs
	if !t.loadRegisters() {
		return false
	}
	if code, _ := load[[2]byte](t, r.Rip); code != [2]byte{0x0f, 0xa2} {
		return false
	}
	question := [2]uint32{uint32(r.Rax), uint32(r.Rcx)}
	answer, known := answers[question]
	if !known {
		answer = shownCPUID(question[0], question[1])
		if len(answers) < 1024 {
			answers[question] = answer
		}
	}
	r.Rax, r.Rbx, r.Rcx, r.Rdx = uint64(answer[0]), uint64(answer[1]), uint64(answer[2]), uint64(answer[3])
	r.Rip += 2
	t.storeRegisters()
	return true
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
