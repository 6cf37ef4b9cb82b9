// Package dockerfile builds a kit's Dockerfile without Docker. It copies files
// on the host, as archives, and leaves every command to a sandbox. Each layer is
// cached under its content, or its command, and the layers below it.
package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	maxInstructions = 1000
	supported       = "ARG, FROM, COPY, RUN, ENV, USER, WORKDIR, ENTRYPOINT, CMD, SHELL and LABEL"
)

// A File is a Dockerfile that has only instructions that can be built.
type File struct {
	name    string
	lexer   *shell.Lex
	globals []instruction // the ARGs before the first FROM
	stages  [][]instruction
}

type instruction struct {
	place    string
	name     string // upper case
	args     []string
	json     bool // args were a JSON list
	flags    map[string]string
	heredocs []parser.Heredoc
}

func (i instruction) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", i.place, i.name, fmt.Errorf(format, args...))
}

// Parse reads a Dockerfile whose text starts after line offset of the named file.
func Parse(name string, offset int, text []byte) (*File, error) {
	result, err := parser.Parse(bytes.NewReader(text))
	if err != nil && strings.Contains(err.Error(), "unterminated heredoc") {
		err = fault.Hint(err, "the line that ends it holds only its name, with no space before or after")
	}
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 {
		return nil, fault.Inputf("%s line %d: %w", name, offset+max(1, located.Locations[0][0].Start.Line), err)
	} else if err != nil {
		return nil, fault.Inputf("%s: %w", name, err)
	}
	if len(result.AST.Children) > maxInstructions {
		return nil, fault.Inputf("%s has more than %d instructions", name, maxInstructions)
	}
	f := &File{name: name, lexer: shell.NewLex(result.EscapeToken)}
	for _, node := range result.AST.Children {
		i, err := readInstruction(fmt.Sprintf("%s line %d", name, offset+node.StartLine), node)
		switch last := len(f.stages) - 1; {
		case err != nil:
			return nil, fault.Input(err)
		case i.name == "FROM":
			f.stages = append(f.stages, []instruction{i})
		case last >= 0:
			f.stages[last] = append(f.stages[last], i)
		case i.name == "ARG":
			f.globals = append(f.globals, i)
		default:
			return nil, fault.Input(i.errorf("comes before the first FROM"))
		}
	}
	if f.stages == nil {
		return nil, fault.Inputf("%s has no FROM", name)
	}
	return f, nil
}

func readInstruction(place string, node *parser.Node) (instruction, error) {
	i := instruction{place: place, name: strings.ToUpper(node.Value), json: node.Attributes["json"], heredocs: node.Heredocs, flags: map[string]string{}}
	for arg := node.Next; arg != nil; arg = arg.Next {
		i.args = append(i.args, arg.Value)
	}
	var flags []string
	ok, usage := len(i.args) > 0, "needs an argument"
	switch i.name {
	case "FROM":
		flags = []string{"platform"}
		ok, usage = len(i.args) == 1 || len(i.args) == 3 && strings.EqualFold(i.args[1], "AS"), "takes IMAGE or IMAGE AS NAME"
	case "COPY":
		flags = []string{"from", "chmod", "chown", "link"}
		ok, usage = len(i.args) > 1, "needs a source and a destination"
	case "SHELL":
		ok, usage = ok && i.json, "takes a JSON list"
	case "ENTRYPOINT", "CMD":
		ok = true
	case "ARG", "RUN", "ENV", "USER", "WORKDIR", "LABEL":
	default:
		return i, fault.Hint(fmt.Errorf("%s: the instruction %.40s is not supported", place, i.name), "a kit's Dockerfile may use "+supported)
	}
	if !ok {
		return i, i.errorf("%s", usage)
	}
	for _, flag := range node.Flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		if !slices.Contains(flags, name) {
			return i, i.errorf("the flag --%.40s is not supported", name)
		}
		i.flags[name] = value
	}
	return i, nil
}

// Runs reports whether the file has commands to run.
func (f *File) Runs() bool {
	return slices.ContainsFunc(slices.Concat(f.stages...), func(i instruction) bool { return i.name == "RUN" })
}

// UpTo returns the file without the stages after the named one. An empty name is the last stage's.
func (f *File) UpTo(target string) (*File, error) {
	if target == "" {
		return f, nil
	}
	var names []string
	for index, instructions := range slices.Backward(f.stages) {
		if args := instructions[0].args; len(args) == 3 && strings.EqualFold(args[2], target) {
			cut := *f
			cut.stages = f.stages[:index+1]
			return &cut, nil
		} else if len(args) == 3 {
			names = slices.Insert(names, 0, args[2])
		}
	}
	return nil, fault.Hint(fault.Inputf("%s has no stage named %.80q", f.name, target), fmt.Sprintf("its named stages are %q", names))
}
