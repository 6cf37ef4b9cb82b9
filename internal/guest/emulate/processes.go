//go:build linux

package emulate

import (
	"io"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// identityLimit is a resource limit that the kernel does not use, and that fork and exec
	// carry. A process's soft limit is below the hard one by the number of its identity.
	identityLimit = unix.RLIMIT_LOCKS
	// maxIdentityBytes bounds the table of identities, in which one counts for identitySize and its groups.
	maxIdentityBytes, identitySize = 16 << 20, 256
)

// processes knows the identity of each. All threads of one have the same.
type processes struct {
	hard uint64 // the guest's own limit, which it may not raise

	mu         sync.Mutex
	identities []identity // never forgets one, since any process may still have it
	numbers    map[identity]uint64
	bytes      int
}

func newProcesses() (*processes, error) {
	var limit unix.Rlimit
	if err := unix.Getrlimit(identityLimit, &limit); err != nil {
		return nil, err
	}
	root := newIdentity(0, 0, nil)
	return &processes{hard: limit.Max, identities: []identity{root}, numbers: map[identity]uint64{root: 0}}, nil
}

// limitFor returns the limit that stands for an identity. The caller holds mu.
func (p *processes) limitFor(id identity) (unix.Rlimit, error) {
	number, known := p.numbers[id]
	if !known {
		size := identitySize + len(id.groups)
		if number = uint64(len(p.identities)); p.bytes+size > maxIdentityBytes || number > p.hard {
			return unix.Rlimit{}, unix.EAGAIN
		}
		p.identities, p.numbers[id], p.bytes = append(p.identities, id), number, p.bytes+size
	}
	return unix.Rlimit{Cur: p.hard - number, Max: p.hard}, nil
}

// withLimit returns the identity that a soft limit stands for. The caller holds mu.
func (p *processes) withLimit(soft uint64) identity {
	if number := p.hard - soft; number < uint64(len(p.identities)) {
		return p.identities[number]
	}
	return p.identities[0]
}

// change lets do read and change a process's identity.
func (p *processes) change(pid int, do func(*identity) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, identityLimit, nil, &limit); err != nil {
		return err
	}
	before := p.withLimit(limit.Cur)
	after := before
	if err := do(&after); err != nil || after == before {
		return err
	}
	limit, err := p.limitFor(after)
	if err != nil {
		return err
	}
	return unix.Prlimit(pid, identityLimit, &limit, nil)
}

// identity returns that of a caller. One that has gone is root.
func (p *processes) identity(pid int) identity {
	limit := unix.Rlimit{Cur: p.hard}
	_ = unix.Prlimit(pid, identityLimit, nil, &limit)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.withLimit(limit.Cur)
}

// effective returns the effective ids of any process, the agent's included, given its folder in a procfs.
func (p *processes) effective(dir int, name string) (_ owner, alive bool) {
	if field(dir, name+"/uid_map", "") == strconv.Itoa(wire.AgentID) {
		return agent, true
	}
	text := field(dir, name+"/limits", "\nMax file locks")
	soft, err := strconv.ParseUint(text, 10, 64)
	if text == "unlimited" {
		soft, err = unix.RLIM_INFINITY, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	id := p.withLimit(soft)
	return owner{id.user.effective, id.group.effective}, err == nil
}

// fields returns the words that follow a label, on its line of a file in a procfs.
func fields(dir int, name, label string) []string {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), name)
	defer file.Close()
	text, _ := io.ReadAll(file)
	_, rest, _ := strings.Cut(string(text), label)
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// field returns the first of [fields], or "".
func field(dir int, name, label string) string { return append(fields(dir, name, label), "")[0] }

// innerID returns the id that a thread has for the workload, or 0 if it has none.
func innerID(proc, pid int) int32 {
	ids := fields(proc, strconv.Itoa(pid)+"/status", "\nNSpid:")
	if len(ids) < 2 {
		return 0
	}
	id, _ := strconv.ParseInt(ids[1], 10, 32)
	return int32(id)
}
