package agent

import (
	"image/color"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestDeterministicAgentSucceedsOnlyForTheMoveThatItChecked(t *testing.T) {
	for task, want := range map[string]string{ // the key, or "" for a task that is not attempted
		"Launch the application, move the character to the right, and describe what happened.": "Right",
		"Walk LEFT!":                            "Left",
		"Move the orange square upwards":        "Up",
		"Please go down with the arrow keys":    "Down",
		"Delete the save file":                  "",
		"Delete the save file on the right":     "",
		"Start a new game and walk right":       "",
		"Right-click the icon":                  "",
		"Set up an account":                     "",
		"Do not move right":                     "",
		"Move right, then move left":            "",
		"Move the ship 100 pixels to the right": "",
		"Go to the top right":                   "",
		"Launch the application":                "",
	} {
		way, _ := askedDirection(task)
		s := fakeDesktop{task: task, paint: func(box func(x, y int, c color.Color), _, held int) {
			box(150+way.step.X*held/10, 50+way.step.Y*held/10, color.White)
		}}
		if err := Run(t.Context(), new(Deterministic), &s, 10); err != nil {
			t.Fatal(err)
		}
		done, pressed := s.last(), s.steps[1].Action.Key
		refused := strings.Contains(done.Message, "not attempted") && strings.Contains(done.Message, "--agent")
		if done.Success != (want != "") || refused != (want == "") || want != "" && pressed != want {
			t.Errorf("%q: pressed %s, and success is %v: %s", task, pressed, done.Success, done.Message)
		}
	}
}

func TestAMoveWithAnotherRequestIsNotUnderstood(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(words ...string) string { return rapid.SampledFrom(words).Draw(t, "words") }
		name := pick(slices.Sorted(maps.Keys(directions))...)
		move := pick("Move", "walk", "STEER") + pick("", " it", " the red car") + pick(" ", "  to the ") + name
		if way, ok := askedDirection(pick("", "Start the game, ") + move + pick("", ".")); !ok || way != directions[name] {
			t.Fatalf("%q gives %v, %v", move, way, ok)
		}
		other, joint := rapid.StringMatching(`(delete|buy|win)( [a-z]{1,6}){0,3}`).Draw(t, "other"), pick(" and ", ", then ", ". ", " to ")
		if _, ok := askedDirection(pick(move+joint+other, other+joint+move)); ok {
			t.Fatalf("%q with %q is understood", move, other)
		}
	})
}

func FuzzAskedDirection(f *testing.F) {
	f.Add("Launch the game and move the hero to the left.")
	f.Fuzz(func(t *testing.T, task string) {
		way, ok := askedDirection(task)
		if ok && !strings.Contains(strings.ToLower(task), strings.ToLower(way.key)) || !ok && way.key != "Right" {
			t.Errorf("%q gives %v, %v", task, way, ok)
		}
	})
}
