package livegit

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// ErrUnsupported means that a repository is stored in a way that cannot be copied.
var ErrUnsupported = errors.New("agentbox cannot give a sandbox this kind of repository")

// globalAttributes is the copy of the user's own attributes. They cannot go in
// info/attributes, which would put them above the project's.
const globalAttributes = "info/global-attributes"

// Make writes a private git folder for repo at dir: its refs, its index, a merge or rebase
// that is under way, its ignore rules, and the settings that hold no credential and name no
// program. objects is where the repository's objects are in the sandbox.
func Make(repo gitrepo.Repo, config gitrepo.Config, dir, objects string) error {
	if err := checkSupported(config); err != nil {
		return err
	}
	if err := makeAt(repo, config, dir, objects); err != nil {
		return fmt.Errorf("copy the git folder %s: %w", repo.GitDir, err)
	}
	return nil
}

func makeAt(repo gitrepo.Repo, config gitrepo.Config, dir, objects string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	f, err := openFolders(repo, dir)
	if err != nil {
		return err
	}
	defer f.close()
	refs, err := readUserRefs(repo)
	if err != nil {
		return err
	}
	for _, entry := range f.own.list(".") {
		if name := entry.Name(); name == "index" || strings.HasPrefix(name, "sharedindex.") {
			if err := f.own.copyTo(f.private, name); err != nil {
				return err
			}
		}
	}
	files := f.rules(repo, config)
	files["objects/info/alternates"] = objects + "\n"
	files["config"] = settingsFor(config).format()
	return f.fill(refs, files)
}

func checkSupported(config gitrepo.Config) error {
	if format := config.Get("extensions.refstorage"); format != "" && format != "files" {
		return fault.Hint(fault.Inputf("%w: its refs are in the format %s", ErrUnsupported, fault.Printable(format)),
			"run `git refs migrate --ref-format=files` there")
	}
	return nil
}

// folders are the git folders of both sides.
type folders struct {
	own, common folder // the user's GitDir and Common
	private     folder
}

func openFolders(repo gitrepo.Repo, private string) (f folders, err error) {
	if f.own, err = openFolder(repo.GitDir); err != nil {
		return f, err
	}
	if f.common, err = openFolder(repo.Common); err != nil {
		f.own.Close()
		return f, err
	}
	if f.private, err = openFolder(private); err != nil {
		f.own.Close()
		f.common.Close()
	}
	return f, err
}

func (f folders) close() {
	f.own.Close()
	f.common.Close()
	f.private.Close()
}

// readUserRefs returns HEAD and the refs that a sandbox is shown.
func readUserRefs(repo gitrepo.Repo) (gitrepo.Refs, error) {
	refs, err := gitrepo.ReadRefs(repo)
	if err == nil && refs["HEAD"] == "" {
		err = fault.Inputf("%s names no branch or commit", filepath.Join(repo.GitDir, "HEAD"))
	}
	maps.DeleteFunc(refs, func(name, _ string) bool { return !isShared(name) })
	return refs, err
}

// isShared is false for the refs that each side has to itself.
func isShared(name string) bool {
	return name != "refs/stash" && !hasAnyPrefix(name, "refs/bisect/", "refs/worktree/", "refs/rewritten/")
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

// fill writes all of a private folder but its index. HEAD comes last, since git takes a
// folder that has one for a repository.
func (f folders) fill(refs gitrepo.Refs, files map[string]string) error {
	for _, name := range []string{"hooks", "objects/pack", "refs/heads", "refs/tags"} {
		if f.private.has(name) {
			continue
		}
		if err := f.private.MkdirAll(name, 0o755); err != nil {
			return err
		}
	}
	for name, value := range refs {
		if name != "HEAD" && branchOf(value) != "" {
			files[name] = value + "\n"
		}
	}
	files["packed-refs"] = formatPacked(refs)
	for name, content := range files {
		if err := f.private.write(name, content); err != nil {
			return err
		}
	}
	if err := f.common.copyTo(f.private, "shallow"); err != nil {
		return err
	}
	if err := f.copyOperation(); err != nil {
		return err
	}
	return f.private.write("HEAD", refs["HEAD"]+"\n")
}

// formatPacked returns a packed-refs file of those refs that can be in one.
func formatPacked(refs gitrepo.Refs) string {
	var packed strings.Builder
	packed.WriteString("# pack-refs with: sorted \n")
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if name != "HEAD" && gitrepo.IsHash(refs[name]) {
			packed.WriteString(refs[name] + " " + name + "\n")
		}
	}
	return packed.String()
}

// operationFiles are what git keeps of a merge, pick or rebase that is under way.
var operationFiles = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply", "sequencer"}

// copyOperation gives the private folder the user's operation in the place of its own.
func (f folders) copyOperation() error {
	for _, name := range slices.Concat(operationFiles, []string{"MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "REBASE_HEAD", "ORIG_HEAD"}) {
		if err := f.private.RemoveAll(name); err != nil {
			return err
		}
		if err := f.own.copyTo(f.private, name); err != nil {
			return err
		}
	}
	return nil
}

// rules returns the files of patterns that a private folder has, by name.
func (f folders) rules(repo gitrepo.Repo, config gitrepo.Config) map[string]string {
	files := map[string]string{
		// A later pattern wins, as the repository's do over the user's own.
		"info/exclude":   userFile(repo, config, "core.excludesfile", "ignore", repo.Top) + "\n" + f.common.text("info/exclude") + "\n",
		globalAttributes: userFile(repo, config, "core.attributesfile", "attributes", repo.Top),
	}
	for name, from := range map[string]folder{"info/attributes": f.common, "info/sparse-checkout": f.own} {
		if from.has(name) {
			files[name] = from.text(name)
		}
	}
	return files
}

// GlobalIgnores returns the ignore rules that the user's global settings give a new repository.
// A sandbox may have written in the folders.
func GlobalIgnores(global gitrepo.Config, folders []string) string {
	return userFile(gitrepo.Repo{}, global, "core.excludesfile", "ignore", folders...)
}

// userFile returns the content of the file that a setting names, or else of git's default for it.
// It follows no link out of the folders, in which a sandbox may have made one.
func userFile(repo gitrepo.Repo, config gitrepo.Config, key, usual string, folders ...string) string {
	home, _ := os.UserHomeDir()
	name := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", usual)
	if slices.ContainsFunc(config, func(s gitrepo.Setting) bool { return s.Key == key }) {
		name = settingPath(repo, config.Get(key))
	}
	const maxLinks = 40
	for range maxLinks {
		if !filepath.IsAbs(name) {
			break
		}
		if !fspath.WithinAny(folders, name) {
			parent, err := filepath.EvalSymlinks(filepath.Dir(name))
			if err != nil {
				break
			}
			name = filepath.Join(parent, filepath.Base(name))
		}
		dir := filepath.Dir(name)
		if i := slices.IndexFunc(folders, func(folder string) bool { return fspath.Within(folder, name) }); i >= 0 {
			dir = folders[i]
		} else if target, err := os.Readlink(name); err == nil { // which is usual in a home folder
			if name = filepath.Clean(target); !filepath.IsAbs(target) {
				name = filepath.Join(dir, target)
			}
			continue
		}
		f, err := openFolder(dir)
		if err != nil {
			break
		}
		defer f.Close()
		return f.text(fspath.Relative(dir, name))
	}
	return ""
}

func settingPath(repo gitrepo.Repo, value string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(value) {
		return filepath.Clean(value)
	}
	return filepath.Join(repo.Top, value)
}
