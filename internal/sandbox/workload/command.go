package workload

import (
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// Command returns the workload's command. As in Docker, args take the place of
// the image's own arguments; but flags for an agent, or for an image without an
// entrypoint, are added to them.
func (p *Bundle) Command(args []string, terminal bool) (agentbox.Command, error) {
	tail := p.Cmd
	if terminal && p.Setup.Interactive != nil {
		if tail = p.Setup.Interactive; len(p.Entrypoint) == 0 {
			tail = slices.Concat(p.Cmd, tail)
		}
	}
	if takesFlags := p.Setup.Agent || len(p.Entrypoint) == 0; len(args) > 0 && (!takesFlags || !strings.HasPrefix(args[0], "-")) {
		tail = nil
	}
	command := agentbox.Command{Args: slices.Concat(p.Entrypoint, tail, args), User: p.User}
	if c := p.devContainer(); c != nil {
		command.Dir = c.Dir
	}
	if len(command.Args) == 0 {
		return command, fault.Hint(fault.Inputf("%s has no command of its own", p.Kits[0].Ref), "give one after --")
	}
	return command, nil
}

// A Conversation says what an agent is to do, in the same way for every agent.
type Conversation struct {
	// Prompt is what the agent is to do before it exits.
	Prompt string
	// Resume names a session to go on with, and Continue asks for the last one.
	Resume   string
	Continue bool
}

// ConversationArgs puts the agent's own spelling of c before args.
func (p *Bundle) ConversationArgs(c Conversation, args []string) ([]string, error) {
	sessions := p.Setup.Sessions
	if sessions == nil {
		sessions = &kit.Sessions{}
	}
	var spelled []string
	fill := strings.NewReplacer(kit.PromptPlaceholder, c.Prompt, kit.SessionPlaceholder, c.Resume)
	for _, verb := range []struct {
		flag  string
		given bool
		args  []string
	}{{"--resume", c.Resume != "", sessions.Resume}, {"--continue", c.Continue, sessions.Continue}, {"--prompt", c.Prompt != "", sessions.Prompt}} {
		if !verb.given {
			continue
		}
		if verb.args == nil {
			return nil, fault.Hint(fault.Inputf("%s does not say how to do %s", p.Kits[0].Name, verb.flag), "give the program's own arguments after --")
		}
		for _, arg := range verb.args {
			spelled = append(spelled, fill.Replace(arg))
		}
	}
	return append(spelled, args...), nil
}
