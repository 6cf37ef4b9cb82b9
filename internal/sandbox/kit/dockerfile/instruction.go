package dockerfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/agentbox/agentbox/internal/fault"
)

type instruction struct {
	place    string
	name     string // upper case
	args     []string
	json     bool // args were a JSON list
	flags    map[string][]string
	heredocs []parser.Heredoc
}

func (i instruction) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s: %w", i.place, i.name, fmt.Errorf(format, args...))
}

// invalid is errorf for a mistake in the Dockerfile.
func (i instruction) invalid(format string, args ...any) error {
	return fault.Input(i.errorf(format, args...))
}

// flag returns the value of a flag that is given once, or "".
func (i instruction) flag(name string) string { return strings.Join(i.flags[name], "") }

// knownFlags has every instruction. A flag that ends with ? is true or false, and one with * may be repeated.
var knownFlags = map[string]string{
	"FROM": "platform", "RUN": "mount* network security",
	"COPY":        "from chmod chown exclude* link? parents?",
	"ADD":         "checksum chmod chown exclude* link? keep-git-dir? unpack?",
	"HEALTHCHECK": "interval timeout start-period start-interval retries",
	"ARG":         "", "CMD": "", "ENTRYPOINT": "", "ENV": "", "EXPOSE": "", "LABEL": "", "MAINTAINER": "",
	"ONBUILD": "", "SHELL": "", "STOPSIGNAL": "", "USER": "", "VOLUME": "", "WORKDIR": "",
}

func readInstruction(place string, node *parser.Node) (instruction, error) {
	i := instruction{place: place, name: strings.ToUpper(node.Value), json: node.Attributes["json"], heredocs: node.Heredocs, flags: map[string][]string{}}
	if _, known := knownFlags[i.name]; !known {
		return i, fault.Hint(fault.Inputf("%s: there is no instruction %.40q", place, i.name), `a line goes on in the next only if it ends with \`)
	}
	for arg := node.Next; arg != nil; arg = arg.Next {
		i.args = append(i.args, arg.Value)
	}
	ok, usage := len(i.args) > 0, "needs an argument"
	switch i.name {
	case "FROM":
		ok, usage = len(i.args) == 1 || len(i.args) == 3 && strings.EqualFold(i.args[1], "AS"), "takes IMAGE or IMAGE AS NAME"
	case "COPY", "ADD":
		ok, usage = len(i.args) > 1, "needs a source and a destination"
	case "SHELL":
		ok, usage = ok && i.json, "takes a JSON list"
	case "ENTRYPOINT", "CMD":
		ok = true
	}
	if !ok {
		return i, i.invalid("%s", usage)
	}
	if err := i.readFlags(node.Flags); err != nil {
		return i, err
	}
	if i.name == "ONBUILD" {
		i.args, i.heredocs = []string{triggerText(node)}, nil
		_, err := readTrigger(place, i.args[0])
		return i, err
	}
	return i, nil
}

func (i instruction) readFlags(flags []string) error {
	known := strings.Fields(knownFlags[i.name])
	for _, flag := range flags {
		name, value, given := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		switch repeats := slices.Contains(known, name+"*"); {
		case i.flags[name] != nil && !repeats:
			return i.invalid("--%s is given twice", name)
		case slices.Contains(known, name+"?"):
			if value = strings.ToLower(value); value == "" {
				value = "true"
			} else if value != "true" && value != "false" {
				return i.invalid("--%s is true or false", name)
			}
		case !repeats && !slices.Contains(known, name):
			return i.invalid("the flag --%.40s is not supported", name)
		case !given:
			return i.invalid("--%[1]s needs a value, as in --%[1]s=VALUE", name)
		}
		i.flags[name] = append(i.flags[name], value)
	}
	if !slices.Contains([]string{"", "default", "none", "host"}, i.flag("network")) {
		return i.invalid("--network is default, none or host")
	}
	if !slices.Contains([]string{"", "sandbox"}, i.flag("security")) {
		return i.invalid("--security=%.40s is not supported: every command runs in a sandbox", i.flag("security"))
	}
	return nil
}

var onBuildKeyword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^\s*ONBUILD\s*`) })

// triggerText returns the instruction of an ONBUILD, as an image's configuration holds it.
func triggerText(node *parser.Node) string {
	text := onBuildKeyword().ReplaceAllString(node.Original, "")
	for _, heredoc := range node.Heredocs {
		text += "\n" + heredoc.Content + heredoc.Name
	}
	return text
}

func readTrigger(place, text string) (instruction, error) {
	result, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return instruction{}, fault.Inputf("%s: ONBUILD: %w", place, err)
	}
	nodes := result.AST.Children
	if len(nodes) != 1 || slices.Contains([]string{"ONBUILD", "FROM", "MAINTAINER"}, strings.ToUpper(nodes[0].Value)) {
		return instruction{}, fault.Inputf("%s: ONBUILD takes one instruction, which is not ONBUILD, FROM or MAINTAINER", place)
	}
	return readInstruction(place+": ONBUILD", nodes[0])
}
