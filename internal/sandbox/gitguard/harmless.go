package gitguard

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// harmlessNames are the settings that name no program and no file, whatever their value.
// A section that ends in ".*" has any subsection.
var harmlessNames = map[string]string{
	"core": "filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol safecrlf sparsecheckout " +
		"sparsecheckoutcone sharedrepository untrackedcache splitindex quotepath abbrev whitespace compression " +
		"commitgraph preloadindex longpaths trustctime checkstat",
	"extensions":  "worktreeconfig relativeworktrees preciousobjects",
	"remote.*":    "fetch push mirror tagopt prune partialclonefilter followremotehead skipdefaultupdate gh-resolved",
	"branch.*":    "merge rebase description vscode-merge-base gh-merge-base",
	"branch":      "autosetupmerge autosetuprebase sort",
	"submodule":   "active",
	"submodule.*": "active branch ignore shallow",
	"user":        "name email useconfigonly",
	"author":      "name email",
	"committer":   "name email",
	"init":        "defaultbranch",
	"pull":        "rebase ff",
	"push":        "default autosetupremote followtags",
	"fetch":       "prune",
	"merge":       "conflictstyle ff",
	"rebase":      "autostash autosquash updaterefs",
	"rerere":      "enabled",
	"diff":        "renames algorithm",
	"status":      "showuntrackedfiles",
	"color":       "ui",
	"gc":          "auto autodetach",
	"maintenance": "auto",
	"index":       "sparse version",
	"feature":     "manyfiles",
	"receive":     "denycurrentbranch denynonfastforwards denydeletes",
	"filter.*":    "required",
	"lfs":         "repositoryformatversion",
	"lfs.*":       "access locksverify",
}

// harmlessValues matches KEY=VALUE for the settings that are harmless with some values.
var harmlessValues = regexp.MustCompile(`^(advice\.\w+=\w+|core\.repositoryformatversion=[01]|core\.hookspath=/dev/null|` +
	`(core\.fsmonitor|commit\.gpgsign|tag\.gpgsign)=false|extensions\.objectformat=(sha1|sha256)|extensions\.refstorage=(files|reftable)|` +
	`submodule\.[^=]*\.update=(checkout|rebase|merge|none)|` +
	`filter\.lfs\.(clean|smudge|process)=git-lfs (clean|smudge|filter-process)( --skip)?( -- %f)?|` +
	`(filter|diff)\.git-crypt[\w-]*\.(clean|smudge|textconv)="(/usr/bin/)?git-crypt" (clean|smudge|diff)( --key-name=[\w-]+)?)$`)

// harmless reports whether a setting is so in any repository.
func (s setting) harmless() bool {
	section, subsection, name := s.parts()
	if subsection != "" {
		section += ".*"
	}
	return slices.Contains(strings.Fields(harmlessNames[section]), name) ||
		!strings.Contains(s.Key, "=") && harmlessValues.MatchString(s.Key+"="+s.Value)
}

// arms reports whether a setting is known to make git run something.
func (s setting) arms() bool {
	return programKeys.MatchString(s.Key) || isInclude(s.Key) || s.Key == "core.hookspath"
}

var urlKeys = regexp.MustCompile(`^(remote\..*\.(url|pushurl)|submodule\..*\.url|branch\..*\.(remote|pushremote)|remote\.pushdefault)$`)

// isURL reports whether git may take the value for the address of another repository.
func (s setting) isURL() bool { return urlKeys.MatchString(s.Key) }

var networkURL = regexp.MustCompile(`^((https?|ssh|git)://[^-\s]|[\w.][\w.@-]*:([^:/\s]|/[^/\s]))[^\x00-\x1f]*$`)

// localPath returns the path that a URL names, if it names one plainly.
func localPath(url string) (string, bool) {
	if strings.HasPrefix(url, "file:///") {
		url = url[len("file://"):]
	}
	return url, url != "" && !gitrepo.IsURL(url) && !strings.ContainsAny(url[:1], "-~") && !strings.Contains(url, "%") && len(url) < maxPath
}

// lfsHook matches the hooks that Git LFS installs by itself, in the wordings that it has had.
var lfsHook = regexp.MustCompile(`^#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ (echo >&2|printf >&2 "\\n%s\\n\\n") ` +
	`"([\w '.,()/-]|\\n)*"; exit 2; \}\ngit lfs (pre-push|post-checkout|post-commit|post-merge) "\$@"\n?$`)
