//go:build linux

package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"syscall"

	"github.com/agentbox/agentbox/internal/wire"
)

// in runs do on a request's path, as its user.
func (as As) in(file wire.File, follow bool, do func(root *os.Root, name string) error) error {
	return explain(as(file.User, func() error {
		root, name, err := open(file, follow)
		if err != nil {
			return err
		}
		defer root.Close()
		return do(root, name)
	}))
}

func (as As) makeDir(file wire.File, owners Owners) error {
	return as.in(file, true, func(root *os.Root, name string) error {
		return claim(owners, file, name, func() error {
			if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
				return err
			}
			return root.Mkdir(name, 0o755)
		})
	})
}

func (as As) move(_ context.Context, move wire.Move) (struct{}, error) {
	return struct{}{}, as.in(move.From, false, func(root *os.Root, from string) error {
		same, to, err := open(move.To, false)
		if err != nil {
			return err
		}
		same.Close()
		if _, err := root.Lstat(from); err != nil {
			return err
		}
		if err := root.MkdirAll(path.Dir(to), 0o755); err != nil {
			return err
		}
		if err = root.Rename(from, to); errors.Is(err, syscall.EXDEV) {
			return fmt.Errorf("%w: it would have to be copied", errors.ErrUnsupported)
		}
		return err
	})
}
