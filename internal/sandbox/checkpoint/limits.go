package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/jsonfile"
)

const maxDepth = 200

// Tests lower these.
var (
	maxEntries  int64 = 2_000_000 // in one checkpoint of a folder
	maxTurns          = 500       // in one session
	maxSessions       = 1000      // of one folder, that changed something
	maxIdle           = 20        // of one folder, that changed nothing
)

// limits are the user's settings. The shares of size are such that one session, whatever it
// writes, leaves room for the checkpoints before it.
type limits struct {
	size int64 // of all the checkpoints of one folder
	age  time.Duration
}

func (l limits) checkpoint() int64 { return l.size / 2 }
func (l limits) file() int64       { return l.size / 10 }

// session is what a session's turns may add together, and what its end may add.
func (l limits) session() int64 { return l.size / 8 }

func (s *Store) limitsFile() string { return filepath.Join(s.dirs.Config, "checkpoints.json") }

func (s *Store) limits() (limits, error) {
	size, days := "", 14
	l := limits{size: 10 << 30}
	text, err := os.ReadFile(s.limitsFile())
	if err == nil {
		err = jsonfile.Decode(s.limitsFile(), text, map[string]jsonfile.Field{
			"size": {Into: &size, Want: `a size such as "10GiB"`, Check: func() (err error) {
				if l.size, err = units.RAMInBytes(size); err != nil || l.size < 1<<20 || l.size > 1<<50 {
					return errors.New(`must be a size from "1MiB" to "1PiB"`)
				}
				return nil
			}},
			"days": {Into: &days, Want: "a whole number", Check: func() error {
				if days < 1 || days > 3650 {
					return errors.New("must be from 1 to 3650")
				}
				return nil
			}},
		})
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return l, fmt.Errorf("read the limits of checkpoints: %w", err)
	}
	l.age = time.Duration(days) * 24 * time.Hour
	return l, nil
}

// spareRoom returns how many bytes may be written in dir without filling its disk. Tests replace it.
var spareRoom = func(dir string) (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	block := uint64(disk.Bsize)
	return int64(disk.Bavail*block) - int64(min(disk.Blocks*block/20, 512<<20)), nil
}
