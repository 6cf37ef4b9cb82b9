package dockerfile

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/agentbox/agentbox/internal/image"
)

// StockPath is the PATH of an image that sets none.
const StockPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A stage is the state that one FROM and the instructions after it build up.
type stage struct {
	*job
	Result
	index  int
	args   []string // NAME=value
	shell  []string
	ownCmd bool // CMD was set in this stage
}

func (s *stage) apply(ctx context.Context, i instruction) (err error) {
	switch i.name {
	case "ARG":
		return s.declare(i)
	case "ENV":
		return s.setenv(i)
	case "LABEL":
		return s.label(i)
	case "COPY":
		return s.copy(ctx, i)
	case "RUN":
		return s.run(ctx, i)
	case "USER":
		s.Config.User, err = s.word(i, i.args[0])
	case "WORKDIR":
		return s.workdir(ctx, i)
	case "SHELL":
		s.shell = i.args
	case "CMD":
		s.Config.Cmd, s.ownCmd = s.command(i), true
	case "ENTRYPOINT":
		if s.Config.Entrypoint = s.command(i); !s.ownCmd {
			s.Config.Cmd = nil
		}
	}
	return err
}

func (s *stage) declare(i instruction) error {
	for _, arg := range i.args {
		name, fallback, hasDefault := strings.Cut(arg, "=")
		value, set := s.job.args[name]
		switch {
		case set:
		case hasDefault:
			var err error
			if value, err = s.word(i, fallback); err != nil {
				return err
			}
		default:
			if value, set = getenv(s.globals.args, name); !set {
				continue
			}
		}
		if err := assign(i, &s.args, name+"="+value); err != nil {
			return err
		}
	}
	return nil
}

// setenv expands every value before it sets any, as Docker does.
func (s *stage) setenv(i instruction) error {
	var variables []string
	for triple := range slices.Chunk(i.args, 3) { // name, value, separator
		variable, err := s.word(i, triple[0]+"="+triple[1])
		if err != nil {
			return err
		}
		variables = append(variables, variable)
	}
	for _, variable := range variables {
		if err := assign(i, &s.Config.Env, variable); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) label(i instruction) error {
	for triple := range slices.Chunk(i.args, 3) { // name, value, separator
		name, err := s.word(i, triple[0])
		if err != nil {
			return err
		}
		if s.Config.Labels == nil {
			s.Config.Labels = map[string]string{}
		}
		if s.Config.Labels[name], err = s.word(i, triple[1]); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) command(i instruction) []string {
	if i.json || len(i.args) == 0 {
		return i.args
	}
	return append(slices.Clone(s.shell), strings.Join(i.args, " "))
}

func (s *stage) abs(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.Config.WorkingDir, name)
}

func (s *stage) workdir(ctx context.Context, i instruction) error {
	dir, err := s.word(i, i.args[0])
	if err != nil {
		return err
	}
	s.Config.WorkingDir = s.abs(dir)
	return s.addCopy(ctx, i, "", copying{target: s.Config.WorkingDir + "/", owner: s.Config.User, from: noFiles{}})
}

func (s *stage) run(ctx context.Context, i instruction) error {
	step := Step{Title: strings.Join(i.args, " "), Args: s.command(i), Env: s.variables(), Dir: s.abs("."), User: cmp.Or(s.Config.User, "root")}
	script := &step.Args[len(step.Args)-1]
	switch {
	case len(i.heredocs) == 1 && parser.MustParseHeredoc(*script) != nil:
		if *script = heredocText(i.heredocs[0]); strings.HasPrefix(*script, "#!") {
			step.Args = []string{"/bin/sh", "-c", `printf %s "$0" >/tmp/heredoc && chmod +x /tmp/heredoc && exec /tmp/heredoc`, *script}
		}
	default:
		for _, heredoc := range i.heredocs {
			*script += "\n" + heredoc.Content + heredoc.Name
		}
	}
	key := image.Key("run 1", image.Chain(s.Layers), image.Key(step.Args...), image.Key(step.Env...), step.Dir, step.User)
	return s.add(ctx, i, key, func(w io.Writer) error {
		if s.Approve != nil {
			if err := s.Approve(ctx, key, s.context.read); err != nil {
				return err
			}
		}
		return s.Run(ctx, s.Layers, step, w)
	})
}

func heredocText(heredoc parser.Heredoc) string {
	if heredoc.Chomp {
		return parser.ChompHeredocContent(heredoc.Content)
	}
	return heredoc.Content
}

func (s *stage) add(ctx context.Context, i instruction, key string, write func(io.Writer) error) error {
	l, err := s.Store.Layer(ctx, key, write)
	if err != nil {
		return i.errorf("%w", err)
	}
	s.Layers = append(s.Layers, l)
	return nil
}
