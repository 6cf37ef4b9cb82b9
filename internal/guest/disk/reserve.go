//go:build linux

package disk

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/diskusage"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// A volume is low with less than a tenth free, or less than these.
	maxLowBytes, maxLowFiles = 2 << 30, 1 << 20
	// So little is never a reason to stop a sandbox, unless it started with hardly more.
	littleBytes, littleFiles = 1 << 20, 100
)

// A reserve is the last of a volume's bytes, or of its inodes. While the volume
// is low, the sandbox may take a quarter of it: enough to boot and to clear up.
//
// The sandbox has taken what both went from the volume and was written by it, so
// that it is not stopped for what others write.
type reserve struct {
	ofFiles   bool
	free, low int64
	little    int64

	base      int64            // what was free before the sandbox took any, at most low
	before    activity         // the sandbox's by then
	sizes     map[uint64]int64 // by inode, of older files when they were first seen changed
	searching bool
}

// allowance is how much the sandbox may have taken when this much is left.
func (r *reserve) allowance(left int64) int64 { return max(left/3, r.little) }

// checkReserve stops the sandbox if it has taken too much. It returns how long the next check can wait.
func (g *Guard) checkReserve(v *volume, r *reserve) time.Duration {
	if r.low == 0 {
		return maxPause
	}
	if r.little == 0 { // the first look
		if r.little = littleBytes; r.ofFiles {
			r.little = littleFiles
		}
		r.little = max(min(r.little, r.free/2), r.little/16)
	}
	if r.free >= r.base && !r.searching {
		r.base, r.before, r.sizes = min(r.free, r.low), g.meter.occasional(), nil
	} else if allowed := r.allowance(r.free); r.base-r.free > allowed {
		now, written := g.meter.recent(), int64(0)
		if !r.ofFiles {
			written = now.written(v) - r.before.written(v)
		}
		if written > allowed {
			g.stop(r.exhausted(v))
		} else if !r.searching {
			g.search(v, r, written, now.ranSince(r.before))
		}
	}
	if r.ofFiles {
		return timeFor(r.free-r.base*3/4, filesPerSecond)
	}
	return timeFor(r.free-r.base*3/4, bytesPerSecond)
}

// search looks in the sandbox's folders for what the kernel's counts do not show:
// inodes, and the writes of processes that ended with no parent to inherit their counts.
func (g *Guard) search(v *volume, r *reserve, written int64, ran bool) {
	free, allowed := r.free, r.allowance(r.free)
	folders := v.folders
	if !ran { // so a shared folder's new files are the host's, unless the guest unpacked them
		if folders = nil; v == g.own {
			folders = v.folders[:1]
		}
	}
	if r.sizes == nil {
		r.sizes = map[uint64]int64{}
	}
	r.searching = true
	go func() {
		found := r.growth(folders, allowed)
		g.mu.Lock()
		defer g.mu.Unlock()
		if r.searching = false; found > allowed {
			g.stop(r.exhausted(v))
		}
		r.base = min(r.base, free+max(found, written, 0)) // the rest was someone else's
		g.lookSoon()
	}()
}

// growth returns by how much folders have grown since r.before, or stops once that is over enough.
func (r *reserve) growth(folders []*os.File, enough int64) (total int64) {
	since := r.before.at.Add(-10 * time.Millisecond).UnixNano() // files are dated by a coarser clock
	for _, folder := range folders {
		diskusage.Walk(folder, func(dir int, name string, file *unix.Stat_t) bool {
			if file.Ctim.Nano() < since {
				return true
			}
			var birth unix.Statx_t
			_ = unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &birth)
			dated := birth.Mask&unix.STATX_BTIME != 0
			isNew := dated && birth.Btime.Sec*1e9+int64(birth.Btime.Nsec) >= since
			switch first, seen := r.sizes[file.Ino]; {
			case r.ofFiles:
				if isNew || !dated {
					total++
				}
			case isNew || seen:
				total += diskusage.Bytes(file) - first
			default:
				r.sizes[file.Ino] = diskusage.Bytes(file)
			}
			return total <= enough
		})
	}
	return total
}

// reserveAllows reports whether the sandbox may take this many more bytes of v.
func (g *Guard) reserveAllows(v *volume, bytes int64) bool {
	r := &v.bytes
	left := r.free - bytes
	if r.low == 0 || r.base-left <= r.allowance(left) {
		return true
	}
	return g.meter.recent().written(v)-r.before.written(v)+bytes <= r.allowance(left)
}

func (r *reserve) exhausted(v *volume) error {
	if r.ofFiles {
		return fmt.Errorf("%w that holds %s: there is room for %d more files", wire.ErrDiskFull, v.name, r.free)
	}
	return fmt.Errorf("%w that holds %s: %d MiB are left", wire.ErrDiskFull, v.name, r.free>>20)
}
