package gitrepo

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/archive"
)

// Objects returns the folder of the repository's objects. It refuses a link,
// which a sandbox may have aimed at any folder of the host.
func (r Repo) Objects() (string, error) {
	dir := filepath.Join(r.Common, "objects")
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return "", fault.Inputf("%s is not a folder", dir)
	}
	return dir, nil
}

// ObjectFormat returns the name of the hash function that the repository uses.
func (r Repo) ObjectFormat() string {
	config := strings.Join(strings.Fields(strings.ToLower(readSmall(filepath.Join(r.Common, "config")))), "")
	if strings.Contains(config, "objectformat=sha256") {
		return "sha256"
	}
	return "sha1"
}

// PackRefs writes an archive of the files of a git folder that name commits, and of no others.
func (r Repo) PackRefs(w io.Writer) error {
	common, err := os.OpenRoot(r.Common)
	if err != nil {
		return err
	}
	defer common.Close()
	packed := archive.NewWriter(w)
	head := "." + strings.TrimPrefix(r.GitDir, r.Common) + "/HEAD"
	for _, name := range []string{head, "packed-refs", "shallow"} {
		info, err := common.Lstat(name)
		if err == nil && info.Mode().IsRegular() {
			err = packed.Add(common, name, path.Base(name), info)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if info, err := common.Lstat("refs"); err != nil || !info.IsDir() {
		return packed.Close()
	}
	refs, err := common.OpenRoot("refs")
	if err != nil {
		return err
	}
	defer refs.Close()
	return errors.Join(archive.Walk(refs, func(parent *os.Root, name string, info fs.FileInfo) error {
		return packed.Add(parent, info.Name(), "refs/"+name, info)
	}), packed.Close())
}
