//go:build linux

package scheduler

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// maxRandomRead is the most that one call returns, as in the kernel.
const maxRandomRead = 32<<20 - 1

func expand(key, n uint64) [32]byte { return sha256.Sum256(bytesOf([]uint64{key, n})) }

// derive returns the nth key derived from key.
func derive(key, n uint64) uint64 {
	sum := expand(key, n)
	return binary.LittleEndian.Uint64(sum[:])
}

// stream returns the process's random numbers. Its threads share them, since
// which of them draws can change with any new thread.
func (p *process) stream() *rand.ChaCha8 {
	if p.random == nil {
		p.random = rand.NewChaCha8(expand(^p.key, 0))
	}
	return p.random
}

// reseed seeds a new program's random numbers from the run's seed, the program's name, and how
// many programs of that name came before it. So an extra helper process changes nothing for
// the others. A command's first program is seeded by the command's number instead, so that its
// name does not matter.
func (t *thread) reseed() {
	name := t.name()
	if t.pid == t.command.pid && t.library == 0 {
		name = "/" + strconv.Itoa(len(t.s.commands))
	}
	sum := sha256.Sum256([]byte(name))
	t.s.started[name]++
	t.key, t.children, t.random = derive(derive(t.s.settings.Seed, binary.LittleEndian.Uint64(sum[:])), t.s.started[name]), 0, nil
}

// fillRandom fills the spans with random bytes. Like a system call, it returns their number or
// a negative errno.
func (t *thread) fillRandom(parts ...span) (written int64) {
	for _, part := range parts {
		content := make([]byte, min(part.length, uint64(maxRandomRead-written)))
		_, _ = t.stream().Read(content) // never fails
		if !t.write(part.address, content) {
			return -int64(unix.EFAULT)
		}
		written += int64(len(content))
	}
	return written
}

func (t *thread) getrandom() { t.answer(t.fillRandom(span{t.arg(0), t.arg(1)})) }

func (t *thread) isRandomDevice(fd int) bool {
	status := t.stat(fd)
	return status.Mode&unix.S_IFMT == unix.S_IFCHR && (status.Rdev == unix.Mkdev(1, 8) || status.Rdev == unix.Mkdev(1, 9))
}

// descriptorCalls are trapped only for descriptors that have been a random
// device. Trapping every read would slow every program.
var descriptorCalls = append([]uint32{unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_READV, unix.SYS_DUP, unix.SYS_DUP3, unix.SYS_FCNTL}, oldDescriptorCalls...)

// watchRandom starts to trap reads of a descriptor that a call has returned for a random
// device.
func (t *thread) watchRandom(result int64) {
	if fd := int(result); fd >= 0 && !slices.Contains(t.randomFDs, fd) {
		if t.addFilter(seccomp.Trace(nil, descriptorCalls, uint32(fd))) == nil {
			t.randomFDs = append(t.randomFDs, fd)
		}
	}
}

func (t *thread) readRandom() {
	if t.isRandomDevice(t.intArg(0)) {
		t.answer(t.fillRandom(span{t.arg(1), t.arg(2)}))
	}
}

func (t *thread) readvRandom() {
	if t.isRandomDevice(t.intArg(0)) {
		t.answer(t.fillRandom(t.spans(t.arg(1), t.intArg(2))...))
	}
}

func (t *thread) duplicate() {
	if t.isRandomDevice(t.intArg(0)) {
		t.after = t.watchRandom
	}
}

func (t *thread) fcntl() {
	if command := t.intArg(1); command == unix.F_DUPFD || command == unix.F_DUPFD_CLOEXEC {
		t.duplicate()
	}
}
