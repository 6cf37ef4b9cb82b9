package gitguard

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// The limits on a folder that gets a stand-in. A larger one is where people work.
const (
	maxPrivateEntries = 500
	maxPrivateBytes   = 32 << 20
)

// maxIncludeDepth is git's own limit.
const maxIncludeDepth = 10

// A need is a folder whose content the host's git would obey.
type need struct {
	dir       string
	why       string // a clause for the user
	submodule bool
}

// programKeys are the settings whose value git runs, by itself or as part of an everyday command.
var programKeys = regexp.MustCompile(`^(core\.(fsmonitor|pager|editor|askpass|sshcommand|gitproxy|alternaterefscommand)|` +
	`sequence\.editor|pager\.[^.]*|diff\.external|interactive\.difffilter|gc\.recentobjectshook|` +
	`filter\..*\.(clean|smudge|process)|diff\..*\.(textconv|command)|merge\..*\.driver|` +
	`gpg\.(.*\.)?(program|defaultkeycommand)|credential\.(.*\.)?helper|(hook|trailer)\..*\.(command|cmd)|` +
	`lfs\.(customtransfer|extension)\..*\.(path|clean|smudge))$`)

func isInclude(key string) bool {
	return key == "include.path" || strings.HasPrefix(key, "includeif.") && strings.HasSuffix(key, ".path")
}

// protectSettings collects the needs of all settings, hooks and submodules.
func (s *survey) protectSettings(ctx context.Context) {
	for _, path := range s.gitlinks {
		if !slices.ContainsFunc(s.Repos, func(r Repo) bool { return r.Top == path }) {
			s.protectPath(path, true, need{why: "git status would enter the submodule " + s.name(path), submodule: true})
		}
	}
	user := expandHome("~")
	for _, file := range []string{
		user + "/.gitconfig", cmp.Or(os.Getenv("XDG_CONFIG_HOME"), user+"/.config") + "/git/config",
		os.Getenv("GIT_CONFIG_GLOBAL"), os.Getenv("GIT_CONFIG_SYSTEM"),
	} {
		s.protectConfigFile(file)
	}
	for _, setting := range s.withIncludes(ctx, s.Global, 0) {
		s.protectSetting(setting, "")
		s.override(setting)
	}
	for _, r := range s.readers {
		if target, ok := pointerTarget(readSmall(r.Top+"/.git", maxPath)); ok && r.Top != "" {
			s.protectWay(follow(from(r.Top, target)), "the way to the git folder of "+s.name(r.Top)+" has a link")
		}
		s.protectConfigFile(r.Common + "/config")
		s.protectConfigFile(r.GitDir + "/config.worktree")
		s.protectHooks(r.Common + "/hooks")
		for _, setting := range s.withIncludes(ctx, r.Config, 0) {
			s.protectSetting(setting, r.base())
		}
	}
}

// withIncludes adds the settings of included files whose condition is not met. A branch
// or a new repository may meet it later.
func (s *survey) withIncludes(ctx context.Context, config gitrepo.Config, depth int) gitrepo.Config {
	all := slices.Clone(config)
	for _, setting := range config {
		if !isInclude(setting.Key) || depth > maxIncludeDepth {
			continue
		}
		file := includedFile(setting)
		if slices.ContainsFunc(config, func(s gitrepo.Setting) bool { return s.File == file }) || fspath.Kind(follow(file).end) != regular {
			continue
		}
		if _, read := s.included[file]; !read {
			s.included[file] = nil // a file may include itself
			out, _ := gitrepo.Query(ctx, gitrepo.Repo{}, "config", "--file", file, "--no-includes", "--list", "--null").Output()
			var settings gitrepo.Config // git obeys a broken file as far as it lists it
			for entry := range strings.SplitSeq(string(out), "\x00") {
				key, value, _ := strings.Cut(entry, "\n")
				settings = append(settings, gitrepo.Setting{File: file, Key: key, Value: value})
			}
			s.included[file] = s.withIncludes(ctx, settings, depth+1)
		}
		all = append(all, s.included[file]...)
	}
	return all
}

func includedFile(setting gitrepo.Setting) string {
	dir, _ := filepath.Split(setting.File) // not cleaned, since ".." may come after a link
	return from(strings.TrimSuffix(dir, "/"), expandHome(setting.Value))
}

