package replay

import (
	"fmt"
	"image"
	"slices"
	"testing"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

func TestPlanKeepsHoldsAndBurstsAndDropsThinking(t *testing.T) {
	var steps []trace.Step
	screen := trace.Observation{Screenshot: "0"}
	add := func(ms int, actor trace.Actor, a action.Action, holding, looked bool) {
		step := trace.Step{Actor: actor, Observation: screen, Action: &a, StartedAt: time.UnixMilli(int64(ms)), Holding: holding}
		if looked {
			screen = trace.Observation{Screenshot: fmt.Sprint(ms), Moving: holding}
			step.After = new(screen)
		}
		steps = append(steps, step)
	}
	click := action.Action{Type: action.Click}
	add(5000, trace.Agent, click, false, true)
	add(9000, trace.Agent, action.Action{Type: action.KeyDown, Key: "a"}, true, true)
	add(9100, trace.Agent, action.Action{Type: action.Wait, MS: 200}, true, true)
	add(9700, trace.Agent, action.Action{Type: action.KeyUp, Key: "a"}, false, true)
	screen.Screenshot = "looked again"
	add(60000, trace.Person, click, false, false)
	add(60150, trace.Person, click, false, true)
	add(70000, trace.Agent, click, false, false)
	steps[len(steps)-1].Error = "refused"

	planned, err := plan(steps, nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, b := range planned {
		got = append(got, fmt.Sprintf("%d %s: sent %v after %v, compared %v", b.step, b.name, b.action != nil, b.gap, b.screen != nil && !b.timed))
	}
	want := []string{
		"0 start: sent false after 0s, compared true",
		"1 click: sent true after 0s, compared true",
		"2 key_down a: sent true after 0s, compared false",
		"3 wait for 200 ms: sent false after 0s, compared false",
		"4 key_up a: sent true after 700ms, compared true",
		"4 look again: sent false after 0s, compared true",
		"5 click: sent true after 5s, compared false",
		"6 click: sent true after 150ms, compared true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the plan is\n%q, want\n%q", got, want)
	}
}

func TestReplayRefusesToPassWhenItCouldNotFail(t *testing.T) {
	score, door, clock := box(10, 10, 8, 8), box(50, 10, 8, 8), box(200, 10, 8, 8)
	ticking := variation{Ambient: []Area{{rect: clock}}}
	type screens = [3][]image.Rectangle // at the start, and after each of two clicks
	for name, c := range map[string]struct {
		screens   screens
		variation variation
		mask      image.Rectangle
		tolerance int
		want      string
	}{
		"no mask":                            {screens: screens{1: {score}, 2: {score, door}}},
		"a mask on part of a change":         {screens: screens{1: {score, door}, 2: {score, door}}, mask: score},
		"a mask on one step's change":        {screens: screens{1: {score}, 2: {score, door}}, mask: door, want: "step 2"},
		"a tolerance as large as the change": {screens: screens{1: {score, door}, 2: {score}}, tolerance: 64, want: "step 2"},
		"a click that only sees a clock":     {screens: screens{1: {score}, 2: {score, clock}}, variation: ticking},
		"only clicks that see a clock":       {screens: screens{1: {clock}}, variation: ticking, want: "the whole"},
	} {
		t.Run(name, func(t *testing.T) {
			checkedSteps := make([]checkedStep, len(c.screens))
			var before *frame
			for i, boxes := range c.screens {
				f := recorded(false, c.variation, boxes...)
				f.hidden.Fill(c.mask)
				if f.allowed, checkedSteps[i].screen = c.tolerance, new(trace.Observation); before != nil {
					checkedSteps[i].action, checkedSteps[i].effect = &action.Action{Type: action.Click}, effectOf(before, f)
				}
				before = f
			}
			got := ""
			if judgeSensitivity(checkedSteps).Verdict == trace.Blind {
				got = "the whole"
			} else if i := slices.IndexFunc(checkedSteps, func(c checkedStep) bool { return c.blind != "" }); i >= 0 {
				got = fmt.Sprint("step ", i)
			}
			if got != c.want {
				t.Errorf("blind: %q, want %q", got, c.want)
			}
		})
	}
}
