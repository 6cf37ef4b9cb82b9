//go:build linux

package process

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/procfile"
	"github.com/agentbox/agentbox/internal/sys/backoff"
	"github.com/agentbox/agentbox/internal/wire"
)

const (
	// stopTimeout is how long processes have to finish the system calls that they are in.
	stopTimeout = 30 * time.Second
	// maxFrozen ends a freeze whose caller is alive but suspended.
	maxFrozen = 15 * time.Minute
)

func (t *Table) serveFreeze(ctx context.Context, call *wire.Call) error {
	if err := call.Receive(nil); err != nil {
		return err
	}
	if t.clock.Load() != nil {
		return errors.New("a sandbox with a virtual clock cannot be paused")
	}
	// The second message, or the end of the call, is awaited from the start.
	ctx, finish := context.WithTimeoutCause(ctx, maxFrozen, fmt.Errorf("it was paused for %v, which is the limit", maxFrozen))
	defer finish()
	go func() {
		_ = call.Receive(nil) // either way the caller has done
		finish()
	}()
	if err := t.whileFrozen(ctx, func() error {
		if err := call.Send(nil); err != nil {
			return err
		}
		if <-ctx.Done(); !errors.Is(ctx.Err(), context.Canceled) {
			return context.Cause(ctx)
		}
		return nil
	}); err != nil {
		return err
	}
	return call.Send(nil)
}

// whileFrozen calls work while every process is stopped and no command can start.
//
// It uses signals, since not every sandbox has cgroups. Parents are stopped before
// their children and go on after them, so that no shell sees a job of its stop.
func (t *Table) whileFrozen(ctx context.Context, work func() error) error {
	t.frozen.Lock()
	defer t.frozen.Unlock()
	var stopped []int // those that were stopped already are not among them, and stay so
	defer func() {
		for _, pid := range slices.Backward(stopped) {
			_ = unix.Kill(pid, unix.SIGCONT) // it may have been killed
		}
	}()
	pauses, began := backoff.New(50*time.Microsecond, 20*time.Millisecond), time.Now()
	for signalled := map[int]bool{}; ; {
		newest := t.newestPID()
		running, err := t.runningProcesses()
		if err != nil {
			return err
		}
		// A process that forks and exits can escape a listing, but not without a new id.
		if len(running) == 0 && t.newestPID() == newest {
			return work()
		}
		if time.Since(began) > stopTimeout {
			return fmt.Errorf("%d of its processes have not stopped after %v", max(len(running), 1), stopTimeout)
		}
		progress := false
		for _, pid := range slices.Sorted(maps.Keys(running)) {
			if _, parentRuns := running[running[pid]]; parentRuns {
				continue
			}
			_ = unix.Kill(pid, unix.SIGSTOP) // it may have exited
			if !signalled[pid] {
				signalled[pid], stopped, progress = true, append(stopped, pid), true
			}
		}
		if progress {
			pauses = backoff.New(50*time.Microsecond, 20*time.Millisecond)
		}
		if err := pauses.Wait(ctx); err != nil {
			return err
		}
	}
}

// WaitThawed returns once no freeze is in progress.
func (t *Table) WaitThawed() {
	t.frozen.RLock()
	defer t.frozen.RUnlock()
}

// runningProcesses returns the parent of each process, but for the guest, that has a thread which is neither stopped nor dead.
func (t *Table) runningProcesses() (map[int]int, error) {
	names, err := t.listProc(".")
	running := map[int]int{}
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err != nil || pid == os.Getpid() {
			continue
		}
		threads, _ := t.listProc(name + "/task") // none if it has gone
		for _, thread := range threads {
			if stat := t.readStat(name + "/task/" + thread + "/stat"); !slices.Contains([]string{"", "T", "t", "Z", "X"}, stat.State) {
				running[pid] = stat.Parent
				break
			}
		}
	}
	return running, err
}

func (t *Table) listProc(name string) ([]string, error) {
	dir, err := t.openProc(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// readStat returns the zero Stat for a thread that has gone.
func (t *Table) readStat(name string) procfile.Stat {
	f, err := t.openProc(name)
	if err != nil {
		return procfile.Stat{}
	}
	defer f.Close()
	text, _ := io.ReadAll(f)
	return procfile.ParseStat(string(text))
}
