package dockerfile

import (
	"path"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// A pick is an entry to copy.
type pick struct {
	source   string
	name     string // relative to the target
	inFolder bool   // it was picked as part of a folder
}

// pick returns what the sources stand for, each folder before what it holds.
func (c copying) pick() (picked []pick, from tree, err error) {
	if from, err = c.from.tree(); err != nil {
		return nil, nil, err
	}
	p := &picker{from: from, names: sync.OnceValue(func() []string { return sortedKeys(from) }), literal: c.literal}
	if p.excluded, err = patternmatcher.New(c.excludes); err != nil {
		return nil, nil, fault.Inputf("--exclude: %w", err)
	}
	for _, pattern := range c.sources {
		if c.parents {
			err = p.withParents(pattern)
		} else {
			err = p.source(pattern)
		}
		if err == nil && len(p.picked) > layer.DefaultMaxEntries {
			err = fault.Inputf("there are more than %d entries to copy", layer.DefaultMaxEntries)
		}
		if err != nil {
			return nil, nil, fault.Input(err)
		}
	}
	return p.picked, from, nil
}

type picker struct {
	from     tree
	names    func() []string // of from, sorted
	literal  bool
	excluded *patternmatcher.PatternMatcher
	picked   []pick
}

func (p *picker) add(one pick) error {
	skip, err := p.excluded.MatchesOrParentMatches(strings.TrimPrefix(one.name, "/"))
	if !skip {
		p.picked = append(p.picked, one)
	}
	return err
}

func (p *picker) missing(pattern string) error {
	return fault.Hint(fault.Inputf("there is no %s to copy", pattern),
		"a build sees only its context, less what .dockerignore names and, with --image, the files that are hidden from sandboxes")
}

func (p *picker) source(pattern string) (err error) {
	matches := []string{pattern}
	if !p.literal {
		if matches, err = p.from.glob(pattern); err != nil {
			return fault.Inputf("%s: %w", pattern, err)
		}
	}
	for _, match := range matches {
		source, err := p.from.resolve(match)
		switch {
		case err != nil:
			return fault.Inputf("%s: %w", pattern, err)
		case len(p.picked) > layer.DefaultMaxEntries:
			return nil
		case p.from.isDir(source):
			for _, name := range below(p.names(), source) {
				if err := p.add(pick{name, strings.TrimPrefix(name, source), true}); err != nil {
					return err
				}
			}
		case p.from[source] == nil:
			return p.missing(pattern)
		default:
			if err := p.add(pick{source, path.Base(match), false}); err != nil {
				return err
			}
		}
	}
	return nil
}

// withParents picks a source under its path from the top, or from where the source has "/./".
func (p *picker) withParents(pattern string) error {
	top, rest, found := strings.Cut(pattern, "/./")
	if !found {
		top, rest = "/", pattern
	}
	top, err := p.from.resolve(top)
	if err != nil {
		return fault.Inputf("%s: %w", pattern, err)
	}
	rest = strings.TrimPrefix(path.Clean("/"+rest), "/")
	if rest == "" {
		rest = "*"
	}
	matcher, err := patternmatcher.New([]string{rest})
	if err != nil {
		return fault.Inputf("%s: %w", pattern, err)
	}
	wanted := map[string]bool{}
	for _, name := range below(p.names(), top) {
		matches, err := matcher.MatchesOrParentMatches(strings.TrimPrefix(name[len(top):], "/"))
		if err != nil {
			return fault.Inputf("%s: %w", pattern, err)
		}
		for ; matches && name != top && !wanted[name]; name = path.Dir(name) {
			wanted[name] = true
		}
	}
	if len(wanted) == 0 && !strings.ContainsAny(rest, "*?[") {
		return p.missing(pattern)
	}
	for _, name := range sortedKeys(wanted) {
		if err := p.add(pick{name, name[len(top):], true}); err != nil {
			return err
		}
	}
	return nil
}
