//go:build linux

package scheduler

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Programs are shown the same machine on every host: one processor, since only
// one thread runs at a time, with as much free memory and disk as they could want.
const (
	shownMemory = 16 << 30
	shownDisk   = 100 << 30
)

func (t *thread) getAffinity() {
	if t.arg(1) >= 8 && store(t, t.arg(2), uint64(1)) {
		t.answer(8)
	}
}

func (t *thread) getcpu() {
	t.answerIf(storeOptional(t, t.arg(0), uint32(0)) && storeOptional(t, t.arg(1), uint32(0)))
}

func (t *thread) sysinfo() {
	uptime := int64(t.s.read(unix.CLOCK_BOOTTIME) / time.Second)
	t.answerIf(store(t, t.arg(0), unix.Sysinfo_t{Uptime: uptime, Totalram: shownMemory, Freeram: shownMemory / 2, Procs: 100, Unit: 1}))
}

func (t *thread) statfs() {
	t.after = func(result int64) {
		if status, ok := load[unix.Statfs_t](t, t.arg(1)); ok && result == 0 && status.Blocks > 0 && status.Bsize > 0 {
			status.Blocks = shownDisk / uint64(status.Bsize)
			status.Bfree, status.Bavail, status.Files, status.Ffree = status.Blocks/2, status.Blocks/2, 1<<24, 1<<23
			store(t, t.arg(1), status)
		}
	}
}

// shownFile returns the fixed content that programs see for a file under /proc or /sys, or ""
// for any other file.
func (t *thread) shownFile(name string) string {
	uuid := func(b []byte) string {
		return fmt.Sprintf("%x-%x-4%.3s-8%.3s-%x\n", b[:4], b[4:6], fmt.Sprintf("%x", b[6:8]), fmt.Sprintf("%x", b[8:10]), b[10:16])
	}
	switch name {
	case "/sys/devices/system/cpu/online", "/sys/devices/system/cpu/possible", "/sys/devices/system/cpu/present":
		return "0\n"
	case "/proc/uptime":
		return fmt.Sprintf("%.2f 0.00\n", t.s.read(unix.CLOCK_BOOTTIME).Seconds())
	case "/proc/loadavg":
		return "0.00 0.00 0.00 1/100 100\n"
	case "/proc/meminfo":
		const total, free = shownMemory >> 10, shownMemory >> 11
		return fmt.Sprintf("MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %[2]d kB\nBuffers: 0 kB\nCached: 0 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n", total, free)
	case "/proc/sys/kernel/random/boot_id":
		id := expand(t.s.settings.Seed, 0)
		return uuid(id[:])
	case "/proc/sys/kernel/random/uuid":
		id := make([]byte, 16)
		_, _ = t.stream().Read(id) // never fails
		return uuid(id)
	}
	return ""
}

// open handles a call that opens a file. nameArg is the index of the argument that has the
// path.
func (t *thread) open(nameArg, flags int) {
	switch name := t.path(t.arg(nameArg)); {
	case t.opensFIFO:
		t.waitInKernel()
	case name == "/dev/urandom" || name == "/dev/random":
		t.after = t.watchRandom
	case name == "/dev/ptmx" || name == "/dev/pts/ptmx":
		t.after = t.watchTerminal
	case flags&(unix.O_ACCMODE|unix.O_CREAT) != unix.O_RDONLY:
		if !isDevice(name) {
			t.after = t.watchWrites
		}
	default:
		if content := t.shownFile(name); content != "" {
			t.openInstead(nameArg, content)
		}
	}
}

// openInstead redirects the call to a memory file with that content.
func (t *thread) openInstead(nameArg int, content string) {
	fd, err := unix.MemfdCreate("shown", unix.MFD_CLOEXEC)
	if err != nil {
		return
	}
	_, _ = unix.Write(fd, []byte(content))
	t.regs.setArg(nameArg, t.library+t.s.library.Stage(fmt.Appendf(nil, "/proc/%d/fd/%d\x00", os.Getpid(), fd)))
	t.storeRegisters()
	t.after = func(int64) {
		closeFD(fd)
		t.regs.setArg(nameArg, t.arg(nameArg))
		t.storeRegisters()
	}
}

// listFolder sorts a folder's entries, whose order differs from one disk to another.
func (t *thread) listFolder() {
	t.after = func(result int64) {
		if entries := make([]byte, max(result, 0)); t.read(t.arg(1), entries) {
			t.write(t.arg(1), sortEntries(entries))
		}
	}
}

// sortEntries returns a list of struct linux_dirent64 in the order of their
// names. The positions in the folder keep their order.
func sortEntries(list []byte) []byte {
	const position, length, name = 8, 16, 19
	var entries [][]byte
	for rest := list; len(rest) > 0; {
		if len(rest) <= name {
			return list
		}
		size := int(binary.LittleEndian.Uint16(rest[length:]))
		if size <= name || size > len(rest) {
			return list
		}
		entries, rest = append(entries, rest[:size]), rest[size:]
	}
	nameOf := func(entry []byte) string {
		text, _, _ := bytes.Cut(entry[name:], []byte{0})
		return string(text)
	}
	sorted := make([]byte, 0, len(list))
	for i, entry := range slices.SortedStableFunc(slices.Values(entries), func(a, b []byte) int { return cmp.Compare(nameOf(a), nameOf(b)) }) {
		sorted = append(sorted, entry...)
		copy(sorted[len(sorted)-len(entry)+position:], entries[i][position:length])
	}
	return sorted
}

// prctl ignores PR_SET_DUMPABLE, since the scheduler must be able to read the program's
// memory.
func (t *thread) prctl() {
	if t.intArg(0) == unix.PR_SET_DUMPABLE {
		t.answer(0)
	}
}

func (t *thread) tracesOthers() {
	t.s.report.Untraceable = t.name() + " traces other processes itself"
}
