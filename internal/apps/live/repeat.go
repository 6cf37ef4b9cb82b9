package live

import (
	"context"
	"time"

	"github.com/agentbox/agentbox/action"
)

// In real time the X server repeats a held key on a timer of its own, and a hold
// of the same length gives a replay a repeat more or less. So the hand lets go
// of such a key well before that timer starts, at 660 ms, and presses it again
// and again. The run then has the number of presses.
const (
	repeatDelay    = 400 * time.Millisecond
	repeatInterval = 40 * time.Millisecond
)

// A repeater is the key that the person has pressed last and still holds.
type repeater struct {
	key string
	due <-chan time.Time // nil while no key is to be repeated
}

// follow takes note of an input. As on a keyboard, a newer key ends the repeats.
// The keys that steer a game stay down, since it is their time that counts.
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
func (h *hand) repeat(ctx context.Context) error {
	key := h.repeater.key
	h.repeater.due = time.After(repeatInterval)
	press := action.Action{Type: action.Press, Keys: []string{key}}
	if err := h.perform(ctx, action.Action{Type: action.KeyUp, Key: key}); err != nil {
		return err
	}
	// The first stroke counts as a press too, unless a game may have timed it.
	_, isCharacter := character(key)
	if n := len(h.burst); !isCharacter && n >= 2 && h.burst[n-2].Key == key && h.burst[n-1].Key == key {
		h.burst[n-2].Action, h.burst[n-2].holding = press, h.burst[n-1].holding
		h.burst = h.burst[:n-1]
	}
	return h.perform(ctx, press)
}
