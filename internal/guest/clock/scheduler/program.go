//go:build linux

package scheduler

import (
	"bytes"
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The entries of the auxiliary vector, which the kernel puts on a new program's stack.
const (
	auxEnd          = 0
	auxRandom       = 25
	auxCapabilities = 26 // the second word of them
	auxVDSO         = 33
)

// beginProgram gives a program that has not run yet the virtual clock's vDSO and its random
// seeds.
func (t *thread) beginProgram() {
	const executable = 0o100000 // SHM_EXEC
	t.releaseVforker()
	t.s.dropTimers(t.process, func(timer *timer) bool { return timer.kind == signalTimer })
	t.displays, t.window, t.signalfd, t.faultAction = nil, window{}, 0, [4]uint64{}
	t.reseed()

	address := t.inject(unix.SYS_SHMAT, uint64(t.s.library.ID), 0, executable)
	if address < 0 {
		if !t.dead {
			t.s.report.Untraceable = fmt.Sprintf("%s cannot be given the clock: %v", t.name(), unix.Errno(-address))
		}
		return
	}
	t.library = uint64(address)
	t.trapInstructions()

	// The stack has the count of arguments, then the arguments and the variables, each list
	// ending in 0. The auxiliary vector follows.
	words := func(at uint64) []uint64 {
		block := make([]uint64, 512)
		return block[:t.transfer(unix.SYS_PROCESS_VM_READV, at, bytesOf(block))/8]
	}
	at := t.regs.stack() + 8
	for ends := 0; ends < 2; {
		block := words(at)
		if len(block) == 0 {
			return
		}
		for i := 0; i < len(block) && ends < 2; i, at = i+1, at+8 {
			if block[i] == 0 {
				ends++
			}
		}
	}
	for vector := words(at); len(vector) >= 2 && vector[0] != auxEnd; vector, at = vector[2:], at+16 {
		switch vector[0] {
		case auxVDSO:
			store(t, at+8, t.library)
		case auxRandom:
			t.fillRandom(span{vector[1], 16})
		case auxCapabilities:
			store(t, at+8, vector[1]&^hiddenCapabilities)
		}
	}
}

// inject has a thread make a system call, and returns the result. The thread
// must be between two calls, with its registers loaded.
func (t *thread) inject(number uint64, args ...uint64) (result int64) {
	saved, mask := t.regs, t.blockedSignals()
	var code [8]byte
	_, _ = t.ptrace(unix.PTRACE_PEEKTEXT, uintptr(saved.pc()), unsafe.Pointer(&code))
	poke := func(word []byte) { _, _ = unix.PtracePokeText(t.tid, uintptr(saved.pc()), word) }
	poke(callInstruction)
	t.blockSignals(math.MaxUint64)
	c := call{number: number, pc: saved.pc() + uint64(len(callInstruction))}
	copy(c.args[:], args)
	t.rewind(c)

	result = -int64(unix.ESRCH)
	for stops := 0; stops < 2; { // at its entry and its exit
		_ = t.control(unix.PTRACE_SYSCALL, 0)
		status, alive := t.s.await(t)
		if !alive {
			return result
		}
		if status.StopSignal() == callStop {
			stops++
		}
	}
	if t.loadRegisters() {
		result = t.regs.result()
	}
	poke(code[:len(callInstruction)])
	t.regs = saved
	t.storeRegisters()
	t.blockSignals(mask)
	return result
}

// addFilter adds a seccomp filter to every thread of the process.
func (t *thread) addFilter(program []unix.SockFilter) error {
	const headerSize = 16 // of a struct sock_fprog, which the program follows
	at := t.library + t.s.library.Stage(nil)
	t.s.library.Stage(bytes.Join([][]byte{bytesOf([]uint64{uint64(len(program)), at + headerSize}), bytesOf(program)}, nil))
	flags := uint64(unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	if result := t.inject(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, at); result != 0 {
		return fmt.Errorf("install a system call filter: %w", unix.Errno(-result))
	}
	return nil
}
