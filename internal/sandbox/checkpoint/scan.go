package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/fault"
)

// A scanner reads a folder into objects. It reads only the files that differ from the last
// state's, and reaches each through its open parent, never by a path.
type scanner struct {
	objects *objects
	top     string
	secrets *secrets
	limits  limits
	// trusted is when the last state was read. A file that had changed just before may have
	// changed again without a new stamp.
	trusted time.Time
	room    int64 // how many bytes may be stored
	// growth is how many more bytes the checkpoint may cover than the last state.
	growth atomic.Int64
	// admitted, on the second pass, has the files that are to be read after all.
	admitted map[string]bool

	workers       chan struct{}
	entries, size atomic.Int64
	didRead       atomic.Bool

	mu   sync.Mutex
	gaps []gap
}

// A gap is a path that should be covered and is not.
type gap struct {
	path string
	kind kind
	size int64 // of a file that was put off
}

var buffers = sync.Pool{New: func() any { return new([pieceSize]byte) }}

// scan returns the entry of the top folder. The first pass puts off the files that might not
// leave room for smaller ones, and a second one, if need be, reads those that fit.
func (s *scanner) scan(ctx context.Context, last state) (entry, error) {
	s.workers = make(chan struct{}, 4*runtime.GOMAXPROCS(0))
	s.growth.Store(s.limits.checkpoint() - last.Size)
	top, err := s.pass(ctx, last.top())
	if err != nil {
		return top, err
	}
	slices.SortFunc(s.gaps, func(a, b gap) int { return cmp.Or(cmp.Compare(a.size, b.size), cmp.Compare(a.path, b.path)) })
	room := min(s.limits.checkpoint()-s.size.Load(), s.room-s.objects.draft.written())
	s.admitted = map[string]bool{}
	for _, g := range s.gaps {
		if g.size > 0 && g.size <= min(room, s.limits.file()) {
			s.admitted[g.path], room = true, room-g.size
		}
	}
	if len(s.admitted) == 0 {
		return top, nil
	}
	return s.pass(ctx, top)
}

func (s *scanner) pass(ctx context.Context, old entry) (entry, error) {
	s.gaps = nil
	s.entries.Store(0)
	s.size.Store(0)
	fd, err := openTop(s.top)
	if err != nil {
		return entry{}, err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return entry{}, err
	}
	top := entry{kind: folder, mode: uint16(stat.Mode & 0o7777)}
	if err := s.readFolder(ctx, fd, s.top, 0, old, &top); err != nil {
		return entry{}, err
	}
	if top.kind != folder {
		return entry{}, fault.Hint(fmt.Errorf("it cannot be listed, or has more than %d entries", maxEntries), "mount it read-only, with :ro, or give the sandbox a smaller folder")
	}
	return top, nil
}

const openFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// noEntry is never written to.
var noEntry entry

// readFolder completes e, the entry of the open folder fd.
func (s *scanner) readFolder(ctx context.Context, fd int, path string, depth int, old entry, e *entry) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	names, err := listNames(fd, maxEntries-s.entries.Load())
	if errors.Is(err, errTooMany) || depth > maxDepth {
		s.leaveOut(e, path, tooLarge, 0)
		return nil
	} else if err != nil {
		s.fail(e, path, err)
		return nil
	}
	s.entries.Add(int64(len(names)))
	slices.Sort(names)
	names = slices.Compact(names)
	before, damage := s.objects.children(old) // without which every file is read
	m := make(manifest, len(names))
	var below errgroup.Group
	rest := before
	for i, name := range names {
		for len(rest) > 0 && rest[0].name < name {
			rest = rest[1:]
		}
		was := &noEntry
		if len(rest) > 0 && rest[0].name == name {
			was = &rest[0]
		}
		m[i].name = name
		path := path + "/" + name
		if err = s.readEntry(ctx, fd, path, was, &m[i]); err != nil {
			break
		}
		if m[i].kind != folder {
			continue
		}
		old, e := was, &m[i]
		select {
		case s.workers <- struct{}{}:
			below.Go(func() error {
				defer func() { <-s.workers }()
				return s.enter(ctx, fd, path, depth+1, *old, e)
			})
		default:
			err = s.enter(ctx, fd, path, depth+1, *old, e)
		}
		if err != nil {
			break
		}
	}
	if failure := below.Wait(); err != nil || failure != nil {
		return cmp.Or(err, failure)
	}
	m = slices.DeleteFunc(m, func(e entry) bool { return e.kind == absent })
	var size int64
	for i := range m {
		if m[i].hasContent() {
			size += m[i].size
		}
	}
	s.size.Add(size)
	if damage == nil && len(m) > 0 && slices.Equal(m, before) {
		e.sum = old.sum
		return nil
	}
	e.sum, err = s.objects.putManifest(m)
	return err
}

func (s *scanner) enter(ctx context.Context, parent int, path string, depth int, old entry, e *entry) error {
	fd, err := openAt(parent, e.name, openFlags|unix.O_DIRECTORY)
	if err != nil {
		s.fail(e, path, err)
		return nil
	}
	defer unix.Close(fd)
	return s.readFolder(ctx, fd, path, depth, old, e)
}

