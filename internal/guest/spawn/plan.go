//go:build linux

package spawn

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Plan is the list of system calls that a child makes between fork and exec.
// No Go code but a loop over that list can run there, so all else is prepared
// beforehand.
type Plan struct {
	// Cgroup, if not nil, is the v2 cgroup that the child is born in.
	Cgroup *os.File
	// Thread, if not nil, forks the child in the place of the spawner's first.
	Thread *Thread
	// Err, if not nil, is why the child must not start.
	Err error
	// AfterEntering, if not nil, adds steps that come after the child has entered its working folder.
	AfterEntering func()

	steps  []step
	pinned []any // keeps alive the memory that the steps point to
}

type step struct {
	what     string // names the step in an error; if empty, a failure is ignored
	trap     uintptr
	args     [5]uintptr
	onResult bool // the first argument is the result of the step before
}

// Call adds a system call. what names it in the error if it fails.
func (p *Plan) Call(what string, trap uintptr, args ...uintptr) {
	s := step{what: what, trap: trap}
	copy(s.args[:], args)
	p.steps = append(p.steps, s)
}

// Try adds a system call whose failure is ignored.
func (p *Plan) Try(trap uintptr, args ...uintptr) { p.Call("", trap, args...) }

// Pointer returns the address of a copy of v, as an argument for Call.
func Pointer[T any](p *Plan, v T) uintptr { return Slice(p, []T{v}) }

// Slice returns the address of the first of values, as an argument for Call.
func Slice[T any](p *Plan, values []T) uintptr {
	p.pinned = append(p.pinned, values)
	return uintptr(unsafe.Pointer(unsafe.SliceData(values)))
}

// String returns the address of s as a C string, as an argument for Call.
func (p *Plan) String(s string) uintptr { return Slice(p, append([]byte(s), 0)) }

func (p *Plan) strings(list []string) uintptr {
	pointers := make([]uintptr, len(list)+1)
	for i, s := range list {
		pointers[i] = p.String(s)
	}
	return Slice(p, pointers)
}

// WriteFile adds steps that write to an existing file. If what is empty, a failure is ignored.
func (p *Plan) WriteFile(what, name, content string) {
	cwd := unix.AT_FDCWD
	p.Call(what, unix.SYS_OPENAT, uintptr(cwd), p.String(name), unix.O_WRONLY|unix.O_CLOEXEC)
	p.Call(what, unix.SYS_WRITE, 0, p.String(content), uintptr(len(content)))
	p.steps[len(p.steps)-1].onResult = true
}

// Limit adds a step that sets a resource limit.
func (p *Plan) Limit(resource int, soft, hard uint64) {
	p.Call("set a resource limit", unix.SYS_PRLIMIT64, 0, uintptr(resource), Pointer(p, unix.Rlimit{Cur: soft, Max: hard}))
}

// Signal adds a step that makes a signal ignored, or restores its default action.
func (p *Plan) Signal(signal unix.Signal, ignore bool) {
	var action [4]uintptr // a struct sigaction, whose first word is the handler
	if ignore {
		action[0] = 1
	}
	p.Try(unix.SYS_RT_SIGACTION, uintptr(signal), Pointer(p, action), 0, sigsetSize)
}

// Bound adds steps that drop every capability but keep from the bounding set, so that none can
// be regained.
func (p *Plan) Bound(keep ...int) {
	mask := CapabilityMask(keep)
	for capability := range 64 {
		switch {
		case mask&(1<<capability) != 0:
		case capability <= unix.CAP_AUDIT_READ:
			p.Call("drop a capability", unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, uintptr(capability))
		default: // a newer capability, which this kernel may not have
			p.Try(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, uintptr(capability))
		}
	}
}

// Capabilities adds a step that drops every capability but keep.
func (p *Plan) Capabilities(keep ...int) {
	mask := CapabilityMask(keep)
	low, high := uint32(mask), uint32(mask>>32)
	p.Call("drop capabilities", unix.SYS_CAPSET,
		Pointer(p, unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}),
		Pointer(p, [2]unix.CapUserData{{Effective: low, Permitted: low}, {Effective: high, Permitted: high}}))
}

// Filter adds a step that installs a seccomp filter.
func (p *Plan) Filter(program []unix.SockFilter) {
	p.Call("install a system call filter", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,
		Pointer(p, unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}))
}

// CapabilityMask returns the kernel's form of a set of capabilities.
func CapabilityMask(capabilities []int) (mask uint64) {
	for _, capability := range capabilities {
		mask |= 1 << capability
	}
	return mask
}
