package idle

import "golang.org/x/sys/unix"

// olderTimeouts has the system calls that newer architectures lack.
var olderTimeouts = map[uint64]timeout{
	unix.SYS_POLL:       {2, milliseconds},
	unix.SYS_SELECT:     {4, timeval},
	unix.SYS_EPOLL_WAIT: {3, milliseconds},
}
