package pngstrip

import (
	"bytes"
	"encoding/binary"
	"hash/adler32"
	"slices"

	"github.com/klauspost/compress/flate"
)

// The PNG filters in use: each byte less the one a pixel to its left, or above.
const (
	filterSub = 1
	filterUp  = 2
)

// An Encoder compresses strips, one at a time. The zero value is ready for use.
type Encoder struct {
	deflate  *flate.Writer
	filtered []byte
	out      bytes.Buffer
}

// Encode compresses whole rows of pixels of four bytes: blue, green, red and
// one that is ignored. Equal pixels give equal strips.
func (e *Encoder) Encode(pixels []byte, width int) Strip {
	stride, size := 4*width, rowSize(width)
	rows := len(pixels) / stride
	e.filtered = slices.Grow(e.filtered[:0], rows*size+spill)[:rows*size+spill]

	// The first row cannot use filterUp, since the row above is in another strip.
	e.filtered[0] = filterSub
	subtract(e.filtered[1:], pixels[:4], make([]byte, 4))
	subtract(e.filtered[4:], pixels[4:stride], pixels[:stride-4])
	for y := 1; y < rows; y++ {
		out, row, above := e.filtered[y*size:], pixels[y*stride:][:stride], pixels[(y-1)*stride:][:stride]
		out[0] = filterUp
		if bytes.Equal(row, above) {
			clear(out[1:size])
		} else {
			subtract(out[1:], row, above)
		}
	}
	filtered := e.filtered[:rows*size]

	// Neither the constant level nor a write to memory can fail.
	if e.deflate == nil {
		e.deflate, _ = flate.NewWriter(nil, flate.BestSpeed)
	}
	e.out.Reset()
	e.deflate.Reset(&e.out)
	_, _ = e.deflate.Write(filtered)
	_ = e.deflate.Flush()
	return Strip{Data: bytes.Clone(e.out.Bytes()), Sum: adler32.Checksum(filtered)}
}

// spill is how far subtract may write past the end of its result.
const spill = 2

// subtract writes a minus b, byte by byte, turning BGRX into RGB.
func subtract(rgb, a, b []byte) {
	const tops = 0x8080808080808080 // the top bits are handled separately, so that no byte borrows from the next
	for len(a) >= 8 && len(b) >= 8 && len(rgb) >= 8 {
		x, y := binary.BigEndian.Uint64(a), binary.BigEndian.Uint64(b)
		d := ((x | tops) - (y &^ tops)) ^ ((x ^ ^y) & tops)
		binary.LittleEndian.PutUint64(rgb, d>>40|d&0xffffff00<<16)
		rgb, a, b = rgb[6:], a[8:], b[8:]
	}
	if len(a) >= 4 {
		rgb[0], rgb[1], rgb[2] = a[2]-b[2], a[1]-b[1], a[0]-b[0]
	}
}
