package live

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// play reads input such as "+ctrl +s -s -ctrl @3,4 +left 300 -left": keys and the
// left and right buttons going down and up, moves, and pauses beyond the usual 10 ms.
func play(input string) (events []event) {
	var (
		now     time.Time
		pointer *action.Point
		down    int
	)
	for word := range strings.FieldsSeq(input) {
		var a action.Action
		var p action.Point
		_, _ = fmt.Sscanf(word[1:], "%d,%d", &p.X, &p.Y)
		switch name := word[1:]; word[0] {
		case '+':
			a, down = action.Action{Type: action.KeyDown, Key: name}, down+1
		case '-':
			a, down = action.Action{Type: action.KeyUp, Key: name}, down-1
		case '@':
			a, pointer = action.Action{Type: action.Move}.At(p.X, p.Y), &p
		case '~':
			a, pointer = action.Action{Type: action.MoveBy, DX: p.X, DY: p.Y}, nil
		case '^':
			a = action.Action{Type: action.Scroll, DX: p.X, DY: p.Y}
		case '"':
			a = action.Action{Type: action.TypeText, Text: name}
		case '$':
			a = action.Action{Type: action.TypeText, Text: "hunter2", Secret: name}
		default:
			ms, _ := strconv.Atoi(word)
			now = now.Add(time.Duration(ms) * time.Millisecond)
			continue
		}
		if a.Key == "left" || a.Key == "right" {
			a = action.Action{Type: action.Type(strings.Replace(string(a.Type), "key", "button", 1)), Button: action.Button(a.Key)}
		}
		now = now.Add(10 * time.Millisecond)
		events = append(events, event{Action: a, sent: now, at: now, pointer: pointer, holding: down > 0, inputs: []trace.Input{{Instant: trace.Instant(len(events)), Action: a}}})
	}
	return events
}

func TestInputBecomesTheStepsAnAgentWouldTake(t *testing.T) {
	for input, want := range map[string]string{
		`@3,4 +left -left`:                      `click (3, 4)`,
		`@3,4 +left @4,4 -left`:                 `click (3, 4)`,
		`@3,4 +left -left 99 +left -left`:       `click (3, 4) 2 times`,
		`@3,4 +left -left 999 +left -left`:      `click (3, 4); click (3, 4)`,
		`@1,1 +ctrl @3,4 +right -right -ctrl`:   `move (1, 1); click ctrl+right (3, 4)`,
		`@3,4 +left @20,4 @50,60 -left`:         `drag (3, 4) to (50, 60) for 30 ms`,
		`+shift +h -h -shift +i +space -i "é`:   `type "H"; key_down i; key_down space; key_up i; type "é"`,
		`+h +i -h -i +shift -shift "! +x -x`:    `type "hi!x"`,
		`+h -h $PASSWORD +Return -Return`:       `type "h"; type secret PASSWORD; press Return`,
		`+ctrl +s -ctrl -s`:                     `press ctrl+s`,
		`+Tab -Tab +Tab -Tab +Tab -Tab`:         `press Tab 3 times`,
		`+Right 80 -Right +w 50 -w +e 900 -e`:   `hold Right for 90 ms; hold w for 60 ms; hold e for 910 ms`,
		`+Right +Up -Right -Up`:                 `key_down Right; key_down Up; key_up Right; key_up Up`,
		`^0,1 ^0,2 ^0,-1`:                       `scroll by (+0, +3); scroll by (+0, -1)`,
		`~5,0 ~5,1 +left -left ~1,1 200 ~2,2 `:  `move_by by (+10, +1) for 10 ms; hold left for 10 ms; move_by by (+1, +1); move_by by (+2, +2)`,
		`+shift +1 -1 -shift +shift 500 -shift`: `press shift+1; key_down shift; key_up shift`,
	} {
		var got []string
		for _, step := range condense(play(input), false) {
			got = append(got, step.Action.String())
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s\n got %s\nwant %s", input, strings.Join(got, "; "), want)
		}
	}
}

// checkCondensed plays the input that choices stand for, cut in two at a point. The steps must
// be valid, lose no click, leave held exactly what the input did, and have every input once
// and in order.
func checkCondensed(t interface{ Fatalf(string, ...any) }, choices []byte, cut int) {
	names := []string{"shift", "ctrl", "a", "x", "Return", "Left", "left", "right", "@1,1", "@90,9", "~2,2", "^0,1", `"é`, "300"}
	var (
		input  []string
		held   = map[string]int{}
		clicks int
	)
	for _, choice := range choices {
		word := names[int(choice)%len(names)]
		if word[0] >= 'A' && word[0] != '^' && word[0] != '~' {
			if held[word] ^= 1; word == "left" {
				clicks += held[word]
			}
			word = string("-+"[held[word]]) + word
		}
		input = append(input, word)
	}
	events := play(strings.Join(input, " "))
	cut = min(cut, len(events))
	var inputs trace.Instant
	for _, step := range append(condense(events[:cut], false), condense(events[cut:], cut > 0 && events[cut-1].holding)...) {
		for _, in := range step.Inputs {
			if inputs++; in.Instant != inputs-1 {
				t.Fatalf("%s: input %d comes in the place of %d", input, in.Instant, inputs-1)
			}
		}
		parts, err := action.Expand(*step.Action)
		if err != nil {
			t.Fatalf("%s: %v", input, err)
		}
		for _, a := range parts {
			switch name := a.Key + string(a.Button); a.Type {
			case action.KeyDown, action.ButtonDown:
				if held[name]--; name == "left" {
					clicks--
				}
			case action.KeyUp, action.ButtonUp:
				held[name]++
			}
		}
	}
	if int(inputs) != len(events) {
		t.Fatalf("%s: the steps have %d of %d inputs", input, inputs, len(events))
	}
	for name, n := range held {
		if n != 0 || clicks != 0 {
			t.Fatalf("%s: %s is off by %d, and the clicks by %d", input, name, n, clicks)
		}
	}
}

func TestCondensingLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkCondensed(t, rapid.SliceOfN(rapid.ByteMax(13), 0, 30).Draw(t, "choices"), rapid.IntRange(0, 30).Draw(t, "cut"))
	})
}

func FuzzCondense(f *testing.F) {
	f.Add([]byte{8, 1, 6, 9, 6, 1, 2, 2}, uint8(9))
	f.Fuzz(func(t *testing.T, choices []byte, cut uint8) { checkCondensed(t, choices, int(cut)) })
}
