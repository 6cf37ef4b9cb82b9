//go:build !linux

package idrange

import (
	"context"
	"errors"
	"os"
)

func noNewPrivileges() bool { return false }

// Run fails, since only Linux has user namespaces.
func (Helper) Run(context.Context, string, any, any, ...*os.File) error { return errors.ErrUnsupported }
