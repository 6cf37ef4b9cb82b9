package live

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// WithPool calls use with a pool on the named provider.
type WithPool func(ctx context.Context, provider string, use func(*agentbox.Pool) error) error

// Recover does what [Folders.Close] would have, for the state in dir, if its process
// has died or could not hand everything over. It returns the notes that were waiting.
func Recover(ctx context.Context, dirs home.Dirs, dir string, withPool WithPool) (notes []string, err error) {
	s := &state{dirs: dirs, dir: dir}
	if s.lock, err = filelock.TryLock(s.path(lockFile)); errors.Is(err, filelock.ErrHeld) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.recover(ctx, withPool)
}

// RecoverTemporary is Recover for all the sandboxes that were not kept.
func RecoverTemporary(ctx context.Context, dirs home.Dirs, withPool WithPool) (notes []string, errs error) {
	for _, s := range claimAbandoned(ctx, dirs) {
		said, err := s.recover(ctx, withPool)
		notes, errs = append(notes, said...), errors.Join(errs, err)
	}
	return notes, errs
}

// claimAbandoned locks the temporary states whose process has died.
func claimAbandoned(ctx context.Context, dirs home.Dirs) (claimed []*state) {
	if entries, _ := os.ReadDir(temporaryDir(dirs)); len(entries) == 0 {
		return nil
	}
	all, err := filelock.Lock(ctx, temporaryLock(dirs))
	if err != nil {
		return nil // they wait for the next command
	}
	defer all.Close()
	entries, _ := os.ReadDir(temporaryDir(dirs))
	for _, entry := range entries {
		s := &state{dirs: dirs, dir: filepath.Join(temporaryDir(dirs), entry.Name()), temporary: true}
		if s.lock, err = filelock.TryLock(s.path(lockFile)); err == nil {
			claimed = append(claimed, s)
		}
	}
	return claimed
}

// recover closes the lock.
func (s *state) recover(ctx context.Context, withPool WithPool) (notes []string, err error) {
	defer s.lock.Close()
	switch unfinished, err := s.load(); {
	case err != nil:
		return nil, err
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

// Crashed reports whether the process that had the state in dir has died without finishing it.
func Crashed(dir string) bool {
	s := &state{dir: dir}
	unfinished, _ := s.load()
	return unfinished && !s.record.Stopped && !filelock.Held(s.path(lockFile))
}
