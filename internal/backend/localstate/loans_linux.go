package localstate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// The files of loans are in one folder for all sandboxes, since several may share a project.
const (
	loansFormat   = 1
	runningSuffix = ".json"  // after the sandbox's id
	stoppedSuffix = ".ended" // after the id and a time
)

// loans lists the host's folders that one boot of a sandbox may write to. The guest appends a
// newline to the file before its first use of another user, which also sets the file's time.
type loans struct {
	Version int           `json:"version"`
	Range   idrange.Range `json:"range"`
	Folders []owners.Loan `json:"folders"`

	file  string
	since int64 // 0 if no other user was used
}

func (d Dir) loansDir() string { return filepath.Dir(string(d)) + "-loans" }
func (d Dir) loans() string {
	return filepath.Join(d.loansDir(), filepath.Base(string(d))+runningSuffix)
}

// Lend notes the folders whose files are to be given back when the sandbox stops, and returns the file for the guest.
func (d Dir) Lend(r idrange.Range, folders []owners.Loan) (*os.File, error) {
	data, err := json.Marshal(loans{Version: loansFormat, Range: r, Folders: folders})
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.loansDir(), 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(d.loans(), os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := f.Write(data); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// UsedOthers reports whether the guest has marked the file that Lend returned.
func UsedOthers(f *os.File) bool {
	var last [1]byte
	if info, err := f.Stat(); err == nil {
		_, _ = f.ReadAt(last[:], info.Size()-1) // a failure leaves no mark
	}
	return last[0] == '\n'
}

// readLoans returns no loans for a file that is torn, or of a later version.
func readLoans(file string) (l loans) {
	info, err := os.Stat(file)
	if err != nil {
		return loans{}
	}
	data, _ := os.ReadFile(file)
	if !strings.HasSuffix(string(data), "\n") || json.Unmarshal(data, &l) != nil || l.Version > loansFormat {
		return loans{}
	}
	l.file, l.since = file, info.ModTime().UnixNano()
	return l
}

// giveBack returns the folders of a sandbox that has ended to their owners. A folder that
// a running sandbox's other users can write to is left for that one's end.
func (d Dir) giveBack(ctx context.Context, program string) error {
	if readLoans(d.loans()).since == 0 {
		if err := os.Remove(d.loans()); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	lock, err := filelock.Lock(ctx, d.loansDir()+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	entries, err := os.ReadDir(d.loansDir())
	if err != nil {
		return err
	}
	var ended []loans
	var inUse []string
	for _, entry := range entries {
		l := readLoans(filepath.Join(d.loansDir(), entry.Name()))
		id, running := strings.CutSuffix(entry.Name(), runningSuffix)
		if l.file == d.loans() || !running && l.since != 0 {
			ended = append(ended, l)
		} else if running && Dir(filepath.Join(filepath.Dir(string(d)), id)).Running() {
			for _, folder := range l.Folders {
				inUse = append(inUse, folder.Path)
			}
		}
	}
	// The earliest first: to a later one, its files would look like those of someone else's container.
	slices.SortFunc(ended, func(a, b loans) int { return cmp.Compare(a.since, b.since) })
	var failure error
	for _, l := range ended {
		all, err := l.giveBack(ctx, program, inUse)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case all:
			failure = errors.Join(failure, os.Remove(l.file))
		case l.file == d.loans():
			aside := fmt.Sprintf("%s.%d%s", strings.TrimSuffix(l.file, runningSuffix), time.Now().UnixNano(), stoppedSuffix)
			notMoved := os.Rename(l.file, aside) // after a failure too, for a later stop to try again
			failure = errors.Join(failure, err, notMoved)
		}
	}
	return failure
}

// giveBack reports whether nothing remains to be done.
func (l loans) giveBack(ctx context.Context, program string, inUse []string) (all bool, failure error) {
	all = true
	var free []owners.Loan
	for _, folder := range l.Folders {
		folder.Since = l.since
		for _, used := range inUse {
			if fspath.Below(folder.Path, used) {
				folder.Except, all = append(folder.Except, used), false
			}
		}
		if fspath.WithinAny(inUse, folder.Path) {
			all = false
		} else {
			free = append(free, folder)
		}
	}
	if err := owners.GiveBack(ctx, idrange.Helper{Program: program, Range: l.Range}, free); err != nil {
		return false, fault.Hint(fmt.Errorf("give back the files that the sandbox's other users own: %w", err),
			"take them back with: sudo chown -hR \"$(id -u):$(id -g)\" FOLDER")
	}
	return all, nil
}
