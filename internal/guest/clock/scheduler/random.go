//go:build linux

package scheduler

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
)

// maxRandomRead is the most that one call is given, as by the kernel.
const maxRandomRead = 32<<20 - 1

func expand(key, n uint64) [32]byte { return sha256.Sum256(bytesOf([]uint64{key, n})) }

// derive returns the nth key that follows from another.
func derive(key, n uint64) uint64 {
	sum := expand(key, n)
	return binary.LittleEndian.Uint64(sum[:])
}

// stream returns the thread's random numbers. A thread gets its place among the
// others only when it first draws, so one that never does changes nobody's.
func (t *thread) stream() *rand.ChaCha8 {
	if t.random == nil {
		t.streams++
		t.random = rand.NewChaCha8(expand(^t.key, t.streams))
	}
	return t.random
}

// fillRandom returns how many bytes it has written, or the error as a call does.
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

// watchRandom follows a call that has returned a descriptor of a random device.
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
