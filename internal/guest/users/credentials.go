//go:build linux

package users

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// overflowID is how the kernel shows a group that the namespace has no id for.
const overflowID = 65534

// Credentials are what decides a thread's rights over files.
type Credentials struct {
	UID, GID     int
	Groups       []uint32 // sorted; nil stands for the guest's own
	Capabilities uint64
}

var ownGroups = sync.OnceValue(func() []uint32 {
	ids, _ := unix.Getgroups() // fails only if they change meanwhile
	groups := []uint32{}
	for _, id := range ids {
		groups = append(groups, uint32(id))
	}
	slices.Sort(groups)
	return groups
})

// As runs do on a thread that has the credentials.
func (c Credentials) As(do func() error) error {
	own := Credentials{Capabilities: ^uint64(0)}
	if groups := ownGroups(); c.Groups != nil {
		own.Groups = groups
	}
	run := func() error {
		runtime.LockOSThread()
		err := c.assume()
		if err == nil {
			err = do()
		}
		if !slices.Contains(own.Groups, overflowID) && own.assume() == nil {
			runtime.UnlockOSThread()
		}
		return err
	}
	if !slices.Contains(own.Groups, overflowID) {
		return run()
	}
	// A group of the host's cannot be taken again, so the thread has to end with a goroutine of its own.
	done := make(chan error, 1)
	go func() { done <- run() }()
	return <-done
}

// assume changes the calling thread alone. It sets the effective ids, since gVisor has no setfsuid.
func (c Credentials) assume() error {
	const same = ^uintptr(0)
	if err := setEffective(^uint64(0)); err != nil {
		return err
	}
	if c.Groups != nil {
		if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(c.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(c.Groups))), 0); errno != 0 {
			return fmt.Errorf("set the groups: %w", errno)
		}
	}
	if err := unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESGID, same, uintptr(c.GID), same); errno != 0 {
		return fmt.Errorf("act as the group %d: %w", c.GID, errno)
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, same, uintptr(c.UID), same); errno != 0 {
		return fmt.Errorf("act as the user %d: %w", c.UID, errno)
	}
	// A change of ids resets this to the host's default.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	return setEffective(c.Capabilities)
}

// setEffective turns on those of the thread's capabilities that are in mask, and the others off.
func setEffective(mask uint64) error {
	header, held := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &held[0]); err != nil {
		return err
	}
	held[0].Effective, held[1].Effective = held[0].Permitted&uint32(mask), held[1].Permitted&uint32(mask>>32)
	return unix.Capset(&header, &held[0])
}

// A status is the text of a thread's status file, with the ids of the guest's namespaces.
type status string

func readStatus(proc *os.File, pid int) (status, error) {
	fd, err := unix.Openat(int(proc.Fd()), strconv.Itoa(pid)+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	f := os.NewFile(uintptr(fd), "status")
	defer f.Close()
	text, err := io.ReadAll(f)
	return status(text), err
}

// numbers returns those of a line. The thread's name cannot forge one, since the kernel escapes it.
func (s status) numbers(line string, base int) (values []uint64) {
	_, rest, _ := strings.Cut(string(s), "\n"+line+":")
	rest, _, _ = strings.Cut(rest, "\n")
	for field := range strings.FieldsSeq(rest) {
		if value, err := strconv.ParseUint(field, base, 64); err == nil {
			values = append(values, value)
		}
	}
	return values
}

// credentialsOf returns those of a thread of the workload.
func credentialsOf(proc *os.File, pid int) (Credentials, error) {
	const fileSystem = 3 // after the real, effective and saved ids
	s, err := readStatus(proc, pid)
	if err != nil {
		return Credentials{}, err
	}
	uids, gids, capabilities := s.numbers("Uid", 10), s.numbers("Gid", 10), s.numbers("CapEff", 16)
	if len(uids) <= fileSystem || len(gids) <= fileSystem || len(capabilities) == 0 {
		return Credentials{}, errors.New("the status of a process has no ids")
	}
	c := Credentials{UID: int(uids[fileSystem]), GID: int(gids[fileSystem]), Groups: []uint32{}, Capabilities: capabilities[0]}
	for _, gid := range s.numbers("Groups", 10) {
		c.Groups = append(c.Groups, uint32(gid))
	}
	if slices.Sort(c.Groups); slices.Equal(c.Groups, ownGroups()) {
		c.Groups = nil
	}
	return c, nil
}

// AsProcess returns a function that runs do with the rights over files that the thread pid has.
// Proc is a procfs of the guest's PID namespace.
func AsProcess(proc *os.File) func(pid int, do func() error) error {
	return func(pid int, do func() error) error {
		c, err := credentialsOf(proc, pid)
		if err != nil {
			return err
		}
		return c.As(do)
	}
}
