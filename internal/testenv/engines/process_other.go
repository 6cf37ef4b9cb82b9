//go:build !linux

package engines

import "syscall"

func endsWithParent() *syscall.SysProcAttr { return new(syscall.SysProcAttr) }
