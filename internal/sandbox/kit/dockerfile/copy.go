package dockerfile

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	mode "github.com/tonistiigi/dchapes-mode"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
)

// A copying is a COPY with its arguments expanded.
type copying struct {
	from    files
	content string // stands for what is picked from there
	sources []string
	literal bool   // the sources have no wildcards
	target  string // absolute; with a trailing slash if it must be a folder

	mode, owner string
	excludes    []string
	parents     bool
}

func (s *stage) copy(ctx context.Context, i instruction) error {
	c, err := s.readCopy(i)
	if err != nil {
		return err
	}
	from, err := s.word(i, i.flag("from"))
	if err != nil {
		return err
	}
	return s.copyFrom(ctx, i, from, c)
}

// readCopy expands the arguments that COPY and ADD share.
func (s *stage) readCopy(i instruction) (c copying, err error) {
	words := append([]string{i.flag("chmod"), i.flag("chown")}, i.args...)
	for n, word := range words {
		if n >= 2 && i.heredocs != nil && parser.MustParseHeredoc(word) != nil {
			continue
		}
		if words[n], err = s.word(i, word); err != nil {
			return c, err
		}
	}
	target := words[len(words)-1]
	c = copying{sources: words[2 : len(words)-1], target: s.abs(target), mode: words[0], owner: words[1], parents: i.flag("parents") == "true"}
	if strings.HasSuffix(target, "/") || path.Base(target) == "." || len(c.sources) > 1 {
		c.target += "/"
	}
	if c.excludes, err = s.words(i, i.flags["exclude"]); err != nil || i.heredocs == nil {
		return c, err
	}
	return c, s.inlineSources(i, c.sources)
}

func (s *stage) copyFrom(ctx context.Context, i instruction, from string, c copying) error {
	if err := s.locate(ctx, i, from, &c); err != nil {
		return err
	}
	return s.addCopy(ctx, i, c)
}

// locate has c read a stage or an image, or the context if from is empty.
func (s *stage) locate(ctx context.Context, i instruction, from string, c *copying) error {
	if from != "" {
		source, err := s.source(ctx, i, from, s.index)
		if err != nil {
			return err
		}
		c.from, c.content = layerFiles(source.Layers), image.Key(image.Chain(source.Layers), image.Key(c.sources...))
		return nil
	}
	c.from = s.context
	picked, _, err := c.pick()
	if err == nil {
		c.content, err = s.context.digest(picked)
	}
	if err != nil {
		return i.errorf("%w", err)
	}
	return nil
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

func (s *stage) addCopy(ctx context.Context, i instruction, c copying) error {
	l, err := s.copyLayer(ctx, c, s.Layers)
	if err != nil {
		return i.errorf("%w", err)
	}
	s.Layers = append(s.Layers, l)
	return nil
}

func (j *job) copyLayer(ctx context.Context, c copying, lower []image.Layer) (image.Layer, error) {
	key := image.Key("copy 2", image.Chain(lower), c.content, c.target, c.mode, c.owner, image.Key(c.excludes...), strconv.FormatBool(c.parents))
	return j.Store.Layer(ctx, key, func(w io.Writer) error { return c.write(w, lower) })
}

// chmod returns what --chmod does to an entry's mode.
func chmod(text string) (func(*tar.Header), error) {
	if octal, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(h *tar.Header) { h.Mode = int64(octal) }, nil
	}
	if text == "" {
		return func(*tar.Header) {}, nil
	}
	symbolic, err := mode.ParseWithUmask(text, 0)
	if err != nil {
		return nil, fault.Inputf("--chmod takes a mode such as 0755 or u+x,go=rX")
	}
	return func(h *tar.Header) {
		changed := symbolic.Apply(h.FileInfo().Mode())
		h.Mode = int64(changed.Perm())
		for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
			if changed&flag != 0 {
				h.Mode |= bit
			}
		}
	}, nil
}

// write makes the layer that goes on lower.
func (c copying) write(w io.Writer, lower []image.Layer) error {
	picked, from, err := c.pick()
	if err != nil {
		return err
	}
	files, err := layerFiles(lower).tree()
	if err != nil {
		return err
	}
	out := newOutput(w, files)
	if out.uid, out.gid, err = LookUpOwner(lower, c.owner); err != nil {
		return err
	}
	setMode, err := chmod(c.mode)
	if err != nil {
		return err
	}
	target, err := out.lower.resolve(c.target)
	if err != nil {
		return fault.Input(err)
	}
	matches := func(pattern string) bool { found, _ := from.glob(pattern); return found != nil }
	if picked == nil && c.sources != nil && !slices.ContainsFunc(c.sources, matches) {
		return out.Close()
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
		if h.Typeflag != tar.TypeSymlink {
			setMode(&h)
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