// protectSetting takes a setting of the repository whose programs run in base. Without a
// base, only absolute paths count.
func (s *survey) protectSetting(setting gitrepo.Setting, base string) {
	s.protectConfigFile(setting.File)
	switch value := expandHome(setting.Value); {
	case value == "":
	case isInclude(setting.Key):
		s.protectConfigFile(includedFile(setting))
	case setting.Key == "core.hookspath" && (base != "" || filepath.IsAbs(value)):
		s.protectHooks(from(base, value))
	case setting.Key == "init.templatedir" && filepath.IsAbs(value):
		s.templates = value
		s.protectPath(value, true, need{why: "git copies hooks from " + s.name(value)})
	case programKeys.MatchString(setting.Key):
		s.protectCommand(setting.Key, setting.Value, base)
	}
}

func (s *survey) protectConfigFile(file string) {
	if filepath.IsAbs(file) && !s.seen[file] {
		s.seen[file] = true
		s.protectPath(file, false, need{why: "git reads settings from " + s.name(follow(file).end)})
	}
}

func (s *survey) protectCommand(key, value, base string) {
	c := readCommand(value)
	// Like any hook, one that is a setting is there to run the project's own files.
	if c.runsProject != "" && fspath.Within(s.folder, base) && !strings.HasPrefix(key, "hook.") {
		s.needs = append(s.needs, need{dir: s.folder, why: "git's setting " + key + " runs " + c.runsProject})
	}
	for _, name := range c.searched {
		if path, err := exec.LookPath(name); err == nil {
			c.programs = append(c.programs, path)
		}
	}
	for i, file := range slices.Concat(c.programs, c.arguments) {
		if base == "" && !filepath.IsAbs(file) {
			continue
		}
		file = from(base, file)
		if i >= len(c.programs) && fspath.Kind(follow(file).end) != regular {
			continue
		}
		why := "git's setting " + key + " runs " + s.name(filepath.Clean(file))
		if env := follow(filepath.Dir(filepath.Dir(file))).end; fspath.Kind(env+"/pyvenv.cfg") == regular {
			s.protectPython(env, why)
		} else if strings.Contains(file, "/node_modules/") && fspath.Below(s.folder, follow(file).end) {
			s.needs = append(s.needs, need{dir: s.folder, why: why})
		}
		s.protectPath(file, false, need{why: why})
	}
}

// protectPython takes an environment, whose programs load code from all over it, and from
// the folders of packages that are installed as editable.
func (s *survey) protectPython(env, why string) {
	if fspath.Below(s.folder, env) {
		s.ReadOnly, s.gitDirs = append(s.ReadOnly, env), append(s.gitDirs, env)
		s.pin(env)
	}
	lists, _ := fs.Glob(os.DirFS(env), "lib/*/site-packages/*.pth") // the pattern is sound
	for _, list := range lists {
		for line := range strings.Lines(readSmall(env+"/"+list, maxConfig)) {
			dir := follow(from(filepath.Dir(env+"/"+list), strings.TrimSpace(line))).end
			if fspath.Within(s.folder, dir) && !fspath.Within(env, dir) {
				s.needs = append(s.needs, need{dir: s.folder, why: why + " with the modules in " + s.name(dir)})
			}
		}
	}
}

// override notes a global setting that would run a file of any new working tree.
func (s *survey) override(global gitrepo.Setting) {
	if !runsFileOfTree(setting{global.Key, global.Value}) {
		return
	}
	cancel := []setting{{global.Key, ""}}
	if global.Key == "core.hookspath" {
		cancel[0].Value = os.DevNull
	} else if strings.HasPrefix(global.Key, "filter.") { // so that git fails, and commits nothing unfiltered
		cancel = append(cancel, setting{global.Key[:strings.LastIndexByte(global.Key, '.')] + ".required", "true"})
	}
	for _, c := range cancel {
		if !slices.Contains(s.overrides, c) {
			s.overrides = append(s.overrides, c)
		}
	}
}

// runsFileOfTree reports whether a setting runs a file of whichever working tree it is used in.
func runsFileOfTree(s setting) bool {
	inTree := func(path string) bool {
		return !filepath.IsAbs(path) && !fspath.Within(".git/hooks", filepath.Clean(path))
	}
	if s.Key == "core.hookspath" {
		return s.Value != "" && inTree(expandHome(s.Value))
	}
	c := readCommand(s.Value)
	return programKeys.MatchString(s.Key) && (c.runsProject != "" || slices.ContainsFunc(c.programs, inTree))
}

