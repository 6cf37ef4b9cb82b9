package trace

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

// keptGitFiles make git store a kept run whole, whatever the user's settings:
// it must not ignore a log, nor change the content of what is compared.
var keptGitFiles = map[string]string{
	ignoreFile:       "# A replay needs every file here, whatever other rules ignore.\n!*\n/" + ReplaysDir + "/\n.DS_Store\n",
	".gitattributes": "*.png -text\n" + FilesDir + "/** -text -ident -working-tree-encoding\n",
}

// Keep copies a finished run, without its replays, to a new folder that is
// meant to be committed. The copy finds its application and its kits from wherever the
// repository is checked out.
//
// approve is given the copy before it has its name. If it returns an error,
// Keep returns that and leaves nothing behind.
func (t *Trace) Keep(dir string, approve func(draft *Trace) error) (_ *Trace, err error) {
	if t.Status == Running {
		return nil, fault.Inputf("keep run %s: it is still running", t.ID)
	}
	if _, err := os.Lstat(dir); err == nil {
		return nil, fault.Hint(fault.Inputf("keep run %s: %s exists", t.ID, dir), "name a new folder, such as tests/login")
	}
	if i := slices.IndexFunc(t.Files, specialToGit); i >= 0 {
		err := fault.Inputf("keep run %s: git gives the collected file %q a meaning of its own, so a clone could lack files", t.ID, t.Files[i])
		return nil, fault.Hint(err, `make the manifest's "collect" leave it out, and record again`)
	}
	dir = filepath.Clean(dir)
	parents := missingFolders(filepath.Dir(dir))
	draftDir := filepath.Join(filepath.Dir(dir), fmt.Sprintf(".%s.%d.tmp", filepath.Base(dir), os.Getpid()))
	defer func() {
		if err != nil {
			os.RemoveAll(draftDir)
			for _, parent := range parents {
				os.Remove(parent) // unless someone else has put something there
			}
		}
	}()
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return nil, fault.Inputf("keep run %s: %w", t.ID, err)
	}
	draft, err := t.CopyTo(draftDir)
	if err != nil {
		return nil, fmt.Errorf("keep run %s: %w", t.ID, err)
	}
	if t.Application != "" {
		if err := draft.SetApplication(t.ApplicationPath()); err != nil {
			return nil, fault.Inputf("keep run %s: find the application: %w", t.ID, err)
		}
	}
	if err := draft.SetKits(t.LocatedKits()); err != nil {
		return nil, fault.Inputf("keep run %s: find its kits: %w", t.ID, err)
	}
	for name, content := range keptGitFiles {
		if err := draft.WriteFile(name, []byte(content)); err != nil {
			return nil, err
		}
	}
	if err := draft.Rewrite(); err != nil {
		return nil, err
	}
	if err := approve(draft); err != nil {
		return nil, err
	}
	if err := os.Rename(draftDir, dir); err != nil {
		return nil, fmt.Errorf("keep run %s: %w", t.ID, err)
	}
	draft.Dir = dir
	return draft, nil
}

func specialToGit(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return part == ".git" || part == ignoreFile })
}

// missingFolders returns dir and those of its parents that do not exist, innermost first.
func missingFolders(dir string) (missing []string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); err == nil {
			break
		}
		missing = append(missing, dir)
	}
	return missing
}

// CopyTo copies the run's files, without its replays, to a new folder. The copy
// has yet to be told where its application and its kits are.
func (t *Trace) CopyTo(dir string) (*Trace, error) {
	var names []string // listed first, since the copy may be made inside the run
	err := fs.WalkDir(os.DirFS(t.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ReplaysDir {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() && name != ignoreFile {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return nil, fault.Input(err)
	}
	for _, name := range names {
		data, err := t.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if err := (&Trace{Dir: dir}).WriteFile(name, data); err != nil {
			return nil, err
		}
	}
	copied, err := Open(dir)
	if err != nil {
		return nil, err
	}
	copied.Kept = true
	return copied, nil
}
