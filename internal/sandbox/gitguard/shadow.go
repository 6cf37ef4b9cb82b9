package gitguard

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// gitPrograms are the names by which the user's shell and their git find each other on PATH.
var gitPrograms = []string{"git", "git-lfs", "git-crypt"}

// PathIn returns the entries of a PATH that lie in folder, or lead through it.
func PathIn(folder, path string) (entries []string) {
	for _, entry := range filepath.SplitList(path) {
		if _, ok := nameIn(folder, entry); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// nameIn returns the name in folder of an entry of PATH. A relative one counts as from the folder.
func nameIn(folder, entry string) (name string, ok bool) {
	if !filepath.IsAbs(entry) {
		return filepath.Clean(entry), filepath.IsLocal(filepath.Clean(entry))
	}
	for above := filepath.Clean(entry); above != "/"; above = filepath.Dir(above) {
		if real, _ := filepath.EvalSymlinks(above); fspath.Within(folder, real) {
			name, ok = filepath.Join(".", real[len(folder):], filepath.Clean(entry)[len(above):]), true
		}
	}
	return name, ok
}

// Shadows keeps a sandbox from putting a git of its own on the user's PATH, where that has
// a part of the folder, such as an active virtual environment. It is for one goroutine at a time.
type Shadows struct {
	folder string
	users  map[string]string // by name in the folder: the stamp of what the user has there
}

// ShadowsIn notes what the user has in folder under the names that path gives to git.
func ShadowsIn(folder, path string) *Shadows {
	s := &Shadows{folder: folder, users: map[string]string{}}
	for _, entry := range filepath.SplitList(path) {
		if dir, ok := nameIn(folder, entry); ok {
			for _, program := range gitPrograms {
				name := filepath.Join(dir, program)
				s.users[name] = s.stamp(name)
			}
		}
	}
	return s
}

// stamp follows links, as a shell does. It is empty if there is no program by that name.
func (s *Shadows) stamp(name string) string {
	var status unix.Stat_t
	if unix.Stat(filepath.Join(s.folder, name), &status) != nil || status.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	return fmt.Sprint(status.Dev, status.Ino, status.Ctim)
}

// SetAside renames the programs that have appeared or changed, unless the sandbox was not busy.
func (s *Shadows) SetAside(busy bool) (notes []string) {
	for name, was := range s.users {
		now := s.stamp(name)
		if !busy || now == "" || now == was {
			s.users[name] = now
			continue
		}
		aside, err := s.rename(name)
		if err != nil {
			notes = append(notes, fmt.Sprintf("Delete %s, which the sandbox has put on your PATH: %v.", filepath.Join(s.folder, name), err))
			continue
		}
		notes = append(notes, fmt.Sprintf("Set aside %s, since with it the sandbox had put its own %s on your PATH.", aside, filepath.Base(name)))
	}
	return notes
}

// rename renames the program, or else the first link on the way to it, which may lead anywhere.
func (s *Shadows) rename(name string) (path string, err error) {
	root, err := os.OpenRoot(s.folder)
	if err != nil {
		return "", err
	}
	defer root.Close()
	at := ""
	for part := range strings.SplitSeq(name, "/") {
		at = filepath.Join(at, part)
		if info, err := root.Lstat(at); err != nil || info.Mode().Type() == fs.ModeSymlink {
			break
		}
	}
	return filepath.Join(s.folder, at), root.Rename(at, at+".disarmed~"+strings.ToLower(rand.Text()[:6]))
}
