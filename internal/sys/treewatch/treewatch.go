// Package treewatch reports what changes below folders of this machine, whoever
// changes it. It follows no links. It listens to the kernel where that tells of
// every change, and otherwise compares the files' times.
package treewatch

import "sync"

// A Visit is called for each entry of a watched folder, also for those that appear later,
// and from several goroutines. For a folder, it says whether to watch that too.
type Visit func(path string, isDir bool) (enter bool)

// Changes are what has changed since the last report.
type Changes struct {
	// Paths were created, written, moved or deleted. All that is in a new folder is listed.
	Paths []string
	// Unknown says that changes were missed, so anything may have changed.
	Unknown bool
}

// A Watcher must be closed.
type Watcher struct {
	report  func(Changes)
	closed  chan struct{}
	running sync.WaitGroup

	mu     sync.Mutex // held while changes are collected and reported
	kernel *inotify
	polled []*polledTree
}

// A tree is the folder of one call of Add.
type tree struct {
	top   string
	visit Visit
}

// New returns a watcher that calls report with the changes, one call at a time.
// Neither report nor a Visit may call the watcher.
func New(report func(Changes)) *Watcher { return &Watcher{report: report, closed: make(chan struct{})} }

// Add watches the folder top. It visits what is there, at least once, before it returns.
func (w *Watcher) Add(top string, visit Visit) {
	if t := (&tree{top: top, visit: visit}); !w.listen(t) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.poll(t)
	}
}

// Flush returns once every change that was made before it has been reported.
func (w *Watcher) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readKernel()
	w.compare()
}

// Close stops watching. No call of Add may be under way.
func (w *Watcher) Close() {
	w.mu.Lock()
	close(w.closed)
	w.stopListening()
	w.polled = nil
	w.mu.Unlock()
	w.running.Wait()
}

func (w *Watcher) send(c Changes) {
	if len(c.Paths) > 0 || c.Unknown {
		w.report(c)
	}
}
