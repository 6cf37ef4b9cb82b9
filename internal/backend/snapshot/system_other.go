//go:build !linux

package snapshot

import (
	"errors"
	"os"
)

func clone(_, _ *os.File) error       { return errors.ErrUnsupported }
func inMemory(*os.File) bool          { return false }
func mayBeOpenForWriting(int) bool    { return true }
func mknod(int, string, *entry) error { return nil } // a socket or a pipe holds no data
