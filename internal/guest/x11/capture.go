package x11

import (
	"context"
	"fmt"

	"golang.org/x/sys/unix"
)

// A Capture is a copy of the screen in memory that is shared with the server.
// While it exists, the first drawing after each Update causes an event.
type Capture struct {
	// Pixels are rows of four bytes a pixel: blue, green, red and one unused. The server can
	// write to them at any time, but cannot unmap them.
	Pixels []byte

	conn                    *Conn
	segment, damage, region uint32
}

// NewCapture starts to watch the screen, all of which counts as changed at first. It allocates
// memory for Width by Height pixels, so the caller must have checked them.
func (c *Conn) NewCapture(ctx context.Context) (*Capture, error) {
	const attach, createRegion, createDamage, whenNotEmpty = 1, 5, 1, 3
	// The segment is open to all, since the server may run as another user. Anyone in the
	// sandbox can see the screen anyway.
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4*c.Width*c.Height, unix.IPC_CREAT|0o666)
	if err != nil {
		return nil, fmt.Errorf("make shared memory: %w", err)
	}
	defer unix.SysvShmCtl(id, unix.IPC_RMID, nil) //nolint:errcheck // it goes with the sandbox at the latest
	capture := &Capture{conn: c, segment: c.newID(), damage: c.newID(), region: c.newID()}
	if capture.Pixels, err = unix.SysvShmAttach(id, 0, unix.SHM_RDONLY); err != nil {
		return nil, fmt.Errorf("attach shared memory: %w", err)
	}
	if err := c.Do(ctx, c.Batch().
		add(c.shm, attach, capture.segment, uint32(id), false).
		add(c.xfixes, createRegion, capture.region).
		add(c.damage, createDamage, capture.damage, c.Root, byte(whenNotEmpty))); err != nil {
		capture.Close()
		return nil, fmt.Errorf("share memory with the X server: %w", err)
	}
	return capture, nil
}

// Update copies the rows that were drawn on since the last call, and returns their range, with
// bottom excluded. It rounds outwards to multiples of step. If it fails, the copy may stay out
// of date.
func (c *Capture) Update(ctx context.Context, step int) (top, bottom int, err error) {
	const subtract, regionExtents, fetchRegion, getImage, zPixmap = 3, 18, 19, 4, 2
	x := c.conn
	p, err := x.roundTrip(ctx, x.Batch().
		add(x.damage, subtract, c.damage, uint32(0), c.region).
		add(x.xfixes, regionExtents, c.region, c.region).
		add(x.xfixes, fetchRegion, c.region))
	top, bottom = max(p.i16(10), 0), min(p.i16(10)+p.u16(14), x.Height)
	if err != nil || top >= bottom {
		return 0, 0, err
	}
	top, bottom = top/step*step, min((bottom+step-1)/step*step, x.Height)
	_, err = x.roundTrip(ctx, x.Batch().add(x.shm, getImage, x.Root, []uint16{0, uint16(top), uint16(x.Width), uint16(bottom - top)},
		[]uint32{0xffffff, zPixmap, c.segment, uint32(4 * x.Width * top)}))
	return top, bottom, err
}

// Close frees the pixels.
func (c *Capture) Close() {
	_ = unix.SysvShmDetach(c.Pixels)
	c.Pixels = nil
}
