//go:build !linux

package snapshot

import (
	"context"
	"errors"
	"os"
)

func clone(_, _ *os.File) error       { return errors.ErrUnsupported }
func inMemory(*os.File) bool          { return false }
func mayBeOpenForWriting(int) bool    { return true }
func mknod(int, string, *entry) error { return nil } // a socket or a pipe holds no data

func takeInHelper(_ context.Context, _ job, denied error) (Snapshot, error) {
	return Snapshot{}, denied
}
