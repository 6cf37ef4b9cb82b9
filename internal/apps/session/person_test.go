package session

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

func TestInputsGiveNoSecretAway(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{ManifestFile: plainMover}, "TOKEN=sesame")
	typed := func(a action.Action, sent ...action.Action) SentStep {
		step := trace.Step{Action: &a}
		for _, input := range sent {
			step.Inputs = append(step.Inputs, trace.Input{Action: input})
		}
		return SentStep{Step: step}
	}
	marked, pasted := action.Action{Type: action.TypeText, Text: "swordfish", Secret: "PASSWORD"}, action.Action{Type: action.TypeText, Text: "sesame"}
	var keys []action.Action
	for key := range strings.SplitSeq(pasted.Text, "") {
		keys = append(keys, action.Action{Type: action.KeyDown, Key: key}, action.Action{Type: action.KeyUp, Key: key})
	}
	must(t, s.Record(t.Context(), []SentStep{typed(marked, marked), typed(pasted, pasted), typed(pasted, keys...)}))

	run := finish(t, s, nil)
	for i, name := range []string{"PASSWORD", "TOKEN", "TOKEN"} {
		for _, steps := range [][]trace.Step{run.Steps, s.History()} {
			if in := steps[i].Inputs; len(in) != 1 || in[0].Action.Secret != name || in[0].Action.Text != "" {
				t.Errorf("step %d has the inputs %+v", i+1, in)
			}
		}
	}
	if !strings.Contains(fmt.Sprint(run.Notices), "step 3 typed the value of TOKEN key by key") {
		t.Errorf("the notices are %q", run.Notices)
	}
}
