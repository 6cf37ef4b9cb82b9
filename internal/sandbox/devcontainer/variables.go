package devcontainer

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/redact"
)

const (
	maxValue = 64 << 10
	// minRedacted is the length below which hiding a value would only garble a message.
	minRedacted = 4
)

// substitute replaces each ${NAME} that lookUp knows, and leaves the others for a shell.
// What it puts in is not read again.
func substitute(text string, lookUp func(string) (string, bool)) (string, error) {
	var out strings.Builder
	for out.Len() <= maxValue {
		before, rest, opened := strings.Cut(text, "${")
		name, after, closed := strings.Cut(rest, "}")
		if out.WriteString(before); !opened {
			break
		}
		if !closed {
			out.WriteString("${" + rest)
			break
		}
		if value, ok := lookUp(name); ok {
			out.WriteString(value)
			text = after
		} else {
			out.WriteString("${")
			text = rest
		}
	}
	if out.Len() > maxValue {
		return "", fmt.Errorf("is longer than the limit of %d bytes", maxValue)
	}
	return out.String(), nil
}

// variable returns the value of one of the specification's variables.
func (c *Config) variable(text string) (string, bool) {
	kind, argument, hasArgument := strings.Cut(text, ":")
	name, fallback, _ := strings.Cut(argument, ":")
	var (
		value string
		set   bool
	)
	switch {
	case hasArgument && (kind == "localEnv" || kind == "env"):
		value, set = c.hostVariable(name)
	case hasArgument && kind == "containerEnv":
		value, set = getenv(c.env, name)
	case text == "localWorkspaceFolder":
		return c.project.Folder, true
	case text == "localWorkspaceFolderBasename":
		return filepath.Base(c.project.Folder), true
	case text == "containerWorkspaceFolder":
		return c.workspace, true
	case text == "containerWorkspaceFolderBasename":
		return path.Base(c.workspace), true
	case text == "devcontainerId":
		return image.Key(c.project.Folder, c.file)[:32], true
	default:
		return "", false
	}
	if !set {
		return fallback, true
	}
	return value, true
}

// hostVariable is the only way to the host's environment. What it gives out has to be approved.
func (c *Config) hostVariable(name string) (string, bool) {
	value, set := c.project.LookupEnv(name)
	if set && !c.onlyLooking {
		c.passed[name] = value
	}
	return value, set
}

// look returns n's text for a decision on the host. The text must not reach the sandbox or the network.
func (c *Config) look(n *node) string {
	c.onlyLooking = true
	defer func() { c.onlyLooking = false }()
	return n.text()
}

// secrets returns the values of the host that messages must not repeat.
func (c *Config) secrets() (values []string) {
	for _, value := range c.passed {
		if len(value) >= minRedacted {
			values = append(values, value)
		}
	}
	slices.Sort(values)
	return values
}

func (c *Config) redactor() redact.Secrets { return redact.New(c.secrets()...) }

// Blank returns texts without the host's values, in any of the forms in which a container holds them.
func (c *Container) Blank(texts ...string) []string {
	var pairs []string
	// A longer value goes first, since a shorter one may be its start.
	for _, value := range slices.SortedFunc(slices.Values(c.Secrets), func(a, b string) int { return len(b) - len(a) }) {
		encoded, _ := json.Marshal(escape(value)) // a string always has an encoding
		for _, form := range []string{quote(string(encoded[1 : len(encoded)-1])), quote(value), "'" + value + "'"} {
			pairs = append(pairs, form[1:len(form)-1], "")
		}
	}
	blank, blanked := strings.NewReplacer(pairs...), slices.Clone(texts)
	for i, text := range texts {
		blanked[i] = blank.Replace(text)
	}
	return blanked
}

// WithoutSecrets returns c as if the host's variables had been empty.
func (c *Container) WithoutSecrets() *Container {
	bare := *c
	bare.Env, bare.Secrets = nil, nil
	for _, hooks := range []*[]kit.Hook{&bare.Services, &bare.Entrypoints, &bare.Create, &bare.Start, &bare.Attach} {
		*hooks = slices.Clone(*hooks)
		for i, hook := range *hooks {
			(*hooks)[i].Script = c.Blank(hook.Script)[0]
		}
	}
	return &bare
}

func getenv(env []string, name string) (string, bool) {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

func unsetenv(env []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
}

// setenv sets the variable that a member of an object names.
func setenv(env []string, member *node, value string) []string {
	if member.key == "" || strings.ContainsAny(member.key, "=\x00") {
		member.fail("is not the name of a variable")
	}
	return append(unsetenv(env, member.key), member.key+"="+value)
}
