package gitguard

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// The kernel's limits on a path.
const (
	maxPath  = 4096
	maxLinks = 40
)

// The kinds of file that package fs has no name for.
const (
	regular fs.FileMode = 0
	missing             = fspath.Missing
)

// A way is how the kernel gets to the end of a path. To change any step is to change the end.
type way struct {
	steps []step
	end   string // has no links, but need not exist
}

type step struct {
	path string
	kind fs.FileMode
}

// follow resolves an absolute path. It takes what is missing for a folder.
func follow(path string) way {
	w := way{end: "/"}
	for links := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(w.end, name)
		if name == "" || name == "." || name == ".." {
			w.end = next
			continue
		}
		kind := fspath.Kind(next)
		w.steps = append(w.steps, step{next, kind})
		if kind != fs.ModeSymlink || links == maxLinks {
			w.end = next
			continue
		}
		target, _ := os.Readlink(next)
		if links, path = links+1, target+"/"+path; filepath.IsAbs(target) {
			w.end = "/"
		}
	}
	return w
}

// from joins a path that may be relative to its base. Unlike filepath.Join, it keeps each "..".
func from(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return base + "/" + path
}

// readSmall returns the start of a regular file of the user's, or "".
func readSmall(path string, limit int64) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := io.ReadAll(io.LimitReader(f, limit))
	return string(content)
}
