package dockerfile

import (
	"archive/tar"
	"context"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// A copying is a COPY with its arguments expanded.
type copying struct {
	from    files
	sources []string
	target  string // absolute; with a trailing slash if it must be a folder
	mode    string
	owner   string
}

// A pick is an entry to copy.
type pick struct {
	source   string
	name     string // relative to the target
	inFolder bool   // it was picked as part of a folder
}

func (s *stage) copy(ctx context.Context, i instruction) error {
	words := append([]string{i.flags["from"], i.flags["chmod"], i.flags["chown"]}, i.args...)
	for n, word := range words {
		if n >= 3 && i.heredocs != nil && parser.MustParseHeredoc(word) != nil {
			continue
		}
		var err error
		if words[n], err = s.word(i, word); err != nil {
			return err
		}
	}
	target := words[len(words)-1]
	c := copying{from: s.context, sources: words[3 : len(words)-1], target: s.abs(target), mode: words[1], owner: words[2]}
	if strings.HasSuffix(target, "/") || path.Base(target) == "." || len(c.sources) > 1 {
		c.target += "/"
	}
	if words[0] != "" {
		from, err := s.source(ctx, i, words[0], s.index)
		if err != nil {
			return err
		}
		c.from = layerFiles(from.Layers)
		return s.addCopy(ctx, i, image.Key(image.Chain(from.Layers), image.Key(c.sources...)), c)
	}
	if err := s.inlineSources(i, c.sources); err != nil {
		return err
	}
	picked, _, err := c.pick()
	if err != nil {
		return i.errorf("%w", err)
	}
	content, err := s.context.digest(picked)
	if err != nil {
		return i.errorf("%w", err)
	}
	return s.addCopy(ctx, i, content, c)
}

// inlineSources replaces each source that is a here-document with a file of the context.
func (s *stage) inlineSources(i instruction, sources []string) error {
	if _, err := s.context.tree(); err != nil {
		return i.errorf("%w", err)
	}
	heredocs := i.heredocs
	for n, source := range sources {
		if len(heredocs) == 0 || parser.MustParseHeredoc(source) == nil {
			continue
		}
		text := heredocText(heredocs[0])
		if heredocs[0].Expand {
			lexer := *s.file.lexer
			lexer.SkipProcessQuotes = true
			var err error
			if text, err = s.expand(i, &lexer, text); err != nil {
				return err
			}
		}
		sources[n], heredocs = s.context.addInline(heredocs[0].Name, text), heredocs[1:]
	}
	return nil
}

func (s *stage) addCopy(ctx context.Context, i instruction, content string, c copying) error {
	key := image.Key("copy 1", image.Chain(s.Layers), content, c.target, c.mode, c.owner)
	return s.add(ctx, i, key, func(w io.Writer) error { return c.write(w, s.Layers) })
}

// pick returns what the sources stand for, each folder before what it holds.
func (c copying) pick() (picked []pick, from tree, err error) {
	if from, err = c.from.tree(); err != nil {
		return nil, nil, err
	}
	names := sync.OnceValue(func() []string { return sortedKeys(from) })
	for _, pattern := range c.sources {
		matches, err := from.glob(pattern)
		if err != nil {
			return nil, nil, fault.Inputf("%s: %w", pattern, err)
		}
		for _, match := range matches {
			source, err := from.resolve(match)
			switch {
			case err != nil:
				return nil, nil, fault.Inputf("%s: %w", pattern, err)
			case len(picked) > layer.DefaultMaxEntries:
				return nil, nil, fault.Inputf("there are more than %d entries to copy", layer.DefaultMaxEntries)
			case from.isDir(source):
				for _, name := range below(names(), source) {
					picked = append(picked, pick{name, strings.TrimPrefix(name, source), true})
				}
			case from[source] == nil:
				return nil, nil, fault.Inputf("there is no %s to copy", pattern)
			default:
				picked = append(picked, pick{source, path.Base(match), false})
			}
		}
	}
	return picked, from, nil
}

// write makes the layer that goes on lower.
func (c copying) write(w io.Writer, lower []image.Layer) error {
	picked, from, err := c.pick()
	if err != nil {
		return err
	}
	out := &output{Writer: tar.NewWriter(w), written: map[string]bool{}, contents: map[string][]*tar.Header{}}
	if out.lower, err = layerFiles(lower).tree(); err != nil {
		return err
	}
	if out.uid, out.gid, err = lookUpOwner(lower, c.owner); err != nil {
		return err
	}
	mode, err := strconv.ParseUint(c.mode, 8, 12)
	if c.mode != "" && err != nil {
		return fault.Inputf("--chmod takes an octal mode, such as 0755")
	}
	target, err := out.lower.resolve(c.target)
	if err != nil {
		return fault.Input(err)
	}
	if single := len(picked) == 1 && !picked[0].inFolder; single && !strings.HasSuffix(c.target, "/") && !out.lower.isDir(target) {
		target, picked[0].name = path.Split(target)
	}
	if err := out.folder(path.Clean(target), nil); err != nil {
		return err
	}
	for _, p := range picked {
		h := *from[p.source]
		if h.Uname, h.Gname = "", ""; c.owner != "" {
			h.Uid, h.Gid = out.uid, out.gid
		}
		if c.mode != "" && h.Typeflag != tar.TypeSymlink {
			h.Mode = int64(mode)
		}
		if err := out.entry(p.source, path.Join(target, p.name), &h); err != nil {
			return err
		}
	}
	if err := c.from.write(out.Writer, out.contents); err != nil {
		return err
	}
	return out.Close()
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
