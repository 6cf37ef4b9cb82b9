//go:build linux

package emulate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// A change is a system call, for the kernel and for an identity.
type change struct {
	Number int
	Args   [6]uint64
	Groups []uint32
}

func drawChange(t *rapid.T) change {
	id := rapid.SampledFrom([]uint64{0, 0, 61001, 61002, uint64(unchanged), uint64(unchanged)})
	capability := rapid.SampledFrom([]uint64{unix.CAP_CHOWN, unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP, unix.CAP_SYS_ADMIN, 64})
	set := rapid.SampledFrom([]uint64{rootCapabilities, rootCapabilities, 0, 1 << unix.CAP_SETUID, 1<<unix.CAP_SETGID | 1<<unix.CAP_CHOWN, 1 << unix.CAP_SYS_ADMIN, 1 << 63})
	draw := func(from *rapid.Generator[uint64]) uint64 { return from.Draw(t, "argument") }
	c := change{Number: rapid.SampledFrom([]int{
		unix.SYS_SETUID, unix.SYS_SETREUID, unix.SYS_SETRESUID, unix.SYS_SETFSUID, unix.SYS_GETUID, unix.SYS_GETEUID,
		unix.SYS_SETGID, unix.SYS_SETREGID, unix.SYS_SETRESGID, unix.SYS_SETFSGID, unix.SYS_GETGID, unix.SYS_GETEGID,
		unix.SYS_SETGROUPS, unix.SYS_CAPSET, unix.SYS_CAPSET, unix.SYS_PRCTL, unix.SYS_PRCTL, unix.SYS_PRCTL,
	}).Draw(t, "call")}
	switch c.Number {
	case unix.SYS_SETGROUPS:
		c.Groups = rapid.SliceOfN(rapid.SampledFrom([]uint32{0, 300, 61001, unchanged}), 0, 3).Draw(t, "groups")
	case unix.SYS_CAPSET:
		c.Args = [6]uint64{draw(set), draw(set), draw(set)}
	case unix.SYS_PRCTL:
		switch c.Args[0] = uint64(rapid.SampledFrom(capabilityOptions).Draw(t, "option")); c.Args[0] {
		case unix.PR_SET_KEEPCAPS:
			c.Args[1] = draw(rapid.Uint64Range(0, 2))
		case unix.PR_SET_SECUREBITS:
			c.Args[1] = draw(rapid.Uint64Range(0, secureBits|secureLocks))
		case unix.PR_CAP_AMBIENT:
			c.Args[1], c.Args[2] = draw(rapid.Uint64Range(0, 5)), draw(capability)
		case unix.PR_CAPBSET_READ, unix.PR_CAPBSET_DROP:
			c.Args[1] = draw(capability)
		}
	default:
		c.Args = [6]uint64{draw(id), draw(id), draw(id)}
	}
	return c
}

func (c change) emulated(id *identity) (int64, error) {
	switch c.Number {
	case unix.SYS_SETGROUPS:
		return 0, id.setGroups(c.Groups)
	case unix.SYS_CAPSET:
		return 0, id.set(c.Args[0], c.Args[1], c.Args[2])
	}
	return id.call(c.Number, c.Args)
}

// real changes the calling thread alone.
func (c change) real() (int64, error) {
	var result uintptr
	var errno unix.Errno
	switch c.Number {
	case unix.SYS_SETGROUPS:
		_, _, errno = unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(c.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(c.Groups))), 0)
	case unix.SYS_CAPSET:
		data := capabilityData(c.Args[0], c.Args[1], c.Args[2])
		return 0, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data[0])
	default:
		result, _, errno = unix.RawSyscall6(uintptr(c.Number), uintptr(c.Args[0]), uintptr(c.Args[1]), uintptr(c.Args[2]), 0, 0, 0)
	}
	if errno != 0 {
		return 0, errno
	}
	return int64(result), nil
}

var credentialLines = regexp.MustCompile(`(?m)^(Uid|Gid|Groups|Cap...):.*`)

func credentialsIn(status []byte) string {
	return strings.Join(strings.Fields(strings.Join(credentialLines.FindAllString(string(status), -1), " ")), " ")
}

