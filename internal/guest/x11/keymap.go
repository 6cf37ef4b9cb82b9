package x11

import (
	"context"
	"errors"
)

const coreKeyboard uint16 = 0x100

// Modifiers, as every usual keymap assigns them.
const (
	Shift    = 1 << 0
	CapsLock = 1 << 1
	NumLock  = 1 << 4
	Level3   = 1 << 7
)

// MaxGroups is the number of layouts that a keymap can hold side by side.
const MaxGroups = 4

// A State chooses among the symbols of a key.
type State struct{ Modifiers, Group byte }

// A Keymap says which symbols the keys have.
type Keymap struct {
	Types       []KeyType
	Keys        [256]Key // by code
	First, Last byte     // the codes that exist
	// Locked is what Caps Lock, Num Lock and the choice of layout have set.
	Locked State
}

// A KeyType says which of a key's levels the modifiers choose.
type KeyType struct {
	Levels  int
	mask    byte
	choices []choice
}

type choice struct{ modifiers, level byte }

// Level returns the level that the modifiers choose, counting from 0.
func (t KeyType) Level(modifiers byte) int {
	for _, c := range t.choices {
		if c.modifiers == modifiers&t.mask {
			return int(c.level)
		}
	}
	return 0
}

// A Key has Width symbols for each of its groups.
type Key struct {
	Types     [MaxGroups]byte // indexes into Keymap.Types
	Width     int
	Symbols   []uint32
	Modifiers byte // the modifiers that the key sets

	overflow byte // how the server treats a group that the key lacks
}

// Groups returns the number of the key's groups.
func (k Key) Groups() int { return min(len(k.Symbols)/max(k.Width, 1), MaxGroups) }

// Symbol returns the keysym that a key gives in a state, or 0.
func (m *Keymap) Symbol(code byte, s State) uint32 {
	key := &m.Keys[code]
	if key.Groups() == 0 {
		return 0
	}
	group := int(s.Group) % key.Groups()
	if kind := int(key.Types[group]); kind < len(m.Types) {
		if level := m.Types[kind].Level(s.Modifiers); level < key.Width {
			return key.Symbols[group*key.Width+level]
		}
	}
	return 0
}

// Keymap returns the keyboard as it is now.
func (c *Conn) Keymap(ctx context.Context) (*Keymap, error) {
	const getState, getMap, typesSymbolsAndModifiers = 4, 8, 7
	state, err := c.roundTrip(ctx, c.Batch().add(c.xkb, getState, coreKeyboard))
	if err != nil {
		return nil, err
	}
	p, err := c.roundTrip(ctx, c.Batch().add(c.xkb, getMap, coreKeyboard, uint16(typesSymbolsAndModifiers), pad(20)))
	if err != nil {
		return nil, err
	}
	return parseKeymap(p, State{Modifiers: state.u8(11), Group: state.u8(13)})
}

func parseKeymap(p packet, locked State) (*Keymap, error) {
	m := &Keymap{First: p.u8(10), Last: p.u8(11), Types: make([]KeyType, p.u8(15)), Locked: locked}
	rest := p.from(40)
	for i := range m.Types {
		m.Types[i], rest = parseKeyType(rest)
	}
	for i := range p.u8(20) {
		count := rest.u16(6)
		if len(rest) < 8+4*count {
			return nil, errors.New("the X server's keymap is cut short")
		}
		key := Key{Types: [MaxGroups]byte(rest), overflow: rest[4] & 0xf0, Width: int(rest[5]), Symbols: make([]uint32, count)}
		for j := range key.Symbols {
			key.Symbols[j] = rest.u32(8 + 4*j)
		}
		m.Keys[p.u8(17)+i], rest = key, rest.from(8+4*count)
	}
	for i := range int(p.u8(33)) {
		m.Keys[rest.u8(2*i)].Modifiers = rest.u8(2*i + 1)
	}
	return m, nil
}

func parseKeyType(p packet) (t KeyType, rest packet) {
	t = KeyType{mask: p.u8(0), Levels: int(p.u8(4))}
	entries, preserves := int(p.u8(5)), p.u8(6) != 0
	for i := range entries {
		if entry := p.from(8 + 8*i); entry.u8(0) != 0 { // it is active
			t.choices = append(t.choices, choice{modifiers: entry.u8(1), level: entry.u8(2)})
		}
	}
	rest = p.from(8 + 8*entries)
	if preserves {
		rest = rest.from(4 * entries)
	}
	return t, rest
}

// SetKeys stores the symbols of m's keys, from the code first on.
func (b *Batch) SetKeys(m *Keymap, first byte) {
	const setMap, symbols, recomputeActions = 9, 2, 2
	var keys []any
	total := 0
	for code := int(first); code <= int(m.Last); code++ {
		key := m.Keys[code]
		keys = append(keys, key.Types[:], key.overflow|byte(key.Groups()), byte(key.Width), uint16(len(key.Symbols)), key.Symbols)
		total += len(key.Symbols)
	}
	// The change is made twice, so that the server sends two notifications. The first names a
	// narrower range of codes, which changes nothing but is announced as a new keyboard: the
	// only event that Chromium reacts to. Xlib misses that event if it is still loading the
	// previous keyboard, and then relies on the second, which announces a new map.
	for _, lowest := range []byte{m.First + 1, m.First} {
		header := []any{[]uint16{coreKeyboard, symbols, recomputeActions}, []byte{lowest, m.Last, 0, 0, first, m.Last - first + 1}, uint16(total), pad(18)}
		b.add(b.conn.xkb, setMap, append(header, keys...)...)
	}
}

// Lock sets the locked modifiers and group, without a key being pressed.
func (b *Batch) Lock(s State) {
	const latchLockState = 5
	b.add(b.conn.xkb, latchLockState, coreKeyboard, []byte{0xff, s.Modifiers, 1, s.Group, 9: 0})
}