func (s *survey) protectHooks(dir string) {
	end := follow(dir).end
	if s.seen[dir+"/"] {
		return
	}
	s.seen[dir+"/"] = true
	why := "git runs the hooks in " + s.name(end)
	s.protectPath(dir, true, need{why: why})
	// Husky's hooks are in .husky/_, and run the scripts in .husky.
	if filepath.Base(end) == "_" {
		end = filepath.Dir(end)
		s.protectPath(end, true, need{why: why})
	}
	left := maxPrivateEntries
	_ = filepath.WalkDir(end, func(path string, entry fs.DirEntry, err error) error { // it returns no error
		if left--; left < 0 {
			return fs.SkipAll
		}
		if err == nil && entry.Type() == fs.ModeSymlink {
			target := follow(path).end
			s.protectPath(path, fspath.Kind(target) == fs.ModeDir, need{why: "the hook " + s.name(path) + " is a link to " + s.name(target)})
		}
		return nil
	})
}

// protectPath notes what keeps the sandbox from changing where path leads and what is there.
// A file needs its whole folder, since a mount on a file ends when the host replaces the file.
func (s *survey) protectPath(path string, isDir bool, n need) {
	way := follow(path)
	s.protectWay(way, n.why+", by way of a link")
	if fspath.WithinAny(s.gitDirs, way.end) {
		return
	}
	n.dir = way.end
	if kind := fspath.Kind(n.dir); !isDir || kind != fs.ModeDir && kind != missing {
		n.dir = filepath.Dir(n.dir)
	}
	// Below a file, the folder cannot be made.
	for _, step := range way.steps {
		if step.kind == regular && fspath.Within(step.path, n.dir) {
			n.dir = filepath.Dir(step.path)
		}
	}
	if fspath.Within(s.folder, n.dir) {
		s.needs = append(s.needs, n)
	}
}

func (s *survey) protectWay(way way, why string) {
	for _, step := range way.steps {
		switch {
		case !fspath.Below(s.folder, step.path) || fspath.WithinAny(s.gitDirs, step.path):
		case step.kind == fs.ModeSymlink:
			s.needs = append(s.needs, need{dir: filepath.Dir(step.path), why: why})
		case fspath.Within(step.path, way.end):
		case step.kind == fs.ModeDir:
			s.pin(step.path)
		default:
			s.needs = append(s.needs, need{dir: filepath.Dir(step.path), why: why})
		}
	}
}

// meetNeeds turns the needs into as few mounts as will do.
func (s *survey) meetNeeds() {
	slices.SortStableFunc(s.needs, func(a, b need) int { return cmp.Compare(a.dir, b.dir) })
	for _, n := range s.needs {
		if !n.submodule {
			s.submodules = slices.DeleteFunc(s.submodules, func(dir string) bool { return fspath.Within(dir, n.dir) })
		}
		switch {
		case fspath.WithinAny(s.Private, n.dir) || fspath.WithinAny(s.gitDirs, n.dir):
		case n.dir == s.folder:
			s.refuse("%s, which a sandbox could change", n.why)
		case !isSmall(n.dir):
			s.refuse("%s, and %s is too large to keep from a sandbox", n.why, s.name(n.dir))
		case slices.ContainsFunc(s.gitDirs, func(dir string) bool { return fspath.Below(n.dir, dir) && fspath.Kind(dir) == fs.ModeDir }):
			s.refuse("%s, and %s has a repository in it", n.why, s.name(n.dir))
		default:
			if s.Private = append(s.Private, n.dir); n.submodule {
				s.submodules = append(s.submodules, n.dir)
			}
		}
	}
	s.Repos = slices.DeleteFunc(s.Repos, func(r Repo) bool { return fspath.WithinAny(s.Private, r.Top) })
	// These are below a mount already.
	covered := func(path string) bool {
		return slices.ContainsFunc(slices.Concat(s.Private, s.gitDirs), func(dir string) bool { return fspath.Below(dir, path) })
	}
	s.ReadOnly, s.Empty = slices.DeleteFunc(sorted(s.ReadOnly), covered), slices.DeleteFunc(sorted(s.Empty), covered)
	s.Pinned = slices.DeleteFunc(sorted(slices.Concat(s.Pinned, s.Private, s.Empty)), covered)
	s.Empty = slices.DeleteFunc(s.Empty, func(dir string) bool {
		return slices.ContainsFunc(s.Repos, func(r Repo) bool { return r.GitDir == dir }) // its private git folder goes there
	})
}

func isSmall(dir string) bool {
	entries, size := 0, int64(0)
	small := func() bool { return entries <= maxPrivateEntries && size <= maxPrivateBytes }
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // it returns no error
		if info, err := os.Lstat(path); err == nil && path != dir {
			entries, size = entries+1, size+info.Size()
		}
		if !small() {
			return fs.SkipAll
		}
		return nil
	})
	return small()
}

// name returns a path as the user would write it in the folder.
func (s *survey) name(path string) string { return strings.TrimPrefix(path, s.folder+"/") }
