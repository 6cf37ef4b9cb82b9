//go:build !linux

package archive

import (
	"errors"
	"io/fs"
	"os"
)

func createLinkable(*os.File, fs.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }

func link(_, _ *os.File, _ string) error { return errors.ErrUnsupported }
