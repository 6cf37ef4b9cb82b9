package scrub

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// The bits of a WebSocket frame's first two bytes (RFC 6455).
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	opcodeBits   = 0x0f
	maskedBit    = 0x80
)

// maxFragment is the most of a frame that is held at once. Longer ones are cut
// into fragments, as the protocol lets an intermediary do.
const maxFragment = 256 << 10

// WebSocket returns the frames that a server sends on r, without the secrets.
// The connection must have no extension, since compression would hide them.
func (s Set) WebSocket(r io.Reader) io.Reader {
	return &frames{from: bufio.NewReader(r), message: filter{set: s}}
}

type frames struct {
	from    *bufio.Reader
	message filter
	head    byte   // of the frame being read
	left    uint64 // of its payload
	payload []byte
	ready   []byte
}

func (f *frames) Read(p []byte) (int, error) {
	if len(f.ready) == 0 {
		if err := f.fill(); err != nil {
			return 0, err
		}
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *frames) fill() error {
	if f.left == 0 {
		if err := f.readHeader(); err != nil {
			return err
		}
	}
	size := int(min(f.left, maxFragment))
	f.payload = slices.Grow(f.payload[:0], size)[:size]
	if _, err := io.ReadFull(f.from, f.payload); err != nil {
		return err
	}
	head := f.head
	if f.left -= uint64(size); f.left > 0 {
		head &^= finalBit
		f.head &^= opcodeBits // the rest is a continuation frame
	}
	stream := &f.message
	if head&controlBit != 0 {
		stream = &filter{set: f.message.set} // a control frame may come in the middle of a message
	}
	clean := stream.next(f.payload, head&finalBit != 0)
	switch n := len(clean); {
	case n < 126:
		f.ready = []byte{head, byte(n)}
	case n < 1<<16:
		f.ready = binary.BigEndian.AppendUint16([]byte{head, 126}, uint16(n))
	default:
		f.ready = binary.BigEndian.AppendUint64([]byte{head, 127}, uint64(n))
	}
	f.ready = append(f.ready, clean...)
	return nil
}

func (f *frames) readHeader() error {
	var first [2]byte
	if _, err := io.ReadFull(f.from, first[:]); err != nil {
		return err
	}
	f.head, f.left = first[0], uint64(first[1])
	if f.head&reservedBits != 0 || first[1]&maskedBit != 0 || f.head&controlBit != 0 && f.left > 125 {
		return errors.New("a WebSocket frame that cannot be scrubbed")
	}
	if f.left < 126 {
		return nil
	}
	var length [8]byte
	_, err := io.ReadFull(f.from, length[6*(127-f.left):]) // two bytes after 126, eight after 127
	f.left = binary.BigEndian.Uint64(length[:])
	return err
}
