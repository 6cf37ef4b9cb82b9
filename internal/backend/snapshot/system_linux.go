package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func clone(to, from *os.File) error { return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) }

func mknod(dir int, name string, e *entry) error {
	return unix.Mknodat(dir, name, uint32(e.mode), int(e.device))
}

// inMemory reports whether dir is on a tmpfs, where a write through a new mapping may change no time.
func inMemory(dir *os.File) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(dir.Fd()), &fs) != nil || fs.Type == unix.TMPFS_MAGIC
}

// mayBeOpenForWriting asks for a read lease, which the kernel refuses while a file is open or mapped for writing.
func mayBeOpenForWriting(fd int) bool {
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return true
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // closing the file would end it too
	return false
}

// takeInHelper does a job as root of a user namespace, who may read all that this
// user owns. It returns denied, the reason for trying, if there can be no such namespace.
func takeInHelper(ctx context.Context, j job, denied error) (Snapshot, error) {
	input, err := json.Marshal(j)
	if err != nil {
		return Snapshot{}, err
	}
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, j.Source.Helper, HelperCommand)
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.ExtraFiles = []string{}, bytes.NewReader(input), &said, []*os.File{j.Source.Dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	runtime.LockOSThread() // the signal comes when the thread ends
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); ctx.Err() != nil {
		return Snapshot{}, context.Cause(ctx)
	} else if ran {
		return Snapshot{}, fmt.Errorf("%.1000s (%w)", strings.TrimSpace(said.String()), err)
	} else if err != nil {
		return Snapshot{}, denied
	}
	return j.Store.load(j.Name)
}

// HelperCommand is the argument for which agentbox-guest calls RunHelper.
const HelperCommand = "snapshot"

// RunHelper takes the snapshot that its input describes, of the folder that is its descriptor 3.
func RunHelper() error {
	var j job
	if err := json.NewDecoder(os.Stdin).Decode(&j); err != nil {
		return err
	}
	j.Source.Dir = os.NewFile(3, "source")
	_, err := j.Store.take(context.Background(), j.Name, j.Previous, j.Source)
	return err
}
