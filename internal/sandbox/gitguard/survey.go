package gitguard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// maxBare limits the mounts spent on bare repositories. A project's tests may have hundreds.
const maxBare = 30

type survey struct {
	Layout
	folder   string
	readers  []Repo   // all whose settings count: Repos, those further up, and bare ones
	gitlinks []string // the submodules of all of them that are in the folder
	gitDirs  []string // what the sandbox will not see of the repositories
	seen     map[string]bool
	included map[string]gitrepo.Config
	needs    []need
	unsafe   error
}

// Survey finds what the host's git reads and runs in folder. marks are the entries named
// .git or HEAD below it, as absolute paths. It changes nothing. If no mounts can make the
// folder safe, it returns an [UnsafeError], and a layout that is good for a read-only mount.
func Survey(ctx context.Context, folder string, marks []string) (*Layout, error) {
	s := &survey{folder: folder, seen: map[string]bool{}, included: map[string]gitrepo.Config{}}
	marks = sorted(slices.Clone(marks))
	if err := s.findWorkingTrees(ctx, marks); err != nil {
		return nil, err
	}
	s.findGitDirs(ctx, marks)
	if err := s.readGlobal(ctx); err != nil {
		return nil, err
	}
	s.protectSettings(ctx)
	if s.meetNeeds(); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return &s.Layout, s.unsafe
}

// refuse notes the first reason why the folder cannot be live.
func (s *survey) refuse(format string, args ...any) {
	if s.unsafe == nil {
		s.unsafe = unsafef(format, args...)
	}
}

// A found working tree has yet to be read.
type found struct {
	Repo
	holder, outer bool
	gitlinks      []string
	err           error
}

func (s *survey) findWorkingTrees(ctx context.Context, marks []string) error {
	next := s.findAbove()
	var tops []string
	for _, mark := range marks {
		if filepath.Base(mark) == ".git" {
			tops = append(tops, filepath.Dir(mark))
		}
	}
	for next = append(next, s.reposAt(tops)...); len(next) > 0; next = s.reposAt(tops) {
		var group errgroup.Group
		group.SetLimit(8)
		for _, f := range next {
			group.Go(func() error {
				if f.Config, f.err = gitrepo.ReadConfig(ctx, f.Repo.Repo); f.err == nil {
					f.gitlinks, f.err = readGitlinks(ctx, f.Repo.Repo)
				}
				return nil
			})
		}
		_ = group.Wait() // each has its own error
		tops = nil
		for _, f := range next {
			if f.err != nil && (f.holder || ctx.Err() != nil) {
				return f.err
			}
			tops = append(tops, s.add(f)...)
		}
	}
	return nil
}

// findAbove returns the repository that holds the folder, and those that hold that one:
// their hooks and submodules can be in the folder too.
func (s *survey) findAbove() (all []*found) {
	for at := s.folder; ; at = filepath.Dir(at) {
		r, err := gitrepo.At(at)
		holder := len(all) == 0
		switch {
		case holder && (filepath.Base(at) == ".git" || isBare(at) && fspath.Kind(at+"/.git") == missing):
			s.refuse("it is part of the git folder %s", at)
			return nil
		case fspath.Kind(at+"/.git") == missing || err != nil:
		case holder && fspath.Within(r.Common, s.folder) && !fspath.Below(r.Common, r.Top):
			s.refuse("it is part of the git folder %s", r.Common)
			return nil
		case at == s.folder && fspath.Kind(at+"/.git") == fs.ModeSymlink:
			s.refuse("its .git is a link, which a sandbox could replace")
			s.hideGitDir(r.Common)
		default:
			s.seen[at] = true
			all = append(all, &found{Repo: Repo{Repo: r}, holder: holder, outer: !holder})
		}
		if at == "/" {
			return all
		}
	}
}

func (s *survey) reposAt(tops []string) (all []*found) {
	for _, top := range tops {
		dotGit := top + "/.git"
		if s.seen[top] || !fspath.Within(s.folder, top) || fspath.Kind(dotGit) == missing || follow(top).end != top {
			continue
		}
		s.seen[top] = true
		r, err := gitrepo.At(top)
		if err == nil && fspath.Kind(dotGit) != fs.ModeSymlink {
			all = append(all, &found{Repo: Repo{Repo: r}})
			continue
		}
		s.uncovered = append(s.uncovered, dotGit)
		if err == nil {
			all = append(all, &found{Repo: Repo{Repo: r}, outer: true})
		}
	}
	return all
}

