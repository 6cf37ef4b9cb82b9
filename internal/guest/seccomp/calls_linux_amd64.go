package seccomp

import "golang.org/x/sys/unix"

const arch = unix.AUDIT_ARCH_X86_64

// The system calls that newer architectures lack.
var (
	oldChmod  = []uint32{unix.SYS_CHMOD}
	oldChown  = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN}
	oldOpen   = []uint32{unix.SYS_OPEN}
	oldCreate = []uint32{unix.SYS_CREAT, unix.SYS_MKNOD}
)
