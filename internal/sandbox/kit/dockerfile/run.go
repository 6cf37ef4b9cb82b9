package dockerfile

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/agentbox/agentbox/internal/image"
)

// ScratchDir is where a step may leave files that are no part of its layer.
const ScratchDir = "/tmp/.agentbox-build"

// A Step is the command of a RUN instruction.
type Step struct {
	Title     string // for a person, without the values of args
	Args, Env []string
	Dir, User string
	// Offline says that it gets no network, and Caches that it has a cache mount.
	Offline, Caches bool
}

func (s *stage) run(ctx context.Context, i instruction) error {
	step := Step{
		Title: strings.Join(i.args, " "), Args: s.command(i), Env: s.variables(), Dir: s.abs("."),
		User: cmp.Or(s.Config.User, "root"), Offline: i.flag("network") == "none",
	}
	script := &step.Args[len(step.Args)-1]
	switch {
	case len(i.heredocs) == 1 && parser.MustParseHeredoc(*script) != nil:
		*script = heredocText(i.heredocs[0])
		if step.Title = *script; strings.HasPrefix(*script, "#!") {
			const run = `mkdir -p $1 && printf %s "$0" >$1/script && chmod +x $1/script && exec $1/script`
			step.Args = []string{"/bin/sh", "-c", run, *script, ScratchDir}
		}
	default:
		for _, heredoc := range i.heredocs {
			*script += "\n" + heredoc.Content + heredoc.Name
		}
	}
	mounts, err := s.readMounts(ctx, i)
	if err != nil {
		return err
	}
	l, err := s.runStep(ctx, step, s.Layers, mounts)
	if err != nil {
		return i.errorf("%w", err)
	}
	s.Layers = append(s.Layers, l)
	return nil
}

// runStep returns the layer that a step makes on lower.
func (j *job) runStep(ctx context.Context, step Step, lower []image.Layer, mounts []*mount) (image.Layer, error) {
	parts := []string{"run 2", image.Chain(lower), image.Key(step.Args...), image.Key(step.Env...), step.Dir, step.User, fmt.Sprint(step.Offline)}
	for _, m := range mounts {
		parts, step.Caches = append(parts, m.key()), step.Caches || m.kind == "cache"
	}
	key := image.Key(parts...)
	return j.Store.Layer(ctx, key, func(w io.Writer) error {
		if j.Approve != nil {
			if err := j.Approve(ctx, key, j.context.read); err != nil {
				return err
			}
		}
		if mounts != nil {
			return j.runMounted(ctx, step, lower, mounts, w)
		}
		return j.Run(ctx, Distinct(lower), step, w)
	})
}

func heredocText(heredoc parser.Heredoc) string {
	if heredoc.Chomp {
		return parser.ChompHeredocContent(heredoc.Content)
	}
	return heredoc.Content
}
