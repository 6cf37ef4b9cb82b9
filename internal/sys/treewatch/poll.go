package treewatch

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Polling pauses for shortestPause, or for restShare times as long as its last round took.
	shortestPause = 200 * time.Millisecond
	restShare     = 10
)

type polledTree struct {
	*tree
	seen map[string]stamp
}

// A stamp changes whenever a file does. A folder's does not change with its entries.
type stamp struct {
	inode   uint64
	mode    uint32
	size    int64
	changed unix.Timespec
}

// poll starts to poll a tree. The caller holds the lock.
func (w *Watcher) poll(t *tree) {
	if w.polled = append(w.polled, &polledTree{t, t.stamps(false)}); len(w.polled) == 1 {
		w.running.Go(w.keepPolling)
	}
}

func (w *Watcher) keepPolling() {
	for pause := shortestPause; ; {
		select {
		case <-w.closed:
			return
		case <-time.After(pause):
		}
		began := time.Now()
		w.Flush()
		pause = max(shortestPause, restShare*time.Since(began))
	}
}

func (w *Watcher) compare() {
	var c Changes
	for _, t := range w.polled {
		now := t.stamps(true)
		for path, is := range now {
			if was, known := t.seen[path]; !known || was != is {
				c.Paths = append(c.Paths, path)
			}
			delete(t.seen, path)
		}
		for gone := range t.seen {
			c.Paths = append(c.Paths, gone)
		}
		t.seen = now
	}
	w.send(c)
}

func (t *tree) stamps(unlock bool) map[string]stamp {
	stamps := map[string]stamp{}
	found := func(dir *os.File, entry fs.DirEntry) {
		var status unix.Stat_t
		if unix.Fstatat(int(dir.Fd()), entry.Name(), &status, unix.AT_SYMLINK_NOFOLLOW) != nil {
			return
		}
		s := stamp{inode: status.Ino, mode: uint32(status.Mode)} //nolint:unconvert // it is shorter on macOS
		if !entry.IsDir() {
			s.size, s.changed = status.Size, status.Ctim
		}
		stamps[dir.Name()+"/"+entry.Name()] = s
	}
	walk{tree: t, found: found, unlock: unlock}.from(t.top)
	return stamps
}
