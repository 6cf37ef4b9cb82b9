//go:build linux

package disk

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/procfile"
)

// An activity is what the sandbox's processes have done up to some time. The
// counts of one that has ended pass to the parent that waits for it.
type activity struct {
	at        time.Time
	toDisks   int64 // bytes bound for a disk
	toAny     int64 // bytes written to anything, pipes and sockets too
	allocated int64 // bytes of fallocate, which the kernel does not count

	cpu       time.Duration // without the guest's
	processes int
	newestPID string // changes with every new process
}

// written is at least what went to v. The kernel keeps no count for a tmpfs alone.
func (a activity) written(v *volume) int64 {
	if v.inMemory {
		return a.toAny + a.allocated
	}
	return a.toDisks + a.allocated
}

func (a activity) ranSince(before activity) bool {
	return a.cpu != before.cpu || a.newestPID != before.newestPID
}

// A meter reads the activity, and spends only a share of the time on that
// however many processes there are.
type meter struct {
	proc      *os.File
	allocated int64
	last      activity
	took      time.Duration
	unchanged bool // no process ran between the last two readings
	calm      bool // nothing is being written, so a reading stays good for longer
}

// recent is for a decision.
func (m *meter) recent() activity { return m.noOlderThan(2 * m.took) }

// occasional is for a look that found nothing amiss.
func (m *meter) occasional() activity {
	if m.last.at.IsZero() { // nothing has run yet
		m.last.at = time.Now()
	}
	if m.calm {
		return m.noOlderThan(max(500*m.took, time.Second))
	}
	return m.noOlderThan(max(500*m.took, 100*time.Millisecond))
}

func (m *meter) noOlderThan(age time.Duration) activity {
	if time.Since(m.last.at) >= age {
		now := readActivity(m.proc)
		m.last, m.unchanged = now, !now.ranSince(m.last)
		m.took = min(time.Since(m.last.at), 20*time.Millisecond) // it may only have been kept waiting
	}
	m.last.allocated = m.allocated
	return m.last
}

func readActivity(proc *os.File) activity {
	a := activity{at: time.Now()}
	load := readFile(proc, "loadavg")
	a.newestPID = load[strings.LastIndexByte(load, ' ')+1:]
	for _, pid := range processes(proc) {
		a.processes++
		counts := readFile(proc, pid+"/io")
		a.toDisks += count(counts, "write_bytes")
		a.toAny += count(counts, "wchar")
		if pid != "1" {
			a.cpu += procfile.ParseStat(readFile(proc, pid+"/stat")).Used
		}
	}
	return a
}

// count returns the number on a line of an io file, or 0 where the kernel keeps none.
func count(counts, name string) int64 {
	_, rest, _ := strings.Cut(counts, "\n"+name+": ")
	number, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(number, 10, 64)
	return n
}

func processes(proc *os.File) []string {
	return slices.DeleteFunc(list(proc, "."), func(name string) bool { return name[0] < '0' || name[0] > '9' })
}

// list and readFile return nothing for a process that has gone.
func list(proc *os.File, dir string) []string {
	f := open(proc, dir)
	defer f.Close()
	names, _ := f.Readdirnames(0)
	return names
}

func readFile(proc *os.File, name string) string {
	f := open(proc, name)
	defer f.Close()
	content, _ := io.ReadAll(f)
	return string(content)
}

// open returns nil on failure, whose methods fail too.
func open(proc *os.File, name string) *os.File {
	fd, _ := unix.Openat(int(proc.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), name)
}
