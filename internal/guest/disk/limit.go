//go:build linux

package disk

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/diskusage"
	"github.com/agentbox/agentbox/internal/wire"
)

// A limit bounds the sandbox's own files. Measuring them takes a walk, so that is
// done only when enough has been written, or has gone from the volume, to reach it.
type limit struct {
	Config
	// ceiling is Limit, or more while the sandbox is over that and needs room to clear up.
	ceiling int64

	used      int64 // at the last measuring
	written   int64 // the sandbox's count then
	changed   int64 // by how much the volume may have grown since
	free      int64 // of the volume, at the last look
	measuring bool
	ended     time.Time     // when the last measuring did
	took      time.Duration // and after how long
}

func newLimit(config Config) *limit {
	l := &limit{Config: config}
	l.used = l.measure()
	l.ceiling = max(l.Limit, l.used+littleBytes)
	return l
}

// measure counts the files that have been deleted but are still open too.
func (l *limit) measure() (bytes int64) {
	diskusage.Walk(l.Own, func(_ int, _ string, file *unix.Stat_t) bool {
		bytes += diskusage.Bytes(file)
		return true
	})
	return bytes + l.unnamedBytes()
}

// checkLimit starts a measuring if one is due. It returns how long the next check can wait.
func (g *Guard) checkLimit() time.Duration {
	l, free := g.limit, g.own.bytes.free
	if l.free != 0 && (free < l.free || l.ceiling > l.Limit) { // a deletion may lower the ceiling
		l.changed += max(l.free-free, free-l.free)
	}
	l.free = free
	room, now := l.ceiling-l.used, g.meter.occasional()
	if l.changed > room {
		now = g.meter.recent()
	}
	// What the sandbox is not known to have written is likely another's, and gets a twentieth of the time.
	written := now.written(g.own)
	if !l.measuring && (written-l.written > room || l.changed > room && time.Since(l.ended) > 20*l.took) {
		l.measuring, l.changed = true, 0
		go func() {
			began, used := time.Now(), l.measure()
			g.mu.Lock()
			defer g.mu.Unlock()
			l.measuring, l.ended, l.took = false, time.Now(), time.Since(began)
			g.measured(used, written)
			g.lookSoon()
		}()
	}
	return timeFor(room-l.changed, bytesPerSecond)
}

func (g *Guard) measured(used, written int64) {
	l := g.limit
	if l.used, l.written = used, written; used > l.ceiling {
		g.stop(fmt.Errorf("%w of %d MiB: its files take %d MiB", wire.ErrDiskLimit, l.Limit>>20, (used+1<<20-1)>>20))
	}
	l.ceiling = max(l.Limit, min(l.ceiling, used+littleBytes))
}

// limitAllows reports whether the sandbox's own files may grow by this many bytes.
func (g *Guard) limitAllows(bytes int64) bool {
	l, written := g.limit, g.meter.recent().written(g.own)
	if l.used+written-l.written+bytes > l.ceiling { // some of that may have been deleted again
		g.measured(l.measure(), written)
	}
	return l.used+bytes <= l.ceiling
}

// unnamedBytes is the size of the sandbox's own files that exist only as long as they are open.
func (l *limit) unnamedBytes() (bytes int64) {
	proc, seen := l.Proc, map[[2]uint64]bool{}
	// A volume's files cannot be told from the others on their disk, so with Docker all of those count.
	var volumes unix.Stat_t
	hasVolumes := l.Docker != nil && unix.Fstat(int(l.Docker.Fd()), &volumes) == nil
	for _, pid := range processes(proc) {
		for _, fd := range list(proc, pid+"/fd") {
			var status unix.Stat_t
			name := pid + "/fd/" + fd
			if unix.Fstatat(int(proc.Fd()), name, &status, 0) != nil || status.Nlink > 0 || status.Blocks == 0 || seen[[2]uint64{status.Dev, status.Ino}] {
				continue
			}
			seen[[2]uint64{status.Dev, status.Ino}] = true
			if file, err := unix.Openat(int(proc.Fd()), name, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
				if onOverlay(file) || hasVolumes && status.Dev == volumes.Dev {
					bytes += diskusage.Bytes(&status)
				}
				unix.Close(file)
			}
		}
	}
	return bytes
}