// add takes in a working tree, and returns where it has others.
func (s *survey) add(f *found) (tops []string) {
	dotGit := f.Top + "/.git"
	if f.err != nil {
		// Git cannot work in it either, until someone repairs it.
		if fspath.Kind(dotGit) == fs.ModeDir {
			s.hideGitDir(dotGit)
		} else if fspath.Below(s.folder, dotGit) {
			s.uncovered = append(s.uncovered, dotGit)
		}
		return nil
	}
	s.readers = append(s.readers, f.Repo)
	if !f.outer {
		s.Repos, s.gitDirs = append(s.Repos, f.Repo), append(s.gitDirs, dotGit)
		s.pin(dotGit)
	}
	if f.Common != dotGit {
		s.hideGitDir(f.Common)
	}
	for _, path := range f.gitlinks {
		if fspath.Within(s.folder, path) {
			s.gitlinks, tops = append(s.gitlinks, path), append(tops, path)
		}
	}
	linked, _ := os.ReadDir(f.Common + "/worktrees")
	for _, entry := range linked {
		if path := backlink(filepath.Join(f.Common, "worktrees", entry.Name())); path != "" {
			tops = append(tops, filepath.Dir(path))
		}
	}
	return tops
}

func (s *survey) hideGitDir(dir string) {
	if fspath.Below(s.folder, dir) {
		s.Empty, s.gitDirs = append(s.Empty, dir), append(s.gitDirs, dir)
	}
}

func (s *survey) pin(path string) {
	if fspath.Below(s.folder, path) {
		s.Pinned = append(s.Pinned, path)
	}
}

// credentials matches settings that may hold one.
var credentials = regexp.MustCompile(`(?i)https?://[^/\s]*@|://[^/\s]*:[^/\s]*@|://\S*\?|header|credential|token|pass|secret|cookie`)

// findGitDirs finds the git folders that belong to no working tree.
func (s *survey) findGitDirs(ctx context.Context, marks []string) {
	var dirs []string
	for _, mark := range marks {
		if dir := filepath.Dir(mark); filepath.Base(mark) == "HEAD" && fspath.Below(s.folder, dir) && !fspath.WithinAny(s.gitDirs, dir) && isBare(dir) {
			dirs = append(dirs, dir)
		}
	}
	for _, dir := range sorted(dirs) {
		if fspath.WithinAny(s.gitDirs, dir) {
			continue
		}
		text := readSmall(dir+"/config", maxConfig)
		settings, understood := parseConfig(text)
		plain := understood && !slices.ContainsFunc(settings, func(s setting) bool { return !s.harmless() && !s.isURL() })
		bare := Repo{Repo: gitrepo.Repo{GitDir: dir, Common: dir}}
		if !plain {
			bare.Config, _ = gitrepo.ReadConfig(ctx, bare.Repo) // what git cannot read, it does not obey
		}
		s.readers = append(s.readers, bare)
		switch {
		case credentials.MatchString(text) || fspath.Kind(dir+"/modules") != missing:
			s.hideGitDir(dir)
		case len(s.ReadOnly) < maxBare:
			s.ReadOnly, s.gitDirs = append(s.ReadOnly, dir), append(s.gitDirs, dir)
		default:
			s.uncovered, s.gitDirs = append(s.uncovered, dir), append(s.gitDirs, dir)
		}
	}
}

// readGlobal finds the settings that a new repository would have.
func (s *survey) readGlobal(ctx context.Context) error {
	if len(s.Repos) > 0 {
		s.Global = slices.DeleteFunc(slices.Clone(s.Repos[0].Config), func(s gitrepo.Setting) bool {
			return s.Scope == "local" || s.Scope == "worktree"
		})
		return nil
	}
	var err error
	if s.Global, err = gitrepo.ReadConfig(ctx, gitrepo.Repo{}); errors.Is(err, exec.ErrNotFound) {
		return nil
	}
	return err
}

// readGitlinks returns where the index has submodules, which git status enters.
func readGitlinks(ctx context.Context, r gitrepo.Repo) (paths []string, _ error) {
	index, err := os.ReadFile(r.GitDir + "/index")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	size := 20
	if r.ObjectFormat() == "sha256" {
		size = 32
	}
	extensions, ok := scanIndex(index, size, func(name []byte, mode uint32) {
		if mode == modeGitlink {
			paths = append(paths, filepath.Join(r.Top, string(name)))
		}
	})
	// A split index and a sparse one keep some of their entries elsewhere.
	if ok && !bytes.HasPrefix(extensions, []byte("link")) && !bytes.Contains(extensions, []byte("sdir\x00\x00\x00\x00")) {
		return paths, nil
	}
	out, err := gitrepo.Output(gitrepo.Query(ctx, r, "ls-files", "--stage", "-z"))
	paths = nil
	for line := range strings.SplitSeq(string(out), "\x00") {
		if about, name, _ := strings.Cut(line, "\t"); strings.HasPrefix(about, "160000 ") {
			paths = append(paths, filepath.Join(r.Top, name))
		}
	}
	return paths, err
}

// backlink returns the .git file of the linked worktree whose git folder is dir, or "".
func backlink(dir string) string {
	if path := strings.TrimRight(readSmall(dir+"/gitdir", maxPath), "\r\n"); path != "" {
		return follow(from(dir, path)).end
	}
	return ""
}

// base returns the folder in which git runs a repository's hooks and programs.
func (r Repo) base() string { return cmp.Or(r.Top, r.GitDir) }

func isBare(dir string) bool {
	return fspath.Kind(dir+"/HEAD") != missing && fspath.Kind(dir+"/objects") != missing && fspath.Kind(dir+"/refs") != missing
}
