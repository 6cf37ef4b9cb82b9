package devcontainer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
	"github.com/agentbox/agentbox/internal/wire"
)

// lifeCycle lists the commands in their order. The first three run once.
var lifeCycle = []string{"onCreateCommand", "updateContentCommand", "postCreateCommand", "postStartCommand", "postAttachCommand"}

func quote(args ...string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// script returns a command in any of its three forms as one of the shell, or "" if it is empty.
func script(command *node) string {
	if command.kind != yamlfile.Map {
		return simpleScript(command)
	}
	var start, wait strings.Builder
	for i, m := range command.members() {
		if one := simpleScript(m); one != "" {
			fmt.Fprintf(&start, "%s & job%d=$!\n", one, i)
			fmt.Fprintf(&wait, "wait $job%d || { status=$?; printf '%%s failed\\n' %s >&2; }\n", i, quote(m.key))
		}
	}
	if start.Len() == 0 {
		return ""
	}
	return "(status=0\n" + start.String() + wait.String() + "exit $status)"
}

func simpleScript(command *node) string {
	switch {
	case command.kind == yamlfile.Map:
		command.fail("must be a string or a list of strings")
	case isScalar(command) && command.written != "":
		return quote("/bin/sh", "-c", command.text())
	case len(command.children) > 0:
		return "(exec " + quote(command.texts()...) + ")"
	}
	return ""
}

// asWritten shows a command without filling in its variables.
func asWritten(command *node) string {
	parts := make([]string, len(command.children))
	for i, child := range command.children {
		if parts[i] = asWritten(child); command.kind == yamlfile.Map {
			parts[i] = child.key + ": " + parts[i]
		}
	}
	switch command.kind {
	case yamlfile.Map:
		return "{" + strings.Join(parts, ", ") + "}"
	case yamlfile.List:
		return fmt.Sprintf("%q", parts)
	}
	return command.written
}

func (d *draft) hook(field, user, script string) kit.Hook {
	return kit.Hook{Kit: Name, Field: field, User: user, AllEnv: true, Script: "cd " + quote(d.Dir) + " && " + script}
}

// askToRun adds a grant for a command that runs while the network is open, unless it came with what was fetched.
func (d *draft) askToRun(command *node) {
	if !d.config.fetched(command.doc) {
		d.grants = append(d.grants, consent.Grant{Kind: consent.Command, Target: asWritten(command), Install: true})
	}
}

func (d *draft) settleCommands(config image.Config) {
	for _, field := range lifeCycle[:3] {
		for _, command := range d.all(field) {
			if text := script(command); text != "" {
				hook := d.hook(field, d.User(), text)
				hook.Description = fmt.Sprintf("%s line %d", command.doc.name, command.line)
				d.Create = append(d.Create, hook)
				d.askToRun(command)
			}
		}
	}
	d.Start, d.Attach = d.chain("postStartCommand"), d.chain("postAttachCommand")
	for i := range d.Attach {
		d.Attach[i].Background = true // it is most often a server
	}
	user := d.containerUser
	if user == d.Account || user == "0" {
		user = sandboxUser(user)
	}
	for _, entrypoint := range d.all("entrypoint") {
		if text := entrypoint.text(); text != "" {
			hook := d.hook("entrypoint", user, quote("/bin/sh", "-c", text))
			hook.Description = entrypoint.doc.name
			d.Entrypoints = append(d.Entrypoints, hook)
			d.askToRun(entrypoint)
		}
	}
	if args := d.mainCommand(config); len(args) > 0 {
		hook := d.hook("command", user, "exec "+quote(args...))
		hook.Background = true
		d.Entrypoints = append(d.Entrypoints, hook)
	}
}

// chain joins all the commands of a field, so that one that fails stops the rest.
func (d *draft) chain(field string) []kit.Hook {
	var scripts []string
	for _, command := range d.all(field) {
		if text := script(command); text != "" {
			scripts = append(scripts, text)
		}
	}
	if scripts == nil {
		return nil
	}
	return []kit.Hook{d.hook(field, d.User(), strings.Join(scripts, " && "))}
}

// mainCommand returns the container's own command, unless the configuration overrides it.
func (d *draft) mainCommand(config image.Config) []string {
	if override := d.last("overrideCommand"); override.boolean() || !override.given() && d.config.compose == nil {
		return nil
	}
	entrypoint, command := config.Entrypoint, config.Cmd
	if own := d.service("entrypoint"); own.given() {
		entrypoint, command = words(own), nil
		d.askToRun(own)
	}
	if own := d.service("command"); own.given() {
		if command = words(own); entrypoint != nil || !isIdle(command) {
			d.askToRun(own)
		}
	}
	if args := slices.Concat(entrypoint, command); !isIdle(args) {
		return args
	}
	return nil
}

// isIdle reports whether a command is the usual one for keeping a container alive, which a sandbox does not need.
func isIdle(args []string) bool { return slices.Equal(args, []string{"sleep", "infinity"}) }

// rootHook returns a hook that needs nothing of the workspace.
func rootHook(field, script string) kit.Hook {
	return kit.Hook{Kit: Name, Field: field, User: wire.Root, AllEnv: true, Script: script}
}
