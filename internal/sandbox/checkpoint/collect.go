package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const (
	collectEvery = 24 * time.Hour
	// Each pack slows every checkpoint a little, so the small ones are merged once there are
	// more than maxSmallPacks.
	maxSmallPacks = 64
	smallPack     = 16 << 20
)

// collectIfDue collects the whole store once a day, and otherwise those of the folders that
// have too many packs or have grown past their limit.
func (s *Store) collectIfDue(ctx context.Context, l limits, paths []string) error {
	stamp := s.path("collected")
	info, err := os.Stat(stamp)
	if err != nil || time.Since(info.ModTime()).Abs() > collectEvery {
		if err := os.WriteFile(stamp, nil, 0o600); err != nil || info == nil {
			return err
		}
		_, err := s.Collect(ctx, false)
		return err
	}
	for _, path := range paths {
		if size, small := packSizes(s.path("folders", folderKey(path))); size > l.size || small > maxSmallPacks {
			if _, err := s.collectFolder(ctx, l, folderKey(path), nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// packSizes returns the size of the packs in dir, and how many of them are small.
func packSizes(dir string) (size int64, small int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasSuffix(entry.Name(), packSuffix) {
			if size += info.Size(); info.Size() < smallPack {
				small++
			}
		}
	}
	return size, small
}

// Collect deletes the checkpoints that are over the limits of age, size and number, or with all
// those of every session that is not running. It returns how many bytes that has freed.
func (s *Store) Collect(ctx context.Context, all bool) (freed int64, errs error) {
	l, err := s.limits()
	if err != nil {
		return 0, err
	}
	if all {
		l.age = math.MinInt64
	}
	entries, err := os.ReadDir(s.path("folders"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	ended := map[string]*log{}
	for _, entry := range entries {
		n, err := s.collectFolder(ctx, l, entry.Name(), ended)
		if freed, errs = freed+n, errors.Join(errs, err); ctx.Err() != nil {
			break
		}
	}
	s.removeEmptyLogs()
	return freed, errs
}

// removeEmptyLogs removes those that a crash left without a checkpoint.
func (s *Store) removeEmptyLogs() {
	for _, dir := range []string{openLogs, endedLogs} {
		paths, _ := s.logPaths(dir)
		for _, path := range paths {
			if !isEmptyLog(path) {
				continue
			}
			if lock, err := filelock.TryLock(path); err == nil { // a writer that has yet to lock it makes it again
				if isEmptyLog(path) {
					os.Remove(path)
				}
				lock.Close()
			}
		}
	}
}

func isEmptyLog(path string) bool {
	_, err := readLog(path)
	return errors.Is(err, errNoLog)
}

func (s *Store) collectFolder(ctx context.Context, l limits, key string, ended map[string]*log) (freed int64, err error) {
	defer func() {
		if err != nil {
			err = s.withHint(fmt.Errorf("collect %s: %w", s.path("folders", key), err))
		}
	}()
	f, err := s.lockFolder(ctx, key)
	if err != nil {
		return 0, err
	}
	defer f.close()
	if j, err := s.loadJournal(); err != nil || j != nil && slices.ContainsFunc(j.paths(), func(path string) bool { return folderKey(path) == key }) {
		return 0, err // taking back an undo that was cut short needs its checkpoint
	}
	before, _ := packSizes(f.dir)
	all, err := s.logs(ended)
	if err != nil {
		return 0, err
	}
	if err := f.openPacks(f.names); err != nil {
		return 0, err
	}
	live, dropped, kept := f.choose(l, key, all)
	for _, old := range dropped {
		if err := os.Remove(old.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	if len(dropped) > 0 { // a log must not outlast its objects
		for _, dir := range []string{openLogs, endedLogs} {
			if err := atomicfile.SyncDir(s.path(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return 0, err
			}
		}
	}
	if kept == 0 {
		return before, f.removeAll()
	}
	err = f.repack(ctx, live, before > l.size)
	after, _ := packSizes(f.dir)
	return before - after, err
}

// removeAll removes the lock last, since whoever then makes a new one may write at once.
func (f *folderStore) removeAll() error {
	entries, err := os.ReadDir(f.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if path := filepath.Join(f.dir, entry.Name()); path != f.lock.Name() {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	os.Remove(f.lock.Name())
	os.Remove(f.dir)
	return nil
}

// choose goes through the folder's sessions from the newest, and keeps those that fit. Neither
// size nor number drops one that is running, or the last one that changed a folder.
func (f *folderStore) choose(l limits, key string, all []*log) (live map[hash]bool, dropped []*log, kept int) {
	live = map[hash]bool{}
	var size int64
	done, changedLater := map[hash]bool{}, map[string]bool{}
	var idle, busy int
	slices.SortStableFunc(all, func(a, b *log) int { return a.last().Time.Compare(b.last().Time) })
	for _, session := range slices.Backward(all) {
		isIdle := session.last().Kind == atEnd && session.last().Changes == 0 && len(session.points) == 2
		isLast := false
		for _, path := range session.paths() {
			if !isIdle && !changedLater[path] {
				isLast, changedLater[path] = true, session.last().Changes > 0
			}
		}
		i := slices.IndexFunc(session.paths(), func(path string) bool { return folderKey(path) == key })
		if i < 0 {
			continue
		}
		count, limit := &busy, maxSessions
		if isIdle {
			count, limit = &idle, maxIdle
		}
		*count++
		// Stopping short of the limit leaves room for the next sessions.
		over := *count > limit || size > l.size-2*l.session()
		if !session.running() && (time.Since(session.last().Time) > l.age || over && !isLast) {
			dropped = append(dropped, session)
			continue
		}
		kept++
		for _, p := range session.points {
			_ = f.visit(p.States[i], done, func(h hash) bool { // what is damaged is lost already
				if !live[h] {
					live[h], size = true, size+f.sizeOf(h)
				}
				return true
			})
		}
	}
	return live, dropped, kept
}

func (o *objects) sizeOf(h hash) int64 {
	for _, p := range o.packs {
		if at, found := p.find(h); found {
			return at.length + rowSize
		}
	}
	return 0
}

// repack deletes the packs that hold nothing live, and copies what is live out of those that
// are wasteful or too many. Latest may lose objects by that, which its Packs then tells.
func (f *folderStore) repack(ctx context.Context, live map[hash]bool, overLimit bool) error {
	os.Remove(filepath.Join(f.dir, draftName))
	for _, name := range f.names {
		if !f.isOpen(name) { // it is damaged
			os.Remove(filepath.Join(f.dir, name))
		}
	}
	_, small := packSizes(f.dir)
	var old []*pack
	for _, p := range f.packs {
		var used int64
		for i := range p.count() {
			if h, at := p.row(i); live[h] {
				used += at.length + rowSize
			}
		}
		waste := p.size - int64(footerSize) - used
		switch {
		case used == 0: // at once, to make room for the copies
			if err := os.Remove(p.file.Name()); err != nil {
				return err
			}
		case waste > p.size/4, overLimit && waste > p.size/32, small > maxSmallPacks/2 && p.size < smallPack:
			old = append(old, p)
		}
	}
	for _, p := range old {
		for i := range p.count() {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			h, _ := p.row(i)
			if !live[h] {
				continue
			}
			data, err := f.get(h)
			if err != nil {
				return err
			}
			if err := f.draft.add(h, data); err != nil {
				return err
			}
		}
	}
	if f.draft.file == nil {
		return nil
	}
	merged, err := f.draft.finish()
	if err != nil {
		return err
	}
	for _, p := range old {
		if p.file.Name() != merged {
			if err := os.Remove(p.file.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}
