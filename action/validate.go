package action

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The limits of one action.
const (
	MaxSize = 1 << 20 // bytes of JSON
	MaxText = 50_000  // characters in Text or Message
	MaxMS   = 600_000 // milliseconds

	maxPixels  = 32_767 // X11 coordinates have 16 bits
	maxNotches = 1_000
	maxRepeat  = 1_000
	maxCount   = 10
	maxChord   = 16
	maxPath    = 1_000
	maxName    = 128
)

// Validate reports the first thing wrong with a.
func (a Action) Validate() error {
	f, err := formOf(a.Type)
	if err != nil {
		return err
	}
	for name, place := range a.fields() {
		if !unset(place) {
			if err := f.check(name); err != nil {
				return err
			}
		}
	}
	if err := cmp.Or(a.checkNumbers(), a.checkKeys(), a.checkButtons(), a.checkText(), a.checkComplete()); err != nil {
		return fmt.Errorf("%s: %w", a.Type, err)
	}
	return nil
}

// Within reports whether every position that a names is on a screen of the
// given size.
func (a Action) Within(width, height int) error {
	for _, p := range a.Points() {
		if p.X < 0 || p.Y < 0 || p.X >= width || p.Y >= height {
			return fmt.Errorf("%s: (%d, %d) is off the %dx%d screen", a.Type, p.X, p.Y, width, height)
		}
	}
	return nil
}

func (a Action) checkComplete() error {
	switch {
	case (a.X == nil) != (a.Y == nil), a.Type == Move && a.X == nil:
		return errors.New(`needs both "x" and "y"`)
	case a.Type == Scroll && a.DX == 0 && a.DY == 0:
		return errors.New(`needs a "dx" or "dy" other than 0`)
	case a.Type == TypeText && a.Text == "" && a.Secret == "":
		return errors.New(`"text" is missing or empty`)
	case a.Type == Press && len(a.Keys) == 0:
		return errors.New(`"keys" is empty`)
	case a.Type == Hold && len(a.Keys)+len(a.Buttons) == 0:
		return errors.New(`needs "keys" or "buttons"`)
	case a.Type == Drag && (len(a.Path) < 2 || len(a.Path) > maxPath):
		return fmt.Errorf(`"path" needs 2 to %d points, not %d`, maxPath, len(a.Path))
	}
	return nil
}

func (a Action) checkNumbers() error {
	reach := maxPixels
	if a.Type == Scroll {
		reach = maxNotches
	}
	err := cmp.Or(
		checkRange("dx", a.DX, -reach, reach), checkRange("dy", a.DY, -reach, reach), checkRange("ms", a.MS, 0, MaxMS),
		checkRange("repeat", cmp.Or(a.Repeat, 1), 1, maxRepeat), checkRange("count", cmp.Or(a.Count, 1), 1, maxCount),
	)
	for _, p := range a.Points() {
		err = cmp.Or(err, checkRange("x", p.X, 0, maxPixels), checkRange("y", p.Y, 0, maxPixels))
	}
	return err
}

func checkRange(name string, n, low, high int) error {
	if n < low || n > high {
		return fmt.Errorf("%q must be from %d to %d, not %d", name, low, high, n)
	}
	return nil
}

func (a Action) checkKeys() error {
	names := a.Keys
	if a.Type == KeyDown || a.Type == KeyUp {
		names = []string{a.Key}
	}
	if len(names) > maxChord {
		return fmt.Errorf(`"keys" is one chord of at most %d keys, not %d`, maxChord, len(names))
	}
	var chord []Key
	for _, name := range names {
		key, err := ParseKey(name)
		if err != nil {
			return err
		}
		if slices.Contains(chord, key) {
			return fmt.Errorf(`"keys" is one chord, and has %s twice`, key)
		}
		chord = append(chord, key)
	}
	return nil
}

func (a Action) checkButtons() error {
	buttons := a.Buttons
	if a.Button != "" || a.Type == ButtonDown || a.Type == ButtonUp {
		buttons = []Button{a.Button}
	}
	for i, b := range buttons {
		if !slices.Contains([]Button{Left, Middle, Right, Back, Forward}, b) {
			return fmt.Errorf("unknown button %.40q (the buttons are left, middle, right, back, forward)", b)
		}
		if slices.Contains(buttons[:i], b) {
			return fmt.Errorf(`"buttons" has %s twice`, b)
		}
	}
	return nil
}

func (a Action) checkText() error {
	untypable := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\n\r\t", r) }
	switch {
	case !utf8.ValidString(a.Text):
		return errors.New(`"text" is not valid UTF-8`)
	case utf8.RuneCountInString(a.Text) > MaxText:
		return fmt.Errorf(`"text" is longer than %d characters`, MaxText)
	case utf8.RuneCountInString(a.Message) > MaxText:
		return fmt.Errorf(`"message" is longer than %d characters`, MaxText)
	case strings.ContainsFunc(a.Text, untypable):
		return errors.New(`"text" has a control character other than newline and tab; use press for such keys`)
	case a.Secret != "" && !isName(a.Secret):
		return errors.New(`"secret" must be a name such as PASSWORD: letters, digits and underscores`)
	}
	return nil
}

func isName(s string) bool {
	const digits, letters = "0123456789", "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return len(s) <= maxName && strings.Trim(s, digits+letters) == "" && !strings.Contains(digits, s[:1])
}