// readEntry completes e, which has its name, except for what is inside a folder.
func (s *scanner) readEntry(ctx context.Context, dir int, path string, old, e *entry) error {
	var stat unix.Stat_t
	if err := statAt(dir, e.name, &stat); err != nil {
		if s.secrets.skip(path, false) || s.secrets.skip(path, true) {
			e.kind = skipped
		} else {
			s.fail(e, path, err)
		}
		return nil
	}
	// A folder that cannot be listed is hidden, which must not be a way to keep it from being restored.
	if (old.kind == folder || old.kind == unreadable) && stat.Mode&unix.S_IFMT == unix.S_IFDIR && stat.Mode&0o500 != 0o500 && !canList(dir, e.name) {
		s.leaveOut(e, path, unreadable, 0)
		return nil
	}
	if s.secrets.hides(dir, e.name, path, &stat) {
		e.kind = skipped
		return nil
	}
	if e.describe(&stat); !e.hasContent() {
		return nil
	}
	unchanged := e.kind == old.kind && e.stamp == old.stamp && e.size == old.size && e.mode == old.mode
	if unchanged && e.stamp.settledBy(s.trusted) {
		*e = *old
		return nil
	}
	if !unchanged && !s.admits(path, e.size, old) {
		s.leaveOut(e, path, tooLarge, e.size)
		return nil
	}
	s.didRead.Store(true)
	err := s.objects.putEntry(ctx, dir, e)
	if failure, isSource := errors.AsType[sourceError](err); isSource {
		s.fail(e, path, failure.error)
		return nil
	}
	return err
}

// admits reports whether to read, on this pass, a file that has changed.
func (s *scanner) admits(path string, size int64, old *entry) bool {
	if s.admitted != nil {
		return size == 0 || s.admitted[path] || old.hasContent() && size <= old.size+pieceSize && s.objects.draft.written()+size <= s.room
	}
	room, growth := s.room, size
	if size > min(pieceSize, room/64) {
		room /= 8
	}
	if old.hasContent() {
		growth -= old.size
	}
	if size > s.limits.file() || size > 0 && s.objects.draft.written()+size > room {
		return false
	}
	return growth <= 0 || s.growth.Add(-growth) >= 0
}

func (s *scanner) fail(e *entry, path string, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		e.kind = absent
		return
	}
	s.leaveOut(e, path, unreadable, 0)
}

func (s *scanner) leaveOut(e *entry, path string, why kind, size int64) {
	e.kind, e.sum, e.pieces = why, hash{}, hash{}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gaps = append(s.gaps, gap{path, why, size})
}

// describe sets all of e that a stat tells.
func (e *entry) describe(stat *unix.Stat_t) {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		e.kind, e.mode = folder, uint16(stat.Mode&0o7777)
		return
	case unix.S_IFREG:
		e.kind, e.mode = file, uint16(stat.Mode&0o777) // a set-ID bit must not come back on a file of another owner
	case unix.S_IFLNK:
		e.kind = link
	default:
		e.kind = special
		return
	}
	e.size, e.stamp = stat.Size, stamp{stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino}
}

// settledBy reports whether any change after t would have given the file another stamp. The
// kernel's clock for files moves in ticks, and on some file systems in steps of two seconds.
func (s stamp) settledBy(t time.Time) bool {
	margin := 20 * time.Millisecond
	if s.ctime%int64(10*time.Millisecond) == 0 {
		margin += 2 * time.Second
	}
	return !t.IsZero() && s.ctime < t.UnixNano()-int64(margin)
}

// A sourceError is a failure to read the user's file, as opposed to one to store it.
type sourceError struct{ error }

// putEntry stores the file or link in dir that e describes, and completes e.
func (o *objects) putEntry(ctx context.Context, dir int, e *entry) (err error) {
	buffer := buffers.Get().(*[pieceSize]byte)
	defer buffers.Put(buffer)
	if e.kind == link {
		n, err := unix.Readlinkat(dir, e.name, buffer[:])
		if err != nil {
			return sourceError{err}
		}
		e.sum, err = o.put(buffer[:n])
		return err
	}
	fd, err := openAt(dir, e.name, openFlags)
	if err != nil {
		return sourceError{err}
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return sourceError{errors.New("it is no longer a file")}
	}
	// If the file changes from here on, so does its stamp, and the next scan reads it again.
	content, whole, list := io.LimitReader(descriptor(fd), e.size), sha256.New(), []byte(nil)
	large := e.size > pieceSize
	for e.size = 0; ctx.Err() == nil; {
		n, err := io.ReadFull(content, buffer[:])
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return sourceError{err}
		}
		if n > 0 || e.size == 0 {
			if e.sum, err = o.put(buffer[:n]); err != nil {
				return err
			}
		}
		if e.size += int64(n); large && n > 0 {
			whole.Write(buffer[:n])
			list = append(list, e.sum[:]...)
		}
		if n == pieceSize {
			continue
		}
		if e.size > pieceSize {
			e.sum = hash(whole.Sum(nil))
			e.pieces, err = o.put(list)
			return err
		}
		return nil
	}
	return context.Cause(ctx)
}
