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

// maxRandomRead is the most that one call is given, as by the kernel.
const maxRandomRead = 32<<20 - 1

func expand(key, n uint64) [32]byte { return sha256.Sum256(bytesOf([]uint64{key, n})) }

// derive returns the nth key that follows from another.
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

// reseed gives a new program numbers that follow from the seed, its name and how
// many of that name came before it. So one more helper process changes nothing
// for the others. A command's first program may have any name.
func (t *thread) reseed() {
	name := t.name()
	if t.pid == t.command.pid && t.library == 0 {
		name = "/" + strconv.Itoa(len(t.s.commands))
	}
	sum := sha256.Sum256([]byte(name))
	t.s.started[name]++
	t.key, t.children, t.random = derive(derive(t.s.settings.Seed, binary.LittleEndian.Uint64(sum[:])), t.s.started[name]), 0, nil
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
