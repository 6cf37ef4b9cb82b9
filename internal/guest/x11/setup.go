package x11

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

// setup is what the server says about itself.
type setup struct {
	Root          Window
	Width, Height int

	lastID                          atomic.Uint32
	xtest, xkb, shm, xfixes, damage byte // the extensions' opcodes
}

func (s *setup) newID() uint32 { return s.lastID.Add(1) }

func (c *Conn) handshake() error {
	_ = c.conn.SetDeadline(time.Now().Add(replyTimeout))
	defer c.conn.SetDeadline(time.Time{}) //nolint:errcheck // a closed connection fails later
	if _, err := c.conn.Write([]byte{'l', 0, 11, 0, 11: 0}); err != nil {
		return err
	}
	header := make(packet, 8)
	if _, err := io.ReadFull(c.conn, header); err != nil {
		return err
	}
	p := make(packet, 4*header.u16(6))
	if _, err := io.ReadFull(c.conn, p); err != nil {
		return err
	}
	if header[0] != 1 {
		return fmt.Errorf("refused: %.200q", p)
	}
	vendor, formats, bigEndian := p.u16(16), int(p.u8(21)), p.u8(22) != 0
	screen := p.from(32 + (vendor+3)&^3 + 8*formats)
	if bigEndian || screen.u8(38) != 24 {
		return errors.New("its pixels are not 24-bit little-endian")
	}
	c.Root, c.Width, c.Height = Window(screen.u32(0)), screen.u16(20), screen.u16(22)
	c.lastID.Store(p.u32(4))
	return nil
}

// initExtensions looks up the extensions, and negotiates a version with those that require it.
func (c *Conn) initExtensions(ctx context.Context) error {
	const queryExtension, queryVersion, grabControl = 98, 0, 3
	for _, e := range []struct {
		name    string
		opcode  *byte
		version any
	}{
		{"XTEST", &c.xtest, nil},
		{"MIT-SHM", &c.shm, nil},
		{"XKEYBOARD", &c.xkb, []uint16{1, 0}},
		{"XFIXES", &c.xfixes, []uint32{2, 0}},
		{"DAMAGE", &c.damage, []uint32{1, 1}},
	} {
		p, err := c.roundTrip(ctx, c.Batch().add(queryExtension, 0, uint32(len(e.name)), []byte(e.name)))
		if err != nil {
			return err
		}
		if *e.opcode = p.u8(9); p.u8(8) == 0 {
			return fmt.Errorf("it lacks the %s extension", e.name)
		}
		if e.version != nil {
			if _, err := c.roundTrip(ctx, c.Batch().add(*e.opcode, queryVersion, e.version)); err != nil {
				return err
			}
		}
	}
	// Keep this connection working even while another program has grabbed the server.
	return c.Do(ctx, c.Batch().add(c.xtest, grabControl, true))
}