func (id *identity) asInStatus() string {
	var groups string
	for _, gid := range unsafe.Slice((*uint32)(unsafe.Pointer(unsafe.SliceData([]byte(id.groups)))), len(id.groups)/4) {
		groups += fmt.Sprint(" ", gid)
	}
	four := func(s ids) string { return fmt.Sprint(s.real, s.effective, s.saved, s.file) }
	return fmt.Sprintf("Uid: %s Gid: %s Groups:%s CapInh: %016x CapPrm: %016x CapEff: %016x CapBnd: %016x CapAmb: %016x",
		four(id.user), four(id.group), groups, id.inheritable, id.permitted, id.effective, id.bounding, id.ambient)
}

// onOwnThread runs do as a root who has the emulated root's credentials, on a thread that then ends.
func onOwnThread(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		steps := []change{{Number: unix.SYS_SETGROUPS}, {Number: unix.SYS_SETGID}}
		for capability := range uint64(unix.CAP_LAST_CAP + 1) {
			if uint64(rootCapabilities)>>capability&1 == 0 {
				steps = append(steps, change{Number: unix.SYS_PRCTL, Args: [6]uint64{unix.PR_CAPBSET_DROP, capability}})
			}
		}
		for _, step := range append(steps, change{Number: unix.SYS_CAPSET, Args: [6]uint64{rootCapabilities, rootCapabilities}}) {
			if _, err := step.real(); err != nil {
				done <- fmt.Errorf("prepare the thread with %v: %w", step, err)
				return
			}
		}
		done <- do()
	}()
	return <-done
}

// The main thread cannot end, so no test may get it.
func init() { runtime.LockOSThread() }

func TestIdentityChangesAsTheKernelsDoes(t *testing.T) {
	confined, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	if err := onOwnThread(func() error { _, err := change{Number: unix.SYS_SETUID, Args: [6]uint64{61002}}.real(); return err }); err != nil || confined != 0 {
		t.Skip("only an unconfined root can try the kernel's rules")
	}
	rapid.Check(t, func(t *rapid.T) {
		for _, changes := range rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(drawChange), 20, 40), 2, 4).Draw(t, "threads") {
			if err := onOwnThread(func() error { return compare(changes) }); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func compare(changes []change) error {
	id := newIdentity(0, 0, nil)
	for _, c := range changes {
		got, gotErr := c.emulated(&id)
		want, wantErr := c.real()
		status, err := os.ReadFile("/proc/thread-self/status")
		if err != nil || got != want || !errors.Is(gotErr, wantErr) || id.asInStatus() != credentialsIn(status) {
			return fmt.Errorf("after %v (%w)\ngot  %d, %w, %s\nwant %d, %w, %s", c, err, got, gotErr, id.asInStatus(), want, wantErr, credentialsIn(status))
		}
	}
	if id.ambient != 0 && (id.user.real != id.user.effective || id.group != allOf(id.group.real)) {
		return nil // whether exec keeps the ambient set then depends on the kernel's version
	}
	status, err := exec.Command("cat", "/proc/self/status").Output()
	if id.exec(); err != nil || id.asInStatus() != credentialsIn(status) {
		return fmt.Errorf("after exec (%w)\ngot  %s\nwant %s", err, id.asInStatus(), credentialsIn(status))
	}
	return nil
}

// The C library and Go repeat a change on every thread, and abort unless all succeed.
func TestAChangeOfIdsCanBeRepeated(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := newIdentity(0, 0, nil)
		for _, c := range rapid.SliceOf(rapid.Custom(drawChange)).Draw(t, "changes") {
			if _, err := c.emulated(&id); err != nil || c.Number == unix.SYS_PRCTL {
				continue
			}
			again := id
			if _, err := c.emulated(&again); err != nil {
				t.Fatalf("%v fails the second time: %v", c, err)
			}
		}
	})
}

func TestTheTableOfIdentitiesIsBounded(t *testing.T) {
	p, err := newProcesses()
	for uid := uint32(1); err == nil && uid < 2*maxIdentityBytes/identitySize; uid++ {
		_, err = p.limitFor(newIdentity(uid, 0, nil))
	}
	if !errors.Is(err, unix.EAGAIN) {
		t.Fatalf("after %d identities: %v", len(p.identities), err)
	}
	if limit, err := p.limitFor(newIdentity(7, 0, nil)); err != nil || p.withLimit(limit.Cur).user != allOf(7) {
		t.Errorf("a full table has lost an identity: %v", err)
	}
}
