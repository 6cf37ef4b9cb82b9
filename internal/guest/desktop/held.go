package desktop

import (
	"slices"
	"sync"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/guest/x11"
)

// held is the keys and buttons that are down, in the order they were pressed. Only the running
// action changes it, so that action can read it without the lock.
type held struct {
	mu      sync.Mutex
	keys    []heldKey
	buttons []action.Button
}

type heldKey struct {
	key   action.Key
	codes []byte // the key's code, preceded by that of shift if it needs shift
}

func buttonNumber(b action.Button) byte {
	return map[action.Button]byte{action.Left: 1, action.Middle: 2, action.Right: 3, action.Back: 8, action.Forward: 9}[b]
}

func (h *held) list() (keys []string, buttons []action.Button) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, k := range h.keys {
		keys = append(keys, k.key.String())
	}
	return keys, slices.Clone(h.buttons)
}

func (h *held) index(key action.Key) int {
	return slices.IndexFunc(h.keys, func(k heldKey) bool { return k.key == key })
}

// down reports whether the key with that code is down.
func (h *held) down(code byte) bool {
	return slices.ContainsFunc(h.keys, func(k heldKey) bool { return slices.Contains(k.codes, code) })
}

func (h *held) pressKey(b *x11.Batch, key action.Key, codes []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, code := range codes {
		if !h.down(code) {
			b.Key(code, true)
		}
	}
	h.keys = append(h.keys, heldKey{key, codes})
}

// releaseKey releases a key. Shift stays down if another held key still needs it.
func (h *held) releaseKey(b *x11.Batch, key action.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := h.index(key)
	if i < 0 {
		return
	}
	codes := h.keys[i].codes
	h.keys = slices.Delete(h.keys, i, i+1)
	for _, code := range slices.Backward(codes) {
		if !h.down(code) {
			b.Key(code, false)
		}
	}
}

func (h *held) setButton(b *x11.Batch, button action.Button, down bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch i := slices.Index(h.buttons, button); {
	case down == (i >= 0):
		return
	case down:
		h.buttons = append(h.buttons, button)
	default:
		h.buttons = slices.Delete(h.buttons, i, i+1)
	}
	b.Button(buttonNumber(button), down)
}

func (h *held) releaseAll(b *x11.Batch) {
	for len(h.buttons) > 0 {
		h.setButton(b, h.buttons[len(h.buttons)-1], false)
	}
	for len(h.keys) > 0 {
		h.releaseKey(b, h.keys[len(h.keys)-1].key)
	}
}
