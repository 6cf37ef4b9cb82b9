package account

import (
	"sync"

	"golang.org/x/sys/unix"
)

// maxGiven bounds the memory that the workload can make a Given take.
const maxGiven = 1 << 20

// A Given notes the files that are given to the agent while changes are being recorded. Where
// root and the agent are one id, nothing else tells them from root's. A nil one notes nothing.
type Given struct {
	mu        sync.Mutex
	recorders int
	files     map[identity]bool
}

// An identity has the time of birth, since the number of an inode is used again.
type identity struct {
	inode uint64
	born  unix.StatxTimestamp
}

func identify(dir int, name string) identity {
	var s unix.Statx_t
	_ = unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &s) // no file has the inode 0
	return identity{s.Ino, s.Btime}
}

// Record notes files until stop is called.
func (g *Given) Record() (stop func()) {
	if g == nil {
		return func() {}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.recorders++; g.files == nil {
		g.files = map[identity]bool{}
	}
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.recorders--; g.recorders == 0 {
			g.files = nil
		}
	}
}

// Add notes an open file.
func (g *Given) Add(file int) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.files != nil && len(g.files) < maxGiven {
		g.files[identify(file, "")] = true
	}
}

// Has reports whether the file at a path was noted.
func (g *Given) Has(name string) bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.files) > 0 && g.files[identify(unix.AT_FDCWD, name)]
}
