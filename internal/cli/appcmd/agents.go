package appcmd

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/agent"
	"github.com/agentbox/agentbox/internal/apps/agent/anthropic"
	"github.com/agentbox/agentbox/internal/apps/agent/model"
	"github.com/agentbox/agentbox/internal/apps/agent/openai"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	defaultSteps = 100
	// person stands for no agent: the steps are made by hand, in the viewer.
	person = "person"
)

func agentNames() []string { return []string{"deterministic", "script", "openai", "anthropic", person} }

// A driver is the agent that the flags chose.
type driver struct {
	agent       agent.Agent
	name, model string
	steps       int // unless --max-steps says otherwise
}

// newDriver checks all that the agent needs before any sandbox is made.
func (r *Run) newDriver(con *console.Console, app *session.App, lookupEnv func(string) (string, bool)) (driver, error) {
	d := driver{name: cmp.Or(r.agent, "deterministic"), steps: defaultSteps}
	if r.agent == "" && r.script != "" {
		d.name = "script"
	}
	switch {
	case !slices.Contains(agentNames(), d.name):
		return d, fault.Inputf("there is no agent %q: want %s", d.name, strings.Join(agentNames(), ", "))
	case (d.name == "script") != (r.script != ""):
		return d, fault.Inputf("--agent script and --script FILE go together")
	case r.model != "" && d.name != "openai" && d.name != "anthropic":
		return d, fault.Hint(fault.Inputf("the %s agent uses no model", d.name), "add --agent openai or --agent anthropic")
	case strings.TrimSpace(r.task) == "" && d.name != "script" && d.name != person:
		return d, fault.Hint(fault.Inputf("the run has no task"), `say what to do with --task "TEXT", or give the actions with --script FILE`)
	}

	config := model.Config{Model: r.model, Getenv: os.Getenv, Notify: con.Notify}
	switch d.name {
	case "script":
		script, err := agent.LoadScript(r.script)
		if err != nil {
			return d, err
		}
		d.agent, d.steps = script, script.Steps()
		return d, script.Prepare(app.Screen.Width, app.Screen.Height, lookupEnv)
	case person:
		return d, nil
	case "openai":
		return d.withModel(openai.New(config))
	case "anthropic":
		return d.withModel(anthropic.New(config))
	}
	d.agent = new(agent.Deterministic)
	return d, nil
}

type modelAgent interface {
	agent.Agent
	Model() string
}

func (d driver) withModel(a modelAgent, err error) (driver, error) {
	if err == nil {
		d.agent, d.model = a, a.Model()
	}
	return d, err
}
