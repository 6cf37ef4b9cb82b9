package x11

import (
	"context"
	"image"
)

// The events that XTEST can synthesise. Each release is its press plus one.
const (
	keyPress     = 2
	buttonPress  = 4
	motionNotify = 6
)

// Key presses or releases the key with that code.
func (b *Batch) Key(code byte, down bool) { b.toggle(keyPress, code, down) }

// Button presses or releases a pointer button.
func (b *Batch) Button(number byte, down bool) { b.toggle(buttonPress, number, down) }

// Move puts the pointer at a point.
func (b *Batch) Move(to image.Point) { b.fake(motionNotify, 0, to) }

// MoveBy moves the pointer as a mouse does, so that raw motion reports it.
func (b *Batch) MoveBy(delta image.Point) { b.fake(motionNotify, 1, delta) }

func (b *Batch) toggle(event, detail byte, down bool) {
	if !down {
		event++
	}
	b.fake(event, detail, image.Point{})
}

func (b *Batch) fake(event, detail byte, p image.Point) {
	const fakeInput = 2
	b.add(b.conn.xtest, fakeInput, []byte{event, detail, 19: 0}, []int16{int16(p.X), int16(p.Y), 5: 0})
}

// Pointer returns where the pointer is.
func (c *Conn) Pointer(ctx context.Context) (image.Point, error) {
	const queryPointer = 38
	p, err := c.roundTrip(ctx, c.Batch().add(queryPointer, 0, c.Root))
	return image.Pt(p.i16(16), p.i16(18)), err
}
