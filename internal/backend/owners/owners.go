// Package owners does the host's work on files that a sandbox's other users own. The host's
// root does it directly, and anyone else through an [idrange.Helper].
//
// The guest links this package too, so it imports only leaves.
package owners

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/diskusage"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

// HelperCommand is the argument for which agentbox-guest calls RunHelper.
const HelperCommand = "owners"

// A job has at most one of its tasks set.
type job struct {
	Remove, Measure, Apply string
	GiveBack               []Loan
}

type result struct {
	Bytes   int64
	Folders []string
}

// RunHelper does the job that is its input.
func RunHelper() error {
	return idrange.Serve(func(j job) (result, error) { return j.do(context.Background(), true) })
}

func (j job) do(ctx context.Context, inHelper bool) (r result, err error) {
	switch {
	case j.Remove != "":
		err = removeall.Tree(j.Remove)
	case j.Measure != "":
		r.Bytes, err = diskusage.Of(ctx, j.Measure)
	case j.Apply != "":
		r.Folders, err = applyRecorded(j.Apply, inHelper)
	case j.GiveBack != nil:
		for _, loan := range j.GiveBack {
			failure := loan.giveBack(ctx, inHelper) // which spares no other folder
			err = errors.Join(err, failure)
		}
	}
	return r, err
}

func (j job) run(ctx context.Context, h idrange.Helper) (r result, err error) {
	if idrange.HostRoot() {
		return j.do(ctx, false)
	}
	err = h.Run(ctx, HelperCommand, j, &r)
	return r, err
}

// Check returns an error unless the helper can have its range.
func Check(ctx context.Context, h idrange.Helper) error {
	_, err := job{}.run(ctx, h)
	return err
}

// Remove is [removeall.Tree] for a folder in which other users may own files. If the helper
// has no range, the machine's is tried.
func Remove(ctx context.Context, h idrange.Helper, dir string) error {
	err := removeall.Tree(dir)
	if !errors.Is(err, fs.ErrPermission) || idrange.HostRoot() {
		return err
	}
	if h.Range.IsZero() {
		h.Range, _ = idrange.Find() // without one, the first error stands
	}
	if !h.Range.IsZero() {
		if _, err = (job{Remove: dir}).run(ctx, h); err == nil || ctx.Err() != nil {
			return err
		}
		err = fmt.Errorf("remove other users' files: %w", err)
	}
	return fault.Hint(err, fmt.Sprintf("root can delete them: sudo rm -rf %q", dir))
}

// Size is [diskusage.Of] for a folder in which other users may own files. It leaves out what
// not even the helper can read.
func Size(ctx context.Context, h idrange.Helper, dir string) (int64, error) {
	if !h.Range.IsZero() {
		if r, err := (job{Measure: dir}).run(ctx, h); err == nil {
			return r.Bytes, nil
		}
	}
	return diskusage.Of(ctx, dir)
}

// Uses reports whether anything that can be seen in dir has an owner or a group in the range.
func Uses(r idrange.Range, dir string) (found bool) {
	top, err := os.Open(dir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer top.Close()
	diskusage.Walk(top, func(_ int, _ string, file *unix.Stat_t) bool {
		found = r.UIDs.Has(file.Uid) || r.GIDs.Has(file.Gid)
		return !found
	})
	return found
}
