// Package gitfilter keeps files that are under one of git's filters, such as Git LFS or
// git-crypt, from being committed unfiltered. It runs none of the user's filters.
//
// [Install] sets up a sandbox's private git folder. [Drivers.Check] and [CopyLFS] are for
// taking commits from it, and do not rely on that.
package gitfilter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/sys/gitlfs"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/wire/filtertable"
)

// A Kind says what agentbox knows about a filter.
type Kind string

// The kinds of filter. The guest's filter takes them as its argument.
const (
	LFS   Kind = "lfs"
	Crypt Kind = "git-crypt"
	Other Kind = "other" // nothing is known about what it stores
)

// Drivers are the filters that the user's git runs when it stores a file, by name.
type Drivers map[string]Kind

// DriversIn returns the filters that config defines.
func DriversIn(config gitrepo.Config) Drivers {
	drivers := Drivers{}
	extended := slices.ContainsFunc(config, func(s gitrepo.Setting) bool { return strings.HasPrefix(s.Key, "lfs.extension.") })
	for _, setting := range config {
		rest, isFilter := strings.CutPrefix(setting.Key, "filter.")
		dot := strings.LastIndex(rest, ".")
		if !isFilter || dot <= 0 {
			continue
		}
		name := rest[:dot]
		switch commands := config.Get("filter."+name+".clean") + config.Get("filter."+name+".process"); {
		case commands == "":
		case strings.Contains(commands, "git-crypt"):
			drivers[name] = Crypt
		case (strings.Contains(commands, "git-lfs") || strings.Contains(commands, "git lfs")) && !extended:
			drivers[name] = LFS
		default:
			drivers[name] = Other
		}
	}
	return drivers
}

// Named returns the names of the drivers that are of one of the kinds, in order.
func (d Drivers) Named(kinds ...Kind) (names []string) {
	for name, kind := range d {
		if slices.Contains(kinds, kind) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// HeadSize is how much of a blob's start [Drivers.Check] needs.
const HeadSize = gitlfs.MaxPointer + 1

// Check returns an error unless a blob that starts with head is in the form that the filter stores.
func (d Drivers) Check(filter string, head []byte) error {
	_, isPointer := gitlfs.ParsePointer(head)
	switch kind := d[filter]; {
	case kind == "" || len(head) == 0:
	case kind == LFS && !isPointer:
		return errors.New("is under Git LFS, but is not stored as a pointer")
	case kind == Crypt && !filtertable.IsEncrypted(head):
		return errors.New("is under git-crypt, but is not encrypted")
	case kind == Other:
		return fmt.Errorf("is under the filter %q, which runs only outside the sandbox", filter)
	}
	return nil
}

// queryTimeout ends a query that waits on a FIFO, which a sandbox may have put in the place
// of a .gitattributes.
const queryTimeout = time.Minute

// UsersFilters returns the filter that the user's git has for each of the paths that has one:
// by the attributes in the index, or else by those in the working tree.
func (d Drivers) UsersFilters(ctx context.Context, repo gitrepo.Repo, paths []string) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	filters := map[string]string{}
	if len(paths) == 0 {
		return filters, nil
	}
	for _, source := range []string{"--no-cached", "--cached"} {
		git := gitrepo.Query(ctx, repo, "check-attr", source, "-z", "--stdin", "filter")
		git.Stdin = strings.NewReader(strings.Join(paths, "\x00") + "\x00")
		out, err := gitrepo.Output(git)
		if err != nil {
			return nil, fmt.Errorf("read git's attributes: %w", err)
		}
		d.ReadAttributes(string(out), filters)
	}
	return filters, nil
}

// ReadAttributes adds to filters the paths that have a driver, from the output of
// `git check-attr -z filter`.
func (d Drivers) ReadAttributes(out string, filters map[string]string) {
	for fields := strings.Split(out, "\x00"); len(fields) >= 3; fields = fields[3:] {
		if d[fields[2]] != "" {
			filters[fields[0]] = fields[2]
		}
	}
}
