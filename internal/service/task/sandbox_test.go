package task

import (
	"reflect"
	"slices"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

func TestAnAgentsArgsAreNotGivenToTheChecksSandbox(t *testing.T) {
	j := &Job{Clone: &Clone{}, Kits: workload.Choice{Args: []string{"version=1"}}}
	if agent, checks := j.spec("claude", "", agentbox.Fix), j.spec(plain, "", agentbox.Fix); len(agent.Kits.Args) != 1 || len(checks.Kits.Args) != 0 {
		t.Errorf("the agent has %q, and the checks %q", agent.Kits.Args, checks.Kits.Args)
	}
	j.Settings = Settings{Workload: "claude", Kits: []string{"tools"}}
	if j.spec("claude", "", agentbox.Fix).Kits.SkipUndeclared || !j.spec(plain, "", agentbox.Fix).Kits.SkipUndeclared {
		t.Error("with a mixin, only the checks' sandbox should skip the args that no kit declares")
	}
}

func TestARepositorysRulesAreNotGivenToBuilds(t *testing.T) {
	j := &Job{Clone: &Clone{}, Settings: Settings{Allow: []string{"10.0.0.1"}}}
	if rules := j.spec(plain, "", agentbox.Fix).Request.Network.Allow; len(rules) > 0 {
		t.Errorf("a build would get %q", rules)
	}
}

// A repository writes these, so a new one must not reach a server's lease unchecked.
func TestTheCapHasConsideredEverySetting(t *testing.T) {
	capped, onlyInTheSandbox := []string{"Mode", "Workload", "Kits", "Allow"}, []string{"Setup", "Checks", "Replays"}
	for field := range reflect.TypeFor[Settings]().Fields() {
		if !slices.Contains(slices.Concat(capped, onlyInTheSandbox), field.Name) {
			t.Errorf("have Cap.Apply check the setting %s, and list it here", field.Name)
		}
	}
}
