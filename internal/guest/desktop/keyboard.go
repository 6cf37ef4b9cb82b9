package desktop

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/guest/x11"
)

var errNoSpare = errors.New("the keyboard has no spare key for what its layout lacks")

func (in *input) readLayout(ctx context.Context) error {
	if in.layout != nil {
		return nil
	}
	m, err := in.display.x.Keymap(ctx)
	if err == nil {
		in.layout = newLayout(m)
	}
	return err
}

func (in *input) keyDown(ctx context.Context, key action.Key) error {
	if in.held.index(key) >= 0 {
		return nil
	}
	if err := in.readLayout(ctx); err != nil {
		return err
	}
	l := in.layout
	numLock := l.Locked.Modifiers & x11.NumLock
	s, ok := l.find(key, numLock)
	if other, onKeypad := l.find(key, numLock^x11.NumLock); onKeypad && (!ok || s.shift && !other.shift) {
		s, ok = other, true
		l.Locked.Modifiers ^= x11.NumLock
		in.batch.Lock(l.Locked)
	}
	if !ok {
		var err error
		if s.slot, err = in.assignSpare(ctx, key); err != nil {
			return err
		}
	}
	codes := []byte{s.code}
	if s.shift {
		codes = []byte{l.shift, s.code}
	}
	in.held.pressKey(in.batch, key, codes)
	return nil
}

// assignSpare returns a spare slot that is mapped to key.
func (in *input) assignSpare(ctx context.Context, key action.Key) (slot, error) {
	l := in.layout
	slots := slices.DeleteFunc(l.tapSlots(), func(s slot) bool { return in.held.down(s.code) })
	if len(slots) == 0 {
		return slot{}, errNoSpare
	}
	i := slices.IndexFunc(slots, func(s slot) bool { return l.at(s) == key })
	if i < 0 {
		if i = slices.IndexFunc(slots, func(s slot) bool { return !in.typed[s] }); i < 0 {
			if err := in.drain(ctx); err != nil {
				return slot{}, err
			}
			i = 0
		}
		l.putKey(slots[i], key)
	}
	in.typed[slots[i]] = true
	return slots[i], in.storeLayout(ctx)
}

// storeLayout sends the layout's changes, and gives the program a moment to load them. The
// wait is needed because Chromium's input method loads them over a connection of its own.
func (in *input) storeLayout(ctx context.Context) error {
	if !in.layout.changed {
		return nil
	}
	in.layout.changed = false
	in.batch.SetKeys(in.layout.Keymap, firstSpare)
	if err := in.flush(ctx); err != nil {
		return err
	}
	if in.shown == 0 {
		if err := in.display.screen.withPixels(func() { in.shown = in.display.screen.serial }); err != nil {
			return err
		}
	}
	_, err := within(ctx, 2*time.Second, in.display.syncProgram)
	return err
}

// drain waits until the focused program has looked up every key sent so far, after which the
// spare slots can be reused.
func (in *input) drain(ctx context.Context) error {
	if err := in.flush(ctx); err != nil {
		return err
	}
	w, err := in.display.pingable(ctx)
	switch {
	case in.display.virtual != nil:
		err = in.display.sleep(ctx, 250*time.Millisecond)
	case w != 0:
		_, err = within(ctx, 30*time.Second, in.display.syncProgram)
	case err == nil:
		err = in.awaitEcho(ctx)
	}
	if err == nil {
		clear(in.typed)
		in.shown = 0
	}
	return err
}

// awaitEcho waits for the screen to change and settle. For a program that does not answer
// pings, that is the only sign that it has read its input.
func (in *input) awaitEcho(ctx context.Context) error {
	d := in.display
	_, err := within(ctx, 10*time.Second, func(ctx context.Context) error {
		return d.until(ctx, pollInterval, func() (changed bool, _ time.Duration, err error) {
			err = d.screen.withPixels(func() { changed = d.screen.serial != in.shown })
			return changed, 0, err
		})
	})
	if err == nil {
		_, err = d.settle(ctx, 250*time.Millisecond, 2*time.Second)
	}
	return err
}

func (in *input) typeText(ctx context.Context, text string) error {
	if err := in.readLayout(ctx); err != nil {
		return err
	}
	var keys []action.Key
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		key, _ := action.KeyFor(r)
		keys = append(keys, key)
	}
	for {
		strokes := in.plan(keys)
		if err := in.storeLayout(ctx); err != nil {
			return err
		}
		if err := in.typeAll(ctx, keys, strokes); err != nil {
			return err
		}
		if keys = keys[len(strokes):]; len(keys) == 0 {
			return nil
		}
		if len(in.typed) == 0 {
			return errNoSpare
		}
		if err := in.drain(ctx); err != nil {
			return err
		}
	}
}

// plan returns the strokes for the keys, stopping early if the spare slots run out.
func (in *input) plan(keys []action.Key) (strokes []stroke) {
	l := in.layout
	free := l.textSlots()
	onSpare := map[action.Key]slot{}
	for _, s := range slices.Backward(free) {
		onSpare[l.at(s)] = s
	}
	known := map[action.Key]stroke{}
	for _, key := range keys {
		s, ok := known[key]
		if !ok {
			s, ok = l.find(key, 0)
		}
		if !ok {
			if s.slot = onSpare[key]; l.at(s.slot) != key {
				i := slices.IndexFunc(free, func(s slot) bool { return !in.typed[s] })
				if i < 0 {
					break
				}
				s.slot, free = free[i], free[i+1:]
				l.put(s.slot, key)
			}
			in.typed[s.slot] = true
		}
		known[key], strokes = s, append(strokes, s)
	}
	return strokes
}

// typeAll types the strokes. keys[i] is the key of strokes[i].
func (in *input) typeAll(ctx context.Context, keys []action.Key, strokes []stroke) error {
	if in.display.virtual != nil {
		return in.typeSlowly(ctx, keys, strokes)
	}
	for chunk := range slices.Chunk(strokes, 500) {
		in.typeStrokes(chunk, func() {})
		if err := in.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

// typeStrokes types the strokes regardless of which modifiers are held or locked, and then
// restores those. It calls whileDown while each key is down.
func (in *input) typeStrokes(strokes []stroke, whileDown func()) {
	l, b := in.layout, in.batch
	var lifted []byte
	for code := range byte(255) {
		if l.Keys[code].Modifiers&^(x11.CapsLock|x11.NumLock) != 0 && in.held.down(code) {
			lifted = append(lifted, code)
			b.Key(code, false)
		}
	}
	locked, shifted := l.Locked, false
	enter := func(state x11.State, shift bool) {
		if shift != shifted {
			b.Key(l.shift, shift)
		}
		if state != locked {
			b.Lock(state)
		}
		locked, shifted = state, shift
	}
	for _, s := range strokes {
		enter(s.state, s.shift)
		down := in.held.down(s.code)
		b.Key(s.code, !down)
		whileDown()
		b.Key(s.code, down)
	}
	enter(l.Locked, false)
	for _, code := range lifted {
		b.Key(code, true)
	}
}
