package localstate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

const recordFormat = 1

var errLaterFormat = errors.New("its format is newer than this program")

func (d Dir) record() string { return filepath.Join(string(d), "sandbox.json") }

// A Record is what any process needs to list, stop and remove a sandbox.
type Record struct {
	Version int    `json:"version"`
	Owner   string `json:"owner"`
	Keep    bool   `json:"keep,omitempty"`
	// PID is the guest's, in the PID namespace named, while the log is locked.
	PID       int      `json:"pid"`
	Namespace string   `json:"pid_namespace"`
	Cgroups   []string `json:"cgroups,omitempty"` // deepest first
	// Janitor is the process that cleans up after this boot if its owner is killed.
	Janitor int `json:"janitor,omitempty"`
}

// Save stores the record of a guest that this process has started.
func (d Dir) Save(r Record) error {
	r.Version, r.Namespace = recordFormat, pidNamespace()
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfile.WriteUnsynced(d.record(), data, 0o600)
}

// Load returns the record. A sandbox that crashed early has none.
func (d Dir) Load() (r Record, err error) {
	data, err := os.ReadFile(d.record())
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if r.Version > recordFormat {
		return Record{}, fmt.Errorf("read %s: %w: upgrade agentbox", d.record(), errLaterFormat)
	}
	return r, err
}

// Running reports whether the guest is alive.
func (d Dir) Running() bool { return filelock.Held(d.Log()) }

// Stop ends the guest, and with it every process of the sandbox, removes the cgroups, and gives
// back what other users own in the host's folders. The files stay. Program is agentbox-guest.
func (d Dir) Stop(ctx context.Context, program string) error { return d.end(ctx, program, false, 0) }

// StopAsJanitor is Stop of the boot whose janitor this process is. By the time
// that it runs, the sandbox may have been booted again.
func (d Dir) StopAsJanitor(ctx context.Context, program string) error {
	return d.end(ctx, program, false, os.Getpid())
}

// Destroy is Stop, and deletes the folder.
func (d Dir) Destroy(ctx context.Context, program string) error { return d.end(ctx, program, true, 0) }

// end does nothing if janitor is neither 0 nor the record's.
func (d Dir) end(ctx context.Context, program string, destroy bool, janitor int) error {
	record, err := d.Load()
	if errors.Is(err, errLaterFormat) {
		return err
	} else if janitor != 0 && janitor != record.Janitor {
		return nil
	}
	if record.PID > 0 && record.Namespace == pidNamespace() {
		if err := d.kill(ctx, record.PID); err != nil {
			return err
		}
	}
	lock, err := filelock.Lock(ctx, d.Log())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("wait for the guest to end: %w", err)
	}
	defer lock.Close()
	failure := d.giveBack(ctx, program)
	if destroy && ctx.Err() == nil {
		return errors.Join(failure, d.remove(ctx, program, record.Cgroups))
	}
	d.openWorkFolders()
	return errors.Join(failure, d.forgetGuest(record))
}

// openWorkFolders lets a plain "rm -rf" delete what an overlay leaves in a folder with mode 0.
// Nothing else depends on it, so a failure is ignored.
func (d Dir) openWorkFolders() {
	files, err := os.OpenRoot(d.Files())
	if err != nil {
		return
	}
	defer files.Close()
	folders, _ := fs.Glob(files.FS(), "*.work")
	for _, name := range folders {
		_ = files.Chmod(filepath.Join(name, "work"), 0o700)
	}
}

func (d Dir) forgetGuest(record Record) error {
	if err := RemoveCgroups(record.Cgroups); err != nil {
		return err
	}
	if record.PID == 0 {
		return nil
	}
	// The id must not be taken for the guest's when someone else has the lock.
	record.PID, record.Janitor, record.Cgroups = 0, 0, nil
	if d.Save(record) != nil { // as on a full disk; the next boot stores another
		return os.Remove(d.record())
	}
	return nil
}

// remove takes the cgroups and each overlay's folders at once, since every removal
// waits for the kernel or the disk. The record, which names the cgroups, goes last.
func (d Dir) remove(ctx context.Context, program string, cgroups []string) error {
	var removing sync.WaitGroup
	folders, _ := os.ReadDir(d.Files())
	for _, folder := range folders {
		removing.Go(func() { _ = removeall.Tree(filepath.Join(d.Files(), folder.Name())) }) // or else it fails again below
	}
	err := RemoveCgroups(cgroups)
	removing.Wait()
	if err != nil {
		return err
	}
	if err := removeall.Tree(d.Files()); err != nil {
		if err := owners.Remove(ctx, d.Helper(program), d.Files()); err != nil {
			return err
		}
	}
	return removeall.Tree(string(d))
}

// kill returns once the guest and its namespace's processes are gone.
func (d Dir) kill(ctx context.Context, pid int) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil // it has gone, or else the lock will tell
	}
	defer unix.Close(fd)
	// Only after opening: if the guest is alive now, the id was its own then.
	if !d.Running() {
		return nil
	}
	if err := unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("kill the guest: %w", err)
	}
	for ctx.Err() == nil {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 100); n > 0 {
			return nil
		}
	}
	return context.Cause(ctx)
}

func pidNamespace() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	name, _ := os.Readlink("/proc/self/ns/pid")
	return fmt.Sprintf("%.36s %s", boot, name)
}

// RemoveCgroups deletes the cgroups at paths, in order. Those already gone are
// skipped, and processes that are still exiting get a few seconds to finish.
func RemoveCgroups(paths []string) error {
	var errs []error
	for _, dir := range paths {
		err := unix.Rmdir(dir)
		// v1 has no event for a cgroup becoming empty.
		for pauses := backoff.New(100*time.Microsecond, time.Second); errors.Is(err, unix.EBUSY) && pauses.Total() < 3*time.Second; {
			time.Sleep(pauses.Next())
			err = unix.Rmdir(dir)
		}
		// On a read-only mount, that is the error for one that was never made too.
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(unix.Access(dir, unix.F_OK), fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("remove cgroup %s: %w", dir, err))
		}
	}
	return errors.Join(errs...)
}
