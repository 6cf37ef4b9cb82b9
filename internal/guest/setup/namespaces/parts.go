//go:build linux

package namespaces

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

const (
	programPath = guestconfig.Program
	initPath    = "/dev/agentbox/init"

	inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOEXEC
)

// A part is a detached mount and its place.
type part struct {
	tree   *os.File
	target string
}

// attach mounts the part, making its place if need be, and closes it.
func (p part) attach() error {
	defer p.tree.Close()
	move := func() error {
		return unix.MoveMount(int(p.tree.Fd()), "", unix.AT_FDCWD, p.target, unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_SYMLINKS)
	}
	if err := move(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	info, err := p.tree.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(p.target, 0o755)
	} else if err = os.MkdirAll(path.Dir(p.target), 0o755); err == nil {
		err = unix.Mknod(p.target, unix.S_IFREG|0o644, 0)
	}
	if err != nil {
		return err
	}
	return move()
}

// tree returns a source as a detached mount, without devices or setuid programs.
func (b *builder) tree(source guestconfig.Source, writable bool) (*os.File, error) {
	if source.Tree != 0 {
		return b.config.File(source.Tree), nil // the provider has seen to that
	}
	tree, err := guestconfig.Clone(source.Path, unix.AT_RECURSIVE)
	if err != nil {
		return nil, err
	}
	return tree, guestconfig.Restrict(tree, writable, nil)
}

func restrict(dir int, name string, flags uint, attributes uint64) error {
	return unix.MountSetattr(dir, name, flags, &unix.MountAttr{Attr_set: attributes})
}

// kernelParts returns /proc, /sys and /dev. The kernel gives out the first two
// only while the host's are still in sight.
func (b *builder) kernelParts() ([]part, error) {
	proc, err := newProc()
	if err != nil {
		return nil, err
	}
	dev, err := b.devices()
	if err != nil {
		return nil, fmt.Errorf("make /dev: %w", err)
	}
	parts := []part{{proc, "/proc"}, {dev, "/dev"}}
	// Where part of the host's is masked there is none, which few programs mind.
	if sys, err := newMount("sysfs", inert|unix.MOUNT_ATTR_RDONLY); err == nil {
		parts = append(parts, part{sys, "/sys"})
	}
	return parts, nil
}

// newProc returns a detached procfs of the guest's own PID namespace.
func newProc() (*os.File, error) {
	proc, err := newMount("proc", inert)
	if err != nil {
		return nil, &guestconfig.Failure{Refused: errors.Is(err, unix.EPERM), Message: "mount /proc: " + err.Error()}
	}
	return proc, nil
}

func newMount(kind string, attributes int) (*os.File, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return nil, err
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), kind), nil
}

// devices returns a /dev that has only harmless devices, terminals
// and shared memory of its own, and the guest's programs.
func (b *builder) devices() (*os.File, error) {
	shm := "mode=1777"
	if b.config.Disk > 0 {
		shm += ",size=" + strconv.FormatInt(b.config.Disk, 10)
	}
	errs := []error{
		os.Mkdir("dev", 0o755), unix.Mount("tmpfs", "dev", "tmpfs", unix.MS_NOSUID, "mode=755"),
		os.Mkdir("dev/shm", 0o755), unix.Mount("shm", "dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, shm),
		os.Mkdir("dev/pts", 0o755),
		unix.Mount("devpts", "dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,max=512"),
		os.Mkdir("."+path.Dir(initPath), 0o755), os.WriteFile("."+initPath, idleProgram(), 0o555),
	}
	if b.config.Docker { // for containers that share the sandbox's IPC namespace
		errs = append(errs, os.Mkdir("dev/mqueue", 0o755), unix.Mount("mqueue", "dev/mqueue", "mqueue", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		errs = append(errs, unix.Mknod("dev/"+name, unix.S_IFREG, 0), unix.Mount("/dev/"+name, "dev/"+name, "", unix.MS_BIND, ""))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		errs = append(errs, os.Symlink(target, "dev/"+name))
	}
	program, err := b.tree(b.config.Program, false)
	if err == nil {
		err = part{program, "." + programPath}.attach()
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	return guestconfig.Clone("dev", unix.AT_RECURSIVE)
}

// maskProc closes the parts of the workload's /proc that are not about its processes.
func maskProc() error {
	const sys = "/proc/sys"
	if err := unix.Mount(sys, sys, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("protect %s: %w", sys, err)
	}
	if err := restrict(unix.AT_FDCWD, sys, 0, unix.MOUNT_ATTR_RDONLY); err != nil {
		return fmt.Errorf("protect %s: %w", sys, err)
	}
	// It would list the keys of the host's user.
	if err := unix.Mount(os.DevNull, "/proc/keys", "", unix.MS_BIND, ""); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("mask /proc/keys: %w", err)
	}
	return nil
}
