package gitguard

import (
	"context"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A Judge tells, by content alone, which files of a git folder a guard would leave as they are.
// It is for files that are about to be written where no guard may be watching. In doubt it says no.
type Judge struct{ overrides []setting }

// NewJudge returns a judge for the user's global settings.
func NewJudge(ctx context.Context) (Judge, error) {
	global, err := gitrepo.ReadConfig(ctx, gitrepo.Repo{})
	s := &survey{}
	for _, setting := range global {
		s.override(setting)
	}
	return Judge{s.overrides}, err
}

// IsGitFolder reports whether git may take a folder with that name, and those entries, for a git folder.
// A linked worktree has the HEAD, and its common folder the rest.
func IsGitFolder(name string, has func(entry string) bool) bool {
	return isAny(name, ".git") || has("HEAD") && has("commondir") || has("objects") && has("refs") && (has("HEAD") || has("worktrees"))
}

// Inert reports whether a regular file makes git run nothing and write nowhere else. name is
// its path in the git folder, and content is called only if that does not settle it.
func (j Judge) Inert(name string, content func() []byte) bool {
	name = strings.ToLower(name)
	first, rest, _ := strings.Cut(name, "/")
	switch {
	case asideSuffix.MatchString(name), first == "hooks" && strings.HasSuffix(rest, ".sample") && !strings.Contains(rest, "/"):
		return true
	case isAny(first, "hooks", "remotes", "branches", "commondir"), usualOptions[name] != nil, name == "rebase-merge/git-rebase-todo":
		return false
	case name == "config" || name == "config.worktree":
		settings, understood := parseConfig(string(content()))
		return understood && !slices.ContainsFunc(settings, func(s setting) bool {
			overridden := slices.ContainsFunc(j.overrides, func(o setting) bool { return o.Key == s.Key })
			harmless := s.harmless() && s.Key != "extensions.objectformat" || s.isURL() && networkURL.MatchString(s.Value)
			return !slices.Contains(j.overrides, s) && (overridden || !harmless)
		})
	case name == "index" || strings.HasPrefix(name, "sharedindex."):
		index := content()
		return len(index) > 0 && isSafeIndex(index, 20)
	}
	return true
}

// Cancels reports whether a repository with that config is free of the user's global settings
// that would run files of its working tree.
func (j Judge) Cancels(config []byte) bool {
	settings, _ := parseConfig(string(config))
	return !slices.ContainsFunc(j.overrides, func(o setting) bool { return !slices.Contains(settings, o) })
}
