package hide

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// maxOwnFiles bounds the work of stamping a folder that a sandbox has made.
const maxOwnFiles = 20_000

// A fileID stays with a file that is renamed. It has no device number, which can change at a boot.
// The time of birth tells apart files that had the same inode in turn, where the file system has one.
type fileID struct {
	Inode uint64 `json:"inode"`
	Born  int64  `json:"born,omitempty"`
}

// madeAt returns when a file was made, or failing that when it last changed.
func madeAt(path string) time.Time {
	if id := idOf(path); id.Born != 0 {
		return time.Unix(0, id.Born)
	}
	var status unix.Stat_t
	_ = unix.Lstat(path, &status) // the zero time will do for a file that has gone
	return time.Unix(status.Ctim.Unix())
}

// mayBeSandboxs reports whether a file has an owner that a sandbox can act as.
func mayBeSandboxs(path string) bool {
	var status unix.Stat_t
	return unix.Lstat(path, &status) == nil && (int(status.Uid) == unix.Geteuid() || belongsToOthers(&status))
}

// stampOf returns a text that changes with any change at or below path, or "" if it cannot tell.
func stampOf(path string) string {
	stamp, _ := inspect(path)
	return stamp
}

// inspect returns the stamp, and whether a sandbox's other users own anything there.
// It leaves out their closed folders, in which this user cannot change anything.
func inspect(path string) (stamp string, others bool) {
	sum, count := sha256.New(), 0
	err := filepath.WalkDir(path, func(name string, _ fs.DirEntry, err error) error {
		var status unix.Stat_t
		if count++; count > maxOwnFiles {
			return fs.ErrInvalid
		} else if err == nil {
			err = unix.Lstat(name, &status)
		} else if errors.Is(err, fs.ErrPermission) && isOthers(name) {
			return fs.SkipDir
		}
		others = others || belongsToOthers(&status)
		fmt.Fprintln(sum, name[len(path):], status.Ino, status.Size, status.Ctim.Nano())
		return err
	})
	if err != nil {
		return "", others
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil)), others
}
