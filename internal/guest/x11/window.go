package x11

import (
	"context"
	"image"
	"strings"
	"unicode/utf8"
)

type (
	// A Window is a window's id. None is 0.
	Window uint32
	// An Atom stands for a name.
	Atom uint32
)

// The atoms that every server has.
const (
	AtomName        Atom = 39 // WM_NAME
	AtomNormalHints Atom = 40 // WM_NORMAL_HINTS
)

const (
	eventMaskAttribute   = 0x800
	structureNotify      = 0x2_0000
	substructureNotify   = 0x8_0000
	substructureRedirect = 0x10_0000
	propertyChange       = 0x40_0000

	getProperty = 20

	configureNotify = 22
	clientMessage   = 33
)

// An Event is something that the server reported unasked.
type Event struct{ p packet }

// Moved returns the window that was moved, and its new place with x in the low half, or zeros.
func (e Event) Moved() (w Window, place uint32) {
	if e.p[0] != configureNotify {
		return 0, 0
	}
	return Window(e.p.u32(8)), e.p.u32(16)
}

// Message returns the type and the first words of a client's message, or zeros.
func (e Event) Message() (Atom, [2]uint32) {
	if e.p[0]&0x7f != clientMessage {
		return 0, [2]uint32{}
	}
	return Atom(e.p.u32(8)), [2]uint32{e.p.u32(12), e.p.u32(16)}
}

// Atom returns the atom of a name.
func (c *Conn) Atom(ctx context.Context, name string) (Atom, error) {
	const internAtom = 16
	p, err := c.roundTrip(ctx, c.Batch().add(internAtom, 0, uint32(len(name)), []byte(name)))
	return Atom(p.u32(8)), err
}

// NewWindow makes a window that is never shown.
func (b *Batch) NewWindow() Window {
	const createWindow = 1
	w := Window(b.conn.newID())
	b.add(createWindow, 0, w, b.conn.Root, []uint16{0, 0, 1, 1}, pad(12))
	return w
}

// MoveWindow asks the window manager to move w to a place, which has x in its low half.
func (b *Batch) MoveWindow(w Window, place uint32) *Batch {
	const configureWindow, xAndY = 12, 3
	return b.add(configureWindow, 0, w, uint32(xAndY), int32(int16(place)), int32(int16(place>>16)))
}

// Watch asks for an event whenever a property of w changes. For the root window
// it also asks for the moves of windows and the messages to the window manager.
func (b *Batch) Watch(w Window) *Batch {
	const changeWindowAttributes = 2
	mask := uint32(propertyChange)
	if w == b.conn.Root {
		mask |= substructureNotify | structureNotify // Qt's replies to pings need structureNotify
	}
	return b.add(changeWindowAttributes, 0, w, uint32(eventMaskAttribute), mask)
}

// Tell sends a message to the program that made w.
func (b *Batch) Tell(w Window, kind Atom, words [5]uint32) *Batch {
	return b.message(w, 0, w, kind, words)
}

// TellManager sends the window manager a message about w.
func (b *Batch) TellManager(w Window, kind Atom, words [5]uint32) *Batch {
	return b.message(b.conn.Root, substructureRedirect, w, kind, words)
}

// TellCompositor sends an empty message to whoever paints the root window.
func (b *Batch) TellCompositor() *Batch {
	const exposure = 0x8000
	return b.message(b.conn.Root, exposure, b.conn.Root, 0, [5]uint32{})
}

func (b *Batch) message(to Window, mask uint32, about Window, kind Atom, words [5]uint32) *Batch {
	const sendEvent = 25
	return b.add(sendEvent, 0, to, mask, []byte{clientMessage, 32, 0, 0}, about, kind, words[:])
}

// property returns at most limit bytes of a property, which is empty if unset.
func (c *Conn) property(ctx context.Context, w Window, name Atom, limit int) (packet, error) {
	p, err := c.roundTrip(ctx, c.Batch().add(getProperty, 0, []uint32{uint32(w), uint32(name), 0, 0, uint32(limit / 4)}))
	value := p.from(32)
	return value[:min(uint64(p.u32(16))*uint64(p.u8(1)/8), uint64(min(limit, len(value))))], err
}

// List returns the first limit items of a property that holds windows, atoms or numbers.
func List[Item ~uint32](ctx context.Context, c *Conn, w Window, name Atom, limit int) ([]Item, error) {
	value, err := c.property(ctx, w, name, 4*limit)
	items := make([]Item, len(value)/4)
	for i := range items {
		items[i] = Item(value.u32(4 * i))
	}
	return items, err
}

// Text returns the first limit bytes of a property in UTF-8 or else Latin-1.
func (c *Conn) Text(ctx context.Context, w Window, name Atom, limit int) (string, error) {
	value, err := c.property(ctx, w, name, limit)
	if utf8.Valid(value) || len(value) == limit { // the limit may have cut a character in two
		return strings.ToValidUTF8(string(value), ""), err
	}
	var text strings.Builder
	for _, b := range value {
		text.WriteRune(rune(b))
	}
	return text.String(), err
}

// Bounds returns where on the screen w is. That is empty unless it is shown.
func (c *Conn) Bounds(ctx context.Context, w Window) (image.Rectangle, error) {
	const getWindowAttributes, getGeometry, translateCoordinates, viewable = 3, 14, 40, 2
	attributes, err := c.roundTrip(ctx, c.Batch().add(getWindowAttributes, 0, w))
	if err != nil || attributes.u8(26) != viewable {
		return image.Rectangle{}, err
	}
	size, err := c.roundTrip(ctx, c.Batch().add(getGeometry, 0, w))
	if err != nil {
		return image.Rectangle{}, err
	}
	origin, err := c.roundTrip(ctx, c.Batch().add(translateCoordinates, 0, w, c.Root, pad(4)))
	return image.Rect(0, 0, size.u16(16), size.u16(18)).Add(image.Pt(origin.i16(12), origin.i16(14))), err
}

// Has reports whether w has a property, even an empty one.
func (c *Conn) Has(ctx context.Context, w Window, name Atom) (bool, error) {
	p, err := c.roundTrip(ctx, c.Batch().add(getProperty, 0, w, name, pad(12)))
	return p.u32(8) != 0, err
}

// Owned reports whether a selection has an owner.
func (c *Conn) Owned(ctx context.Context, selection Atom) (bool, error) {
	const getSelectionOwner = 23
	p, err := c.roundTrip(ctx, c.Batch().add(getSelectionOwner, 0, selection))
	return p.u32(8) != 0, err
}
