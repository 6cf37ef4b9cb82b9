//go:build linux

package scheduler

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// maxExplicitTimes limits how many file times that programs have set are remembered.
const maxExplicitTimes = 1 << 20

// fileTimes translates the real times that the kernel gives files into virtual ones. It
// records the span of real time of each virtual instant at which a file was changed.
type fileTimes struct {
	// marks are in order. The first covers all that is older than the run.
	marks []mark
	// changed is set when a folder has been changed in this instant.
	changed bool
	// writes is an inotify descriptor that watches the files that were opened for writing.
	writes int
	// explicit are times that a program has set, which are virtual already.
	explicit map[unix.Timespec]bool
}

// A mark says that files changed after the previous mark, and up to the real time, were
// changed at the virtual time.
type mark struct{ real, virtual time.Duration }

func realTime(clock int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // fails only for a bad clock
	return time.Duration(now.Nano())
}

// begin makes every file that exists a day older than the run.
func (f *fileTimes) begin(start time.Duration) (err error) {
	if f.writes, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
		return fmt.Errorf("watch files: %w", err)
	}
	f.explicit, f.changed = map[unix.Timespec]bool{}, true
	f.endInstant((start - 24*time.Hour).Truncate(time.Hour))
	return nil
}

// endInstant is called before the clock moves on from now.
func (f *fileTimes) endInstant(now time.Duration) {
	var events [4096]byte
	for {
		if n, _ := unix.Read(f.writes, events[:]); n <= 0 {
			break
		}
		f.changed = true
	}
	if !f.changed {
		return
	}
	end := realTime(unix.CLOCK_REALTIME)
	f.marks, f.changed = append(f.marks, mark{end, now}), false
	// The kernel stamps files from a clock that lags by up to one tick. Wait for it to pass the
	// mark.
	for began := time.Now(); realTime(unix.CLOCK_REALTIME_COARSE) <= end && time.Since(began) < time.Second; {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 200_000}, nil)
	}
}

func (f *fileTimes) translate(stamp unix.Timespec, now time.Duration) unix.Timespec {
	if f.explicit[stamp] {
		return stamp
	}
	real, _ := duration(max(stamp.Sec, 0), stamp.Nsec)
	i, _ := slices.BinarySearchFunc(f.marks, real, func(m mark, real time.Duration) int { return cmp.Compare(m.real, real) })
	if i < len(f.marks) {
		now = f.marks[i].virtual
	}
	return unix.NsecToTimespec(int64(now))
}

func (t *thread) virtualTime(stamp unix.Timespec) unix.Timespec {
	return t.s.files.translate(stamp, t.s.read(unix.CLOCK_REALTIME))
}

// installed reports whether a file is part of the image's programs. Those keep
// their times, which the caches of Python, Java and fontconfig are checked against.
func (t *thread) installed(dir int, address uint64) bool {
	name := t.path(address)
	if !path.IsAbs(name) {
		link := "fd/" + strconv.Itoa(dir)
		if dir == unix.AT_FDCWD {
			link = "cwd"
		}
		base, _ := os.Readlink(t.procPath(link))
		name = base + "/" + name
	}
	name = path.Clean(name)
	return slices.ContainsFunc([]string{"/usr/", "/lib/", "/etc/", "/var/cache/"}, func(top string) bool { return strings.HasPrefix(name, top) })
}

// statFile translates the times in the struct stat that a call writes. The access time is set
// to the modification time, since the kernel updates it only sometimes.
func (t *thread) statFile(dir int, name, into uint64) {
	if t.installed(dir, name) {
		return
	}
	t.after = func(result int64) {
		if status, ok := load[unix.Stat_t](t, into); ok && result == 0 {
			status.Mtim, status.Ctim = t.virtualTime(status.Mtim), t.virtualTime(status.Ctim)
			status.Atim = status.Mtim
			store(t, into, status)
		}
	}
}

func (t *thread) statx() {
	if t.installed(t.intArg(0), t.arg(1)) {
		return
	}
	t.after = func(result int64) {
		status, ok := load[unix.Statx_t](t, t.arg(4))
		if !ok || result != 0 {
			return
		}
		for _, stamp := range []*unix.StatxTimestamp{&status.Mtime, &status.Ctime, &status.Btime} {
			virtual := t.virtualTime(unix.Timespec{Sec: stamp.Sec, Nsec: int64(stamp.Nsec)})
			stamp.Sec, stamp.Nsec = virtual.Sec, uint32(virtual.Nsec)
		}
		status.Atime = status.Mtime
		store(t, t.arg(4), status)
	}
}

// changeFolder notes a call that adds or removes the name at an address.
func (t *thread) changeFolder(name uint64) {
	if !isDevice(t.path(name)) {
		t.s.files.changed = true
	}
}

// isDevice reports whether name is under /dev or /proc, where file times do not matter. That
// includes shared memory.
func isDevice(name string) bool {
	return strings.HasPrefix(name, "/dev/") || strings.HasPrefix(name, "/proc/")
}

// noteExplicitTime records a time that a program has given a file.
func (t *thread) noteExplicitTime(stamp unix.Timespec) {
	if f := &t.s.files; len(f.explicit) < maxExplicitTimes {
		f.explicit[stamp] = true
	}
}

func (t *thread) utimensat() {
	t.s.files.changed = true
	if stamps, ok := load[[2]unix.Timespec](t, t.arg(2)); ok {
		t.noteExplicitTime(stamps[1])
	}
}

// watchWrites is called when a file has been opened for writing, and watches it for changes.
func (t *thread) watchWrites(fd int64) {
	if fd >= 0 {
		t.s.files.changed = true
		_, _ = unix.InotifyAddWatch(t.s.files.writes, t.procPath("fd/"+strconv.FormatInt(fd, 10)), unix.IN_MODIFY)
	}
}
