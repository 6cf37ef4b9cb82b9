// Package gitguard keeps the host's git from running what a sandbox writes in a live folder.
//
// [Survey] finds all that the user's git reads as settings or runs there, so that mounts
// can keep it out of the sandbox's reach. A [Guard] deals with what no mount can cover:
// repositories that appear while the sandbox runs. It reads those itself and runs no git
// on them before they are disarmed.
package gitguard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A Repo is a repository of the user's, with the settings that the user's git has in it.
type Repo struct {
	gitrepo.Repo
	Config gitrepo.Config
}

// A Layout says what must be mounted over a live folder. Its paths are absolute and have no links.
type Layout struct {
	// Repos get a private git folder each: the one that holds the folder, if any, then
	// nested working trees and submodules.
	Repos []Repo
	// Private are folders that get a stand-in, which starts as a copy. [Open] makes those that are missing.
	Private []string
	// ReadOnly are folders that the sandbox may read but not change.
	ReadOnly []string
	// Empty are folders that get an empty stand-in: git folders, whose settings may hold tokens.
	Empty []string
	// Pinned are paths that must not be renamed or replaced, nor the folders above them.
	Pinned []string
	// Hidden is for the caller to fill in: the paths that it covers for other reasons. What is in them stays the user's.
	Hidden []string
	// Global are the settings that a new repository would have.
	Global gitrepo.Config

	submodules []string  // those of Private that are there only to keep a .git out
	uncovered  []string  // git folders and .git files of the user's that are watched instead
	overrides  []setting // what a new repository needs to cancel the user's global settings
	templates  string    // the user's init.templateDir
}

// An UnsafeError says why a folder cannot be both writable and safe.
type UnsafeError struct{ Reason string }

func (e *UnsafeError) Error() string { return e.Reason }

func unsafef(format string, args ...any) error {
	return &UnsafeError{oneLine(fmt.Sprintf(format, args...))}
}

func oneLine(s string) string { return strings.ReplaceAll(fault.Printable(s), "\n", `\n`) }

func sorted(paths []string) []string {
	slices.Sort(paths)
	return slices.Compact(paths)
}
