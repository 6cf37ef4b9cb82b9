//go:build linux

// Package disk keeps a sandbox from filling a disk, or from growing past its limit.
//
// The kernel gives an unprivileged user no quota, so a Guard looks at the free
// space: rarely while there is plenty, and more often as it runs out. It is in
// the guest because that goes on running while the sandbox's owner is suspended.
package disk

import (
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The pause between looks is what the fastest writer needs to use up the room that is left.
	bytesPerSecond, filesPerSecond = 4 << 30, 500_000
	minPause, maxPause             = 5 * time.Millisecond, time.Second
	// After a second in which nothing was written the pauses are this much longer, to cost an idle machine less.
	calmFactor = 4
)

// Config says what to guard, besides the writable mounts that the guest has.
type Config struct {
	// Proc is a procfs of the guest's own PID namespace.
	Proc *os.File
	// Own is the folder that takes all other writes. It is nil if that is a tmpfs of the sandbox's own.
	Own *os.File
	// Docker, unless it is nil, is the mount of a folder in Own to which containers write without an overlay.
	Docker *os.File
	// Limit bounds the bytes in Own, unless it is 0.
	Limit int64
	// Resident is how many processes the sandbox has when no command has left one.
	Resident int
}

// A Guard watches the disks that a sandbox writes to, for the guest's life.
type Guard struct {
	exceeded chan error
	wake     chan struct{}

	mu      sync.Mutex
	meter   meter
	volumes []*volume
	own     *volume // nil without Config.Own
	limit   *limit  // nil without Config.Limit
	ballast ballast
	done    bool

	resident int
	calls    int       // of the host's, that are being served
	called   time.Time // when one last began or ended
	stirred  time.Time // when that happened, or free space fell
	asleep   bool      // nothing can write until the next call
}

// Watch starts a guard. Call it inside the sandbox's root, before any command runs.
func Watch(config Config) *Guard {
	g := &Guard{exceeded: make(chan error, 1), wake: make(chan struct{}, 1), meter: meter{proc: config.Proc}, resident: config.Resident}
	g.called, g.stirred = time.Now(), time.Now()
	if config.Own != nil {
		g.own, g.ballast.dir = g.add(config.Own, "its files"), config.Own
	}
	for _, mount := range writableMounts(config.Proc) {
		g.add(mount, mount.Name())
	}
	if g.own != nil && config.Limit > 0 {
		g.limit = newLimit(config)
	}
	if pause := g.look(); len(g.volumes) > 0 {
		go g.run(pause)
	}
	return g
}

// Exceeded yields the reason, once, when the workload must be killed.
func (g *Guard) Exceeded() <-chan error { return g.exceeded }

// Release frees the space that the guard has held back. Call it once the workload is dead.
func (g *Guard) Release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ballast.release()
}

// Serving tells the guard of a call of the host's, which lasts until done is called.
// Without calls or processes nothing can write, and the guard does not look.
func (g *Guard) Serving() (done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.asleep {
		g.asleep = false
		now := g.meter.recent()
		for _, v := range g.volumes {
			v.excuse(now)
		}
	}
	if g.meter.calm {
		g.lookSoon()
	}
	g.calls++
	g.called, g.stirred = time.Now(), time.Now()
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.calls--
		g.called = time.Now()
	}
}

func (g *Guard) run(pause time.Duration) {
	for timer := time.NewTimer(pause); ; {
		select {
		case <-timer.C:
		case <-g.wake:
		}
		if pause = g.look(); pause > 0 {
			timer.Reset(pause)
		}
	}
}

// look checks every volume, and returns the pause until the next look, or 0 for none.
func (g *Guard) look() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.done || g.asleep {
		return 0
	}
	pause, unsettled := maxPause, false
	for _, v := range g.volumes {
		bytes, files := v.bytes.free, v.files.free
		if v.refresh() != nil {
			continue
		}
		if v.bytes.free < bytes || v.files.free < files {
			g.stirred = time.Now()
		}
		if v == g.own && g.ballast.take(v) {
			v.excuse(g.meter.occasional())
		}
		pause = min(pause, g.checkReserve(v, &v.bytes), g.checkReserve(v, &v.files))
		unsettled = unsettled || v.bytes.searching || v.files.searching
	}
	if g.limit != nil {
		pause = min(pause, g.checkLimit())
		unsettled = unsettled || g.limit.measuring || g.limit.changed > g.limit.ceiling-g.limit.used
	}
	now := g.meter.occasional()
	g.asleep = !unsettled && g.calls == 0 && now.at.Sub(g.called) > time.Second && now.processes <= g.resident && g.meter.unchanged
	if g.meter.calm = g.asleep || time.Since(g.stirred) > time.Second; g.meter.calm {
		return min(max(pause, minPause)*calmFactor, maxPause)
	}
	return max(pause, minPause)
}

// lookSoon cuts the current pause short.
func (g *Guard) lookSoon() {
	select {
	case g.wake <- struct{}{}:
	default:
	}
}

func (g *Guard) stop(reason error) {
	if !g.done {
		g.done = true
		g.exceeded <- reason
	}
}

// Allocate decides on a call of fallocate, which takes space faster than any
// look could follow. It returns [unix.ENOSPC] if that would get the sandbox stopped.
func (g *Guard) Allocate(file int, offset, length int64) error {
	var status unix.Stat_t
	if unix.Fstat(file, &status) != nil || offset < 0 || length <= 0 {
		return nil // the call itself will fail
	}
	// What the file has already may be inside the range.
	bytes := min(length, max(offset+length, status.Size)-status.Blocks*512)
	g.mu.Lock()
	defer g.mu.Unlock()
	v, own := g.volumeOf(status.Dev), onOverlay(file)
	if own {
		v = g.own
	}
	if v == nil || bytes <= 0 || v.refresh() != nil {
		return nil
	}
	if !g.reserveAllows(v, bytes) || own && g.limit != nil && !g.limitAllows(bytes) {
		return unix.ENOSPC
	}
	g.meter.allocated += bytes
	g.stirred = time.Now()
	g.lookSoon()
	return nil
}

// timeFor is how long it takes to use up room at this rate, up to the longest pause.
func timeFor(room, perSecond int64) time.Duration {
	return time.Duration(min(room, perSecond) * int64(time.Second) / perSecond)
}
