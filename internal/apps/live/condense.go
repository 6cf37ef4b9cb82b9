package live

import (
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// The thresholds that tell one gesture from another.
const (
	longestTap   = 250 * time.Millisecond
	longestClick = 500 * time.Millisecond
	doubleClick  = 400 * time.Millisecond
	clickSlop    = 3                      // pixels that the pointer may move during a click
	motionSlice  = 100 * time.Millisecond // of relative motion in one step
	// steering has the characters whose keys games measure the duration of. Text made only of
	// these is recorded as holds.
	steering = "wasd "
)

// An event is an elementary action that has been sent.
type event struct {
	action.Action
	// sent is in real time, and at by the application's clock, which may be slower.
	sent, at time.Time
	// pointer and holding are the state after the event. After relative motion the pointer is
	// wherever the program has put it, so pointer is nil.
	pointer *action.Point
	holding bool
	// aim is the frame that the page was showing, if the event is aimed with the pointer.
	aim []byte
	// inputs, in virtual time, are all that was sent since the previous event: the moves that no
	// event describes, and then the event's own input.
	inputs []trace.Input
}

// condense turns a person's events into the steps that an agent would have
// taken: clicks, drags, typing, chords and holds. What fits none of them stays
// as it is, and a replay keeps its timing. held says whether anything was down
// before the first event.
func condense(events []event, held bool) []session.SentStep {
	var steps []session.SentStep
	for len(events) > 0 {
		n, a := 0, action.Action{}
		if !held {
			if n, a = typing(events); n == 0 {
				n, a = gesture(events)
			}
		}
		if n == 0 {
			n, a = 1, events[0].Action
		}
		held = events[n-1].holding
		step := session.SentStep{Step: trace.Step{Action: &a, StartedAt: events[0].sent, Holding: held}}
		for _, e := range events[:n] {
			step.Inputs = append(step.Inputs, e.inputs...)
		}
		if first := events[0].inputs; len(first) > 0 {
			step.Instant = first[len(first)-1].Instant
		}
		if events[0].Button != "" {
			step.Pointer = events[0].pointer
		}
		if i := slices.IndexFunc(events[:n], func(e event) bool { return e.aim != nil }); i >= 0 {
			step.Aim = events[i].aim
		}
		if len(steps) == 0 || !merge(&steps[len(steps)-1], step) {
			steps = append(steps, step)
		}
		events = events[n:]
	}
	return steps
}

// typing reads the longest run of events that only enters text. Keys may overlap.
func typing(events []event) (n int, a action.Action) {
	var (
		text    strings.Builder
		shift   bool
		pressed = map[string]time.Time{}
	)
scan:
	for i, e := range events {
		r, isCharacter := character(e.Key)
		switch {
		case e.Type == action.TypeText && e.Secret == "":
			text.WriteString(e.Text)
		case e.Key == "shift":
			shift = e.Type == action.KeyDown
		case e.Type == action.KeyDown && isCharacter && (!shift || unicode.IsLetter(r) || r == ' '):
			if pressed[e.Key] = e.at; shift {
				r = unicode.ToUpper(r)
			}
			text.WriteRune(r)
		case e.Type == action.KeyUp && isCharacter && e.at.Sub(pressed[e.Key]) <= longestTap:
		default:
			break scan
		}
		if text.Len() > action.MaxText {
			break
		}
		if !e.holding {
			n, a = i+1, action.Action{Type: action.TypeText, Text: text.String()}
		}
	}
	if strings.Trim(a.Text, steering) == "" {
		return 0, a
	}
	return n, a
}

func character(key string) (rune, bool) {
	if key == "space" {
		return ' ', true
	}
	r, size := utf8.DecodeRuneInString(key)
	return r, key != "" && size == len(key)
}

func isModifier(key string) bool {
	return slices.Contains([]string{"shift", "ctrl", "alt", "super"}, key)
}

// steers reports whether games commonly measure how long the key is held.
func steers(key string) bool {
	r, isCharacter := character(key)
	return isCharacter && strings.ContainsRune(steering, r) || slices.Contains([]string{"Left", "Right", "Up", "Down"}, key)
}

// gesture reads one key or button going down and up, inside any modifiers.
func gesture(events []event) (n int, a action.Action) {
	n = 1 + slices.IndexFunc(events, func(e event) bool { return !e.holding })
	var (
		modifiers []string
		core      []event
	)
	for _, e := range events[:n] {
		switch {
		case e.Type == action.Move && len(core) == 0: // on the way to a click
		case isModifier(e.Key) && e.Type == action.KeyDown && len(core) == 0:
			modifiers = append(modifiers, e.Key)
		case isModifier(e.Key) && e.Type == action.KeyUp && len(core) > 0:
		default:
			core = append(core, e)
		}
	}
	if len(core) < 2 {
		return 0, a
	}
	down, up := core[0], core[len(core)-1]
	length := up.at.Sub(down.at)
	switch between := core[1 : len(core)-1]; {
	case down.Type == action.KeyDown && up.Type == action.KeyUp && len(between) == 0 && n == 2*len(modifiers)+2:
		a = stroke(append(modifiers, down.Key), length)
	case down.Type == action.ButtonDown && up.Type == action.ButtonUp &&
		!slices.ContainsFunc(between, func(e event) bool { return e.Type != action.Move }):
		a = pointing(core[:len(core)-1], modifiers, length)
	}
	if a.Validate() != nil {
		return 0, a
	}
	return n, a
}

// stroke returns a press, or a hold if the key's duration might matter to a game.
func stroke(keys []string, length time.Duration) action.Action {
	shortcut := slices.ContainsFunc(keys, func(key string) bool { return isModifier(key) && key != "shift" })
	if length > longestTap || steers(keys[len(keys)-1]) && !shortcut {
		return action.Action{Type: action.Hold, Keys: keys, MS: int(length.Milliseconds())}
	}
	return action.Action{Type: action.Press, Keys: keys}
}

// pointing reads a button going down, and the moves until it came up.
func pointing(events []event, keys []string, length time.Duration) action.Action {
	a := action.Action{Keys: keys}
	if button := events[0].Button; button != action.Left {
		a.Button = button
	}
	start, ms := events[0].pointer, int(length.Milliseconds())
	if start == nil {
		if len(events) > 1 {
			return action.Action{} // a drag whose start is unknown
		}
		return action.Action{Type: action.Hold, Keys: keys, Buttons: []action.Button{events[0].Button}, MS: ms}
	}
	slipped := 0
	for _, e := range events {
		a.Path = append(a.Path, *e.pointer)
		slipped = max(slipped, e.pointer.X-start.X, start.X-e.pointer.X, e.pointer.Y-start.Y, start.Y-e.pointer.Y)
	}
	if slipped <= clickSlop && length <= longestClick {
		a.Type, a.Path = action.Click, nil
		return a.At(start.X, start.Y)
	}
	if len(a.Path) == 1 {
		a.Path = append(a.Path, *start) // a long press is a drag that goes nowhere
	}
	a.Type, a.MS = action.Drag, ms
	return a
}

// merge merges next into last, if one step can express both, and reports whether it did.
func merge(last *session.SentStep, next session.SentStep) bool {
	a, b, gap := *last.Action, *next.Action, next.StartedAt.Sub(last.StartedAt)
	sameChord := a.Type == b.Type && a.Button == b.Button && slices.Equal(a.Keys, b.Keys)
	switch points := b.Points(); {
	case a.Type == action.Move && b.Type != action.Move && len(points) > 0 && a.Points()[0] == points[0]:
		next.Inputs = append(last.Inputs, next.Inputs...)
		*last = next
		return true
	case sameChord && a.Type == action.Click && gap <= doubleClick*time.Duration(max(a.Count, 1)) && a.Points()[0] == points[0]:
		a.Count = max(a.Count, 1) + 1
	case sameChord && a.Type == action.Press:
		a.Repeat = max(a.Repeat, 1) + 1
	case sameChord && a.Type == action.Scroll && a.DX*b.DX >= 0 && a.DY*b.DY >= 0 && slices.Equal(a.Points(), points):
		a.DX, a.DY = a.DX+b.DX, a.DY+b.DY
	case sameChord && a.Type == action.MoveBy && gap <= motionSlice:
		a.DX, a.DY, a.MS = a.DX+b.DX, a.DY+b.DY, int(gap.Milliseconds())
	default:
		return false
	}
	if a.Validate() != nil {
		return false
	}
	last.Action, last.Inputs = &a, append(last.Inputs, next.Inputs...)
	return true
}
