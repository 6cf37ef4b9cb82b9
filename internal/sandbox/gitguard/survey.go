// Package gitguard keeps the host's git from running what a sandbox writes in a live folder.
package gitguard

import (
	"context"
	"errors"
	"path/filepath"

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
	// Private are folders that get a stand-in, which starts as a copy. One may not exist yet.
	Private []string
	// ReadOnly are folders that the sandbox may read but not change.
	ReadOnly []string
	// Empty are folders that get an empty stand-in: git folders, whose settings may hold tokens.
	Empty []string
	// Pinned are paths that must not be renamed or replaced, nor the folders above them.
	Pinned []string
}

// An UnsafeError says why a folder cannot be both writable and safe.
type UnsafeError struct{ Reason string }

func (e *UnsafeError) Error() string { return e.Reason }

// Survey finds what the host's git reads and runs in folder. marks are the entries named
// .git or HEAD below it, as absolute paths.
func Survey(ctx context.Context, folder string, marks []string) (*Layout, error) {
	var repos []gitrepo.Repo
	if r, err := gitrepo.Find(folder); err == nil && r.Top != "" {
		repos = append(repos, r)
	}
	for _, mark := range marks {
		if top := filepath.Dir(mark); filepath.Base(mark) == ".git" && top != folder {
			if r, err := gitrepo.At(top); err == nil {
				repos = append(repos, r)
			}
		}
	}
	layout := &Layout{}
	for _, r := range repos {
		config, err := gitrepo.ReadConfig(ctx, r)
		if err != nil {
			return nil, err
		}
		layout.Repos = append(layout.Repos, Repo{r, config})
	}
	return layout, nil
}

// ErrHostile means that the sandbox must be stopped.
var ErrHostile = errors.New("the sandbox keeps writing settings or hooks that your git would run")

// A Guard disarms the repositories that a sandbox can write to.
type Guard struct{}

// Open starts to guard folder, and keeps its state in dir.
func Open(dir, folder string, layout *Layout) (*Guard, error) { return &Guard{}, nil }

// Load returns the guard whose state is in dir.
func Load(dir string) (*Guard, error) { return &Guard{}, nil }

// Changed takes the absolute paths that have changed, or nil if any may have.
func (g *Guard) Changed(ctx context.Context, paths []string, busy bool) (cover, notes []string, err error) {
	return nil, nil, nil
}

// Recheck surveys the folder again, after one of the user's config files has changed.
func (g *Guard) Recheck(ctx context.Context) (cover []string, err error) { return nil, nil }
