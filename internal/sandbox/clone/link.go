package clone

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// linkObjects hard-links a repository's objects, so that they cost no time or space and
// survive its garbage collection. That is safe only because no sandbox can write to them.
// It leaves alone those that are there already.
func linkObjects(source gitrepo.Repo, to string) error {
	from, err := source.Objects()
	if err != nil {
		return err
	}
	if borrowed, _ := os.Lstat(filepath.Join(from, "info", "alternates")); borrowed != nil && borrowed.Size() > 0 {
		return fault.Hint(fault.Inputf("it borrows objects from another repository"),
			"run `git repack -a -d` there, and delete .git/objects/info/alternates")
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	return filetree.WithRoot(from, func(objects *os.Root) error {
		return filetree.WithRoot(to, func(copies *os.Root) error {
			return archive.Walk(objects, func(parent *os.Root, name string, info fs.FileInfo) error {
				switch {
				case name == "info":
					return fs.SkipDir
				case info.IsDir():
					return copies.MkdirAll(name, 0o755)
				case !info.Mode().IsRegular():
					return nil
				}
				if _, err := copies.Lstat(name); err == nil {
					return nil
				}
				readable := info.Mode()&0o004 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
				if readable && hardLink(info, filepath.Join(from, name), filepath.Join(to, name)) {
					return nil
				}
				// Under another name first, so that an object is never there in part.
				const draft = "draft"
				_ = copies.Remove(draft)
				if v, err := filetree.CopyEntry(parent, info.Name(), copies, draft); err != nil || v == "" {
					return err
				}
				return copies.Rename(draft, name)
			})
		})
	})
}

// hardLink makes a hard link. It reports false if that fails, or if it turns out to be another
// file than expected.
func hardLink(expected fs.FileInfo, from, to string) bool {
	if os.Link(from, to) != nil {
		return false
	}
	if made, err := os.Lstat(to); err == nil && os.SameFile(made, expected) {
		return true
	}
	os.Remove(to)
	return false
}
