// Package pngstrip makes a PNG out of horizontal strips that are compressed
// apart from each other, so that they can be compressed in parallel and a
// changed picture costs only the strips that changed.
//
// The guest encodes strips and the host joins them. The header, and so the size
// that a decoder allocates, is the joiner's own.
package pngstrip

import (
	"encoding/binary"
	"hash/crc32"
)

// Rows is the height of every strip but the last, which may be lower.
const Rows = 16

// A Strip is some rows of a picture.
type Strip struct {
	Data []byte // DEFLATE blocks that end on a byte and refer to nothing before them
	Sum  uint32 // Adler-32 of what Data inflates to
}

// Count returns the number of strips in a picture of that height.
func Count(height int) int { return (height + Rows - 1) / Rows }

// MaxSize bounds the Data of a strip of that width.
func MaxSize(width int) int { return Rows*rowSize(width)*9/8 + 1024 }

// rowSize counts a row's filter type and its RGB pixels.
func rowSize(width int) int { return 1 + 3*width }

// Join returns the PNG that the strips make up, from top to bottom.
func Join(width, height int, strips []Strip) []byte {
	size := 128
	for _, s := range strips {
		size += len(s.Data)
	}
	png := append(make([]byte, 0, size), "\x89PNG\r\n\x1a\n"...)
	chunk := func(name string, fill func()) {
		start := len(png)
		png = append(append(png, 0, 0, 0, 0), name...)
		fill()
		binary.BigEndian.PutUint32(png[start:], uint32(len(png)-start-8))
		png = binary.BigEndian.AppendUint32(png, crc32.ChecksumIEEE(png[start+4:]))
	}
	chunk("IHDR", func() {
		png = binary.BigEndian.AppendUint32(png, uint32(width))
		png = binary.BigEndian.AppendUint32(png, uint32(height))
		png = append(png, 8, 2, 0, 0, 0) // 8-bit RGB, not interlaced
	})
	chunk("IDAT", func() {
		png = append(png, 0x78, 0x01) // the zlib header
		sum := uint32(1)
		for i, s := range strips {
			png = append(png, s.Data...)
			sum = joinSums(sum, s.Sum, min(Rows, height-i*Rows)*rowSize(width))
		}
		png = append(png, 0x03, 0x00) // an empty final block
		png = binary.BigEndian.AppendUint32(png, sum)
	})
	chunk("IEND", func() {})
	return png
}

// joinSums returns the Adler-32 of two texts in a row, given that of each and
// the length of the second.
func joinSums(first, second uint32, length int) uint32 {
	const modulus = 65521
	carried := uint64(first&0xffff) + modulus - 1
	low := (carried + uint64(second&0xffff)) % modulus
	high := (uint64(first>>16) + uint64(second>>16) + uint64(length)*carried) % modulus
	return uint32(high<<16 | low)
}
