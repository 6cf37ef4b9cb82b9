package live

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/action"
)

// In real time the X server repeats a held key on its own timer, so a replay of the same hold
// may get one repeat more or fewer. To avoid that, the recorder releases the key well before
// that timer starts at 660 ms, and then presses it repeatedly itself. The run then has the
// exact number of presses.
const (
	repeatDelay    = 400 * time.Millisecond
	repeatInterval = 40 * time.Millisecond
)

// A repeater is the key that the person has pressed last and still holds.
type repeater struct {
	key string
	due <-chan time.Time // nil while no key is to be repeated
}

// follow updates the repeater for an input. As on a keyboard, a newer key ends the repeats.
// The keys that steer a game stay down, since their duration is what matters.
func (r *repeater) follow(a action.Action) {
	switch {
	case isModifier(a.Key):
	case a.Type == action.KeyDown && !steers(a.Key):
		*r = repeater{a.Key, time.After(repeatDelay)}
	case a.Type == action.KeyDown, a.Type == action.TypeText, a.Type == action.KeyUp && a.Key == r.key:
		*r = repeater{}
	}
}

// repeat presses the held key once more.
func (r *inputRecorder) repeat(ctx context.Context) error {
	key := r.repeater.key
	r.repeater.due = time.After(repeatInterval)
	press := action.Action{Type: action.Press, Keys: []string{key}}
	if err := r.perform(ctx, action.Action{Type: action.KeyUp, Key: key}); err != nil {
		return err
	}
	// Record the first stroke as a press too, unless a game may have measured its duration.
	_, isCharacter := character(key)
	if n := len(r.burst); !isCharacter && n >= 2 && r.burst[n-2].Key == key && r.burst[n-1].Key == key {
		r.burst[n-2].Action, r.burst[n-2].holding = press, r.burst[n-1].holding
		r.burst = r.burst[:n-1]
	}
	return r.perform(ctx, press)
}
