package checkpoint

import (
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sandbox/userconfig"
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

func (s *Store) limits() (limits, error) {
	config, err := userconfig.Load(s.dirs)
	if err != nil {
		return limits{}, err
	}
	return limits{size: int64(config.Checkpoints.Size), age: time.Duration(config.Checkpoints.Days) * 24 * time.Hour}, nil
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
