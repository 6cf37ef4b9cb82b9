//go:build linux

package idle

import (
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/procfile"
)

// Bounds on what one sample reads.
const (
	maxThreads  = 4096
	maxFileSize = 16 << 10
)

// A procfs reads processes, any of which may end meanwhile. What cannot be
// read is empty.
type procfs struct {
	fs.FS
	self int
}

// A thread is a snapshot of one thread.
type thread struct {
	id       int
	running  bool   // or waiting for a core or for the disk
	switches string // changes whenever it has run
	timer    timer
}

// commandsOf returns every process of the commands that clients belong to,
// or of all commands if there are no clients.
func (p procfs) commandsOf(clients []int) []int {
	// The guest marks each command's processes with a limit that they cannot change.
	marks, wanted := map[int]string{}, map[string]bool{}
	all := slices.DeleteFunc(p.list("."), func(pid int) bool { return pid == p.self })
	for _, pid := range all {
		marks[pid] = field(p.read("%d/limits", pid), "Max resident set")
		inner := pid
		if ids := strings.Fields(field(p.read("%d/status", pid), "NSpid:")); len(ids) > 1 {
			inner, _ = strconv.Atoi(ids[1])
		}
		if clients == nil || slices.Contains(clients, inner) {
			wanted[marks[pid]] = true
		}
	}
	return slices.DeleteFunc(all, func(pid int) bool { return !wanted[marks[pid]] })
}

func (p procfs) threads(processes []int) (threads []thread) {
	for _, pid := range processes {
		for _, id := range p.list(fmt.Sprintf("%d/task", pid)) {
			if len(threads) == maxThreads {
				return threads
			}
			threads = append(threads, p.thread(pid, id))
		}
	}
	return threads
}

func (p procfs) thread(pid, id int) thread {
	// In this order, a thread that runs between the two reads is seen to have run.
	call := p.read("%d/task/%d/syscall", pid, id)
	status := p.read("%d/task/%d/status", pid, id)
	state := field(status, "State:")
	return thread{
		id:       id,
		running:  strings.HasPrefix(state, "R") || strings.HasPrefix(state, "D"),
		switches: field(status, "voluntary_ctxt_switches:"),
		timer: timerOf(call, readClock, func(address uint64) ([2]int64, bool) {
			return p.words(fmt.Sprintf("%d/task/%d/mem", pid, id), address)
		}),
	}
}

// processorTime returns what the processes and their ended children have used.
func (p procfs) processorTime(processes []int) (sum time.Duration) {
	for _, pid := range processes {
		stat := procfile.ParseStat(p.read("%d/stat", pid))
		sum += stat.Used + stat.Children
	}
	return sum
}

// list returns the numbers among the names in a folder.
func (p procfs) list(dir string) (ids []int) {
	entries, _ := fs.ReadDir(p.FS, dir)
	for _, entry := range entries {
		if id, err := strconv.Atoi(entry.Name()); err == nil && len(ids) < maxThreads {
			ids = append(ids, id)
		}
	}
	return ids
}

func (p procfs) read(format string, ids ...any) string {
	file, err := p.Open(fmt.Sprintf(format, ids...))
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxFileSize))
	return string(text)
}

// words reads two words of a process's memory.
func (p procfs) words(name string, address uint64) (words [2]int64, ok bool) {
	file, err := p.Open(name)
	if err != nil {
		return words, false
	}
	defer file.Close()
	memory, ok := file.(io.ReaderAt)
	if !ok {
		return words, false
	}
	err = binary.Read(io.NewSectionReader(memory, int64(address), int64(binary.Size(words))), binary.NativeEndian, &words)
	return words, err == nil
}

// field returns the rest of the line that starts with name. The first line is skipped, since
// it has a heading, or the name that a thread has given itself.
func field(text, name string) string {
	_, rest, _ := strings.Cut(text, "\n"+name)
	rest, _, _ = strings.Cut(rest, "\n")
	return strings.TrimSpace(rest)
}

// A folder is an fs.FS for an open folder, which may no longer have a path.
type folder struct{ dir *os.File }

func (f folder) Open(name string) (fs.File, error) {
	fd, err := unix.Openat(int(f.dir.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// selfIn returns the id that the caller has in proc.
func selfIn(proc *os.File) int {
	var link [20]byte
	n, _ := unix.Readlinkat(int(proc.Fd()), "self", link[:])
	self, _ := strconv.Atoi(string(link[:max(n, 0)]))
	return self
}
