package treewatch

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A rig is a watched folder, and what has been reported of it.
type rig struct {
	*Watcher
	t   *testing.T
	top string

	mu       sync.Mutex
	reported Changes
	arrived  chan struct{}
}

// eachWay runs a test with the kernel's events, by polling, and with a kernel whose watches run out.
func eachWay(t *testing.T, test func(*rig)) {
	for name, watches := range map[string]int{"kernel": 1 << 30, "polling": 0, "running out": 1} {
		t.Run(name, func(t *testing.T) {
			addWatch = func(fd int, path string, mask uint32) (int, error) {
				if watches--; watches < 0 {
					return 0, unix.ENOSPC
				}
				return unix.InotifyAddWatch(fd, path, mask)
			}
			r := &rig{t: t, top: t.TempDir(), arrived: make(chan struct{}, 1)}
			r.Watcher = New(func(c Changes) {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.reported = Changes{append(r.reported.Paths, c.Paths...), r.reported.Unknown || c.Unknown}
				select {
				case r.arrived <- struct{}{}:
				default:
				}
			})
			defer r.Close()
			r.Add(r.top, func(path string, _ bool) bool { return filepath.Base(path) != "skipped" })
			test(r)
		})
	}
}

func (r *rig) must(err error) {
	if r.t.Helper(); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) write(name, content string) {
	r.must(os.MkdirAll(filepath.Dir(r.top+"/"+name), 0o755))
	r.must(os.WriteFile(r.top+"/"+name, []byte(content), 0o644))
}

func (r *rig) take() (c Changes) {
	r.Flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	c, r.reported = r.reported, Changes{}
	return c
}

func (r *rig) expect(name string) {
	if r.t.Helper(); func(c Changes) bool { return !c.Unknown && !slices.Contains(c.Paths, r.top+"/"+name) }(r.take()) {
		r.t.Fatalf("%s was not reported", name)
	}
}

func TestEveryWriteIsReportedUnderItsPresentName(t *testing.T) {
	eachWay(t, func(r *rig) {
		random, tops := rand.New(rand.NewPCG(1, 2)), []string{"a", "b", "c"}
		for i := range 200 {
			n := random.IntN(len(tops))
			if _, err := os.Stat(r.top + "/" + tops[n]); err == nil && random.IntN(3) == 0 {
				moved := fmt.Sprint("moved", i)
				r.must(os.Rename(r.top+"/"+tops[n], r.top+"/"+moved))
				tops[n] = moved
			}
			name := fmt.Sprintf("%s/%sfile", tops[n], strings.Repeat("sub/", random.IntN(4)))
			r.write(name, strings.Repeat("x", i+1))
			r.expect(name)
			if random.IntN(10) == 0 {
				r.must(os.RemoveAll(r.top + "/" + tops[n]))
				r.expect(name)
			}
		}
	})
}

func TestAChangeIsReportedUnasked(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.write("file", "")
		select {
		case <-r.arrived:
		case <-time.After(time.Minute):
			r.t.Fatal("nothing was reported")
		}
	})
}

func TestLinksAndSkippedFoldersAreNotEntered(t *testing.T) {
	eachWay(t, func(r *rig) {
		outside := r.t.TempDir()
		r.must(os.Symlink(outside, r.top+"/link"))
		r.write("skipped/file", "")
		r.take()
		r.write("link/file", "x")
		r.write("skipped/file", "x")
		if c := r.take(); len(c.Paths) > 0 || c.Unknown {
			r.t.Fatalf("reported %+v", c)
		}
	})
}

func TestAFolderThatCannotBeListedHidesNothing(t *testing.T) {
	eachWay(t, func(r *rig) {
		r.must(os.Mkdir(r.top+"/dark", 0o600))
		r.take()
		r.must(os.Chmod(r.top+"/dark", 0o300))
		r.write("dark/file", "")
		r.expect("dark/file")
	})
}

func TestAFullQueueIsReported(t *testing.T) {
	var limit int
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	if _, _ = fmt.Sscan(string(text), &limit); limit == 0 || limit > 1<<16 {
		t.Skip("the queue is too long to fill")
	}
	eachWay(t, func(r *rig) {
		r.write("a", "")
		r.write("b", "")
		r.Watcher.mu.Lock()
		for i := range limit + 1 {
			r.must(os.Chmod(r.top+[]string{"/a", "/b"}[i%2], 0o600))
		}
		r.write("late/file", "")
		r.Watcher.mu.Unlock()
		r.expect("late/file")
		r.write("late/next", "")
		r.expect("late/next")
	})
}
