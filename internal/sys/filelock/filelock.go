// Package filelock takes advisory locks that hold between processes and between
// goroutines, and that the kernel drops when their holder dies.
//
// A lock is an open file, released by closing it. A missing file is created. The
// holder of an exclusive lock may remove the file: whoever waited on it starts
// again on the file that then has the name.
package filelock

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// ErrHeld is returned by TryLock when someone else has the lock.
var ErrHeld = errors.New("lock is held")

// Lock waits for the exclusive lock on path.
func Lock(ctx context.Context, path string) (*os.File, error) {
	return wait(ctx, path, unix.LOCK_EX)
}

// Shared waits for a shared lock on path.
func Shared(ctx context.Context, path string) (*os.File, error) {
	return wait(ctx, path, unix.LOCK_SH)
}

// TryLock takes the exclusive lock on path, or returns ErrHeld.
func TryLock(path string) (*os.File, error) {
	return take(path, unix.LOCK_EX|unix.LOCK_NB)
}

// LockOpen waits for the exclusive lock on a file or folder that is open already.
func LockOpen(f *os.File) error { return flock(f, unix.LOCK_EX) }

// Held reports whether someone has the exclusive lock on path. It creates nothing.
func Held(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return errors.Is(flock(f, unix.LOCK_SH|unix.LOCK_NB), ErrHeld)
}

func wait(ctx context.Context, path string, how int) (*os.File, error) {
	if f, err := take(path, how|unix.LOCK_NB); !errors.Is(err, ErrHeld) {
		return f, err
	}
	// flock cannot be cancelled, so if ctx ends first, the goroutine releases the lock as soon
	// as it gets it.
	type result struct {
		file *os.File
		err  error
	}
	taken := make(chan result)
	go func() {
		f, err := take(path, how)
		select {
		case taken <- result{f, err}:
		case <-ctx.Done():
			f.Close()
		}
	}()
	select {
	case r := <-taken:
		return r.file, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func take(path string, how int) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := flock(f, how); err != nil {
			f.Close()
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
		locked, _ := f.Stat()
		if named, err := os.Stat(path); err == nil && os.SameFile(locked, named) {
			return f, nil
		}
		f.Close()
	}
}

func flock(f *os.File, how int) error {
	for {
		switch err := unix.Flock(int(f.Fd()), how); {
		case errors.Is(err, unix.EWOULDBLOCK):
			return ErrHeld
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
}
