package desktop

import (
	"slices"
	"unicode"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/guest/x11"
)

// X can only send keys, not characters. A character that the layout lacks is mapped to a spare
// key: one of the web, mail and media keys that the keymap has.
//
// A program looks a key up when it handles the event, using the keymap of that moment, so a
// spare key must keep its mapping until then. All four levels of all four groups are used,
// which gives over a thousand slots. Only a text with more distinct characters than that has
// to wait for the program.
const (
	firstSpare  = 147
	sparesToTap = 16 // reserved for keys that are pressed rather than typed; enough for one chord
)

// reserved reports whether programs act on a key's code, whatever its symbol.
func reserved(code byte) bool {
	return slices.Contains([]byte{166, 167, 171, 172, 173, 174, 181, 212, 232, 233}, code)
}

// A slot is a place for one symbol on a spare key.
type slot struct {
	code  byte
	state x11.State
}

// A stroke is the key and the modifiers that produce a symbol.
type stroke struct {
	slot
	shift bool // whether shift must be down, besides the locked state
}

// A layout is the keymap at one moment, and the changes made to it.
type layout struct {
	*x11.Keymap
	shift   byte   // the code of the left shift key
	spares  []byte // their codes
	wide    byte   // the type with the most levels that are safe to choose
	levels  []byte // the modifiers that choose each of them
	changed bool
}

func newLayout(m *x11.Keymap) *layout {
	const shiftKey = 0xffe1
	l := &layout{Keymap: m, levels: []byte{0}}
	for code := firstSpare; code <= int(m.Last); code++ {
		if !l.own(byte(code)) {
			l.spares = append(l.spares, byte(code))
		}
	}
	if s, ok := l.find(shiftKey, 0); ok {
		l.shift = s.code
	}
	// No program treats these modifiers as a shortcut.
	harmless := []byte{0, x11.Shift, x11.Level3, x11.Level3 | x11.Shift}
	for i, t := range m.Types {
		n := 0
		for n < len(harmless) && t.Level(harmless[n]) == n {
			n++
		}
		if n == t.Levels && n > len(l.levels) {
			l.wide, l.levels = byte(i), harmless[:n]
		}
	}
	return l
}

// own reports whether a key is the layout's own, and not a spare.
func (l *layout) own(code byte) bool {
	return code < firstSpare || l.Keys[code].Modifiers != 0 || reserved(code)
}

// find looks for a symbol on the layout's own keys, with those modifiers locked.
func (l *layout) find(key action.Key, locked byte) (stroke, bool) {
	state := x11.State{Modifiers: locked, Group: l.Locked.Group}
	shifted := x11.State{Modifiers: locked | x11.Shift, Group: l.Locked.Group}
	for code := range byte(255) {
		plain := l.Symbol(code, state) == uint32(key)
		if (plain || l.shift != 0 && l.Symbol(code, shifted) == uint32(key)) && l.own(code) {
			return stroke{slot{code, state}, !plain}, true
		}
	}
	return stroke{}, false
}

// tapSlots returns the slots for keys that are pressed.
func (l *layout) tapSlots() (slots []slot) {
	for _, code := range l.spares[max(len(l.spares)-sparesToTap, 0):] {
		slots = append(slots, slot{code: code})
	}
	return slots
}

// textSlots returns the slots for characters that are typed, simplest modifiers first.
func (l *layout) textSlots() (slots []slot) {
	for group := range byte(x11.MaxGroups) {
		for _, modifiers := range l.levels {
			for _, code := range l.spares[:max(len(l.spares)-sparesToTap, 0)] {
				slots = append(slots, slot{code, x11.State{Modifiers: modifiers, Group: group}})
			}
		}
	}
	return slots
}

// at returns the symbol that was put in a slot, or 0.
func (l *layout) at(s slot) action.Key {
	if key := l.Keys[s.code]; !l.prepared(key) || int(s.state.Group) >= key.Groups() {
		return 0
	}
	return action.Key(l.Symbol(s.code, s.state))
}

func (l *layout) prepared(key x11.Key) bool {
	return key.Width == len(l.levels) && !slices.ContainsFunc(key.Types[:key.Groups()], func(t byte) bool { return t != l.wide })
}

// put puts a symbol in a slot.
func (l *layout) put(s slot, symbol action.Key) {
	key := &l.Keys[s.code]
	if !l.prepared(*key) {
		*key = x11.Key{Width: len(l.levels)}
	}
	for key.Groups() <= int(s.state.Group) {
		key.Types[key.Groups()] = l.wide
		key.Symbols = append(key.Symbols, make([]uint32, key.Width)...)
	}
	key.Symbols[int(s.state.Group)*key.Width+slices.Index(l.levels, s.state.Modifiers)] = uint32(symbol)
	l.changed = true
}

// putKey maps a spare key like an ordinary one, with its capital on shift.
func (l *layout) putKey(s slot, key action.Key) {
	capital := key
	if name := []rune(key.String()); len(name) == 1 {
		capital, _ = action.KeyFor(unicode.ToUpper(name[0]))
	}
	for level, modifiers := range l.levels {
		l.put(slot{s.code, x11.State{Modifiers: modifiers}}, []action.Key{key, capital}[level%2])
	}
}
