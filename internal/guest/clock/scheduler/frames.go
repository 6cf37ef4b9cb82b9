//go:build linux

package scheduler

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// A program that draws as fast as it can is slowed to the rate of a real screen.
const (
	// frameTime is the virtual time that drawing at least largeArea pixels takes, and spriteTime
	// that of a smaller area.
	frameTime  = time.Second / 60
	spriteTime = time.Millisecond
	largeArea  = 128 * 128
	// freeBurst is how much drawing takes no time, as when a window is first filled.
	freeBurst = time.Second
	// burstGap is the pause that ends a burst.
	burstGap = 2 * time.Millisecond
)

// writev inspects the requests that a program sends to the X server, and pauses one that draws
// too fast.
func (t *thread) writev() {
	if !slices.Contains(t.displays, t.intArg(0)) {
		return
	}
	area, windows := 0, len(t.s.windows)
	for _, part := range t.spans(t.arg(1), min(t.intArg(2), 4)) {
		if requests := t.s.requests[:min(part.length, uint64(len(t.s.requests)))]; t.read(part.address, requests) {
			area = max(area, scanRequests(requests, t.s.windows))
		}
	}
	if t.window.silent = 0; len(t.s.windows) > windows {
		t.window.made, t.window.fd = true, t.intArg(0)
	}
	if area == 0 {
		return
	}
	p, length := &t.pace, spriteTime
	if area >= largeArea {
		length = frameTime
	}
	gap := t.s.now - p.drew
	if gap >= burstGap {
		p.owed = 0
	}
	if p.owed, p.drew = p.owed+length, t.s.now; p.owed <= freeBurst || gap >= length {
		return
	}
	if p.owed-length <= freeBurst {
		t.s.notify(t.name() + " draws without ever resting, so it is held to 60 frames a second")
	}
	p.spins, p.drew = 0, t.s.now+length-gap
	t.pause(length-gap, nil)
}

// A window describes the X connection on which a process last created a window.
type window struct {
	made bool
	fd   int
	// silent counts the seconds for which it has left events unread, and sent nothing.
	silent int
}

// checkWindows reports the programs that have stopped reading their input. seconds is how many
// whole seconds the clock is about to pass.
func (s *scheduler) checkWindows(seconds int) {
	const limit = 3
	if seconds == 0 {
		return
	}
	for _, p := range s.processes {
		if !p.window.made {
			continue
		}
		fd := p.borrow(p.window.fd)
		if unread, _ := unix.IoctlGetInt(fd, unix.SIOCINQ); unread == 0 || !slices.Contains(p.displays, p.window.fd) {
			p.window.silent = 0
		} else if p.window.silent += seconds; p.window.silent >= limit {
			s.notify(fmt.Sprintf("%s has not read its input for %d s, and may hang", p.name(), limit))
		}
		closeFD(fd)
	}
}

// scanRequests adds the windows that X requests make to windows, and returns
// the area of the largest picture that they put on one.
func scanRequests(requests []byte, windows map[uint32]bool) (area int) {
	const (
		createWindow, copyArea, putImage = 1, 62, 72
		firstExtension, shmPutImage      = 128, 3
		maxWindows                       = 1 << 16
	)
	order := binary.LittleEndian
	for len(requests) >= 12 {
		length, fields := 4*int(order.Uint16(requests[2:])), requests[4:]
		if length == 0 { // a big request
			length, fields = 4*int(order.Uint32(fields)), fields[4:]
		}
		if length == 0 {
			break
		}
		draw := func(target, size int) {
			if windows[order.Uint32(fields[target:])] {
				area = max(area, int(order.Uint16(fields[size:]))*int(order.Uint16(fields[size+2:])))
			}
		}
		switch major := requests[0]; {
		case major == createWindow && len(windows) < maxWindows:
			windows[order.Uint32(fields)] = true
		case major == copyArea && len(fields) >= 24:
			draw(4, 20)
		case major == putImage && len(fields) >= 16 && order.Uint16(fields[14:]) == 0: // count only the top band of an image that is sent in bands
			draw(0, 8)
		case major >= firstExtension && requests[1] == shmPutImage && length == 40 && len(fields) >= 20:
			draw(0, 16)
		}
		requests = requests[min(length, len(requests)):]
	}
	return area
}
