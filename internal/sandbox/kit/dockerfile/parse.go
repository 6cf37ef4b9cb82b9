// Package dockerfile builds a Dockerfile without Docker. It copies files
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

const maxInstructions = 1000

// A File is a Dockerfile that has only instructions that can be built.
type File struct {
	name    string
	lexer   *shell.Lex
	globals []instruction // the ARGs before the first FROM
	stages  [][]instruction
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

// Runs reports whether the file has commands to run or URLs to fetch. A variable or a
// base's ONBUILD may add some, of which [Builder.Approve] is told.
func (f *File) Runs() bool {
	return slices.ContainsFunc(slices.Concat(f.stages...), func(i instruction) bool {
		return i.name == "RUN" || i.name == "ADD" && slices.ContainsFunc(i.args, isRemote)
	})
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
