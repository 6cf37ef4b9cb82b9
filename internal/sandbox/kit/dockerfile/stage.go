package dockerfile

import (
	"context"
	"path"
	"slices"
	"strings"
)

// StockPath is the PATH of an image that sets none.
const StockPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A stage is the state that one FROM and the instructions after it build up.
type stage struct {
	*job
	Result
	index  int
	args   []string // NAME=value
	ownCmd bool     // CMD was set in this stage
}

func (s *stage) apply(ctx context.Context, i instruction) error {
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
		return s.user(i)
	case "WORKDIR":
		return s.workdir(ctx, i)
	case "ADD":
		return s.add(ctx, i)
	case "EXPOSE":
		return s.expose(i)
	case "VOLUME":
		return s.volume(i)
	case "HEALTHCHECK":
		return s.healthcheck(i)
	case "STOPSIGNAL":
		return s.stopSignal(i)
	case "ONBUILD":
		s.Config.OnBuild = append(s.Config.OnBuild, i.args[0])
	case "SHELL":
		s.Config.Shell = i.args
	case "CMD":
		s.Config.Cmd, s.ownCmd = s.command(i), true
	case "ENTRYPOINT":
		if s.Config.Entrypoint = s.command(i); !s.ownCmd {
			s.Config.Cmd = nil
		}
	}
	return nil
}

func (s *stage) user(i instruction) (err error) {
	if s.Config.User, err = s.word(i, i.args[0]); err != nil || s.DefaultUser == "" {
		return err
	}
	lacks, err := LacksUser(s.Layers, s.Config.User)
	if lacks {
		s.notify(i, "the image has no account %.40q, so %s takes its place", s.Config.User, s.DefaultUser)
		s.Config.User = s.DefaultUser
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

func (s *stage) command(i instruction) []string {
	if i.json || len(i.args) == 0 {
		return slices.Clone(i.args)
	}
	shell := s.Config.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(shell), strings.Join(i.args, " "))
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
	return s.addCopy(ctx, i, copying{target: s.Config.WorkingDir + "/", owner: s.Config.User, from: noFiles{}})
}
