package live

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// WithPool calls use with a pool on the named provider.
type WithPool func(ctx context.Context, provider string, use func(*agentbox.Pool) error) error

// Recover does what [Folders.Close] would have, for the state in dir, if its process
// has died or could not hand everything over. It returns the notes that were waiting.
func Recover(ctx context.Context, dirs home.Dirs, dir string, withPool WithPool) (notes []string, err error) {
	return (&state{dirs: dirs, dir: dir}).recover(ctx, withPool)
}

// RecoverTemporary is Recover for all the sandboxes that were not kept.
func RecoverTemporary(ctx context.Context, dirs home.Dirs, withPool WithPool) (notes []string, errs error) {
	entries, _ := os.ReadDir(temporaryDir(dirs))
	for _, entry := range entries {
		s := &state{dirs: dirs, dir: filepath.Join(temporaryDir(dirs), entry.Name()), temporary: true}
		said, err := s.recover(ctx, withPool)
		notes, errs = append(notes, said...), errors.Join(errs, err)
	}
	return notes, errs
}

func (s *state) recover(ctx context.Context, withPool WithPool) (notes []string, err error) {
	// One without a lock is being made.
	if _, err := os.Lstat(s.path(lockFile)); err != nil {
		return nil, nil
	}
	if s.lock, err = filelock.TryLock(s.path(lockFile)); errors.Is(err, filelock.ErrHeld) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer s.lock.Close()
	switch unfinished, err := s.load(); {
	case err != nil:
		return nil, err
	case !unfinished && s.temporary && !isOld(s.dir):
		return nil, nil // its process is about to take the lock
	case !unfinished:
		os.Remove(s.path(recordFile))
		err = s.finish(ctx, nil)
		return s.takeNotes(), err
	}
	err = withPool(ctx, s.record.Provider, func(pool *agentbox.Pool) error {
		if err := pool.Sweep(ctx); err != nil { // the sandbox may have outlived its owner
			return err
		}
		return s.finish(ctx, pool)
	})
	return s.takeNotes(), err
}

func isOld(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && time.Since(info.ModTime()) > time.Minute
}

// Crashed reports whether the process that had the state in dir has died without finishing it.
func Crashed(dir string) bool {
	s := &state{dir: dir}
	unfinished, _ := s.load()
	return unfinished && !s.record.Stopped && !filelock.Held(s.path(lockFile))
}
