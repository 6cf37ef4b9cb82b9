// Package film sums up all the frames that a screen has shown, in a few bytes for
// each part of it. Two runs whose films are equal showed the same frames, however
// briefly. The guest records a film, and the host compares them.
package film

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"image"
)

// The size of a tile, in pixels.
const tileWidth, tileHeight = 64, 32

// A Film has a sum for each tile, row by row. Every change of a tile adds a number
// that stands for what it showed before and after, so films can be subtracted.
type Film []uint32

func columns(width int) int { return (width + tileWidth - 1) / tileWidth }

// Tiles returns the length of a screen's films.
func Tiles(width, height int) int { return columns(width) * ((height + tileHeight - 1) / tileHeight) }

// Tile returns the place of a tile on a screen.
func Tile(index int, screen image.Rectangle) image.Rectangle {
	n := columns(screen.Dx())
	return image.Rect(0, 0, tileWidth, tileHeight).Add(image.Pt(index%n*tileWidth, index/n*tileHeight)).Intersect(screen)
}

// Since returns the film of what was shown after an earlier one.
func (f Film) Since(earlier Film) Film {
	part := append(Film{}, f...)
	for i := range min(len(f), len(earlier)) {
		part[i] -= earlier[i]
	}
	return part
}

// String lists the tiles that changed, in base64: for each, how many were skipped and its sum.
func (f Film) String() string {
	var data []byte
	skipped := uint64(0)
	for _, sum := range f {
		if skipped++; sum != 0 {
			data, skipped = binary.LittleEndian.AppendUint32(binary.AppendUvarint(data, skipped-1), sum), 0
		}
	}
	return base64.RawStdEncoding.EncodeToString(data)
}

var errDamaged = errors.New("it is not the film of a screen of that size")

// Parse reads what String wrote, for a screen with that many tiles.
func Parse(text string, tiles int) (Film, error) {
	data, err := base64.RawStdEncoding.DecodeString(text)
	if err != nil {
		return nil, errDamaged
	}
	f := make(Film, tiles)
	for next := 0; len(data) > 0; next++ {
		skipped, n := binary.Uvarint(data)
		if n <= 0 || len(data) < n+4 || skipped >= uint64(tiles-next) {
			return nil, errDamaged
		}
		next += int(skipped)
		f[next], data = binary.LittleEndian.Uint32(data[n:]), data[n+4:]
	}
	return f, nil
}

// A Recorder makes a film from one frame after another.
type Recorder struct {
	screen image.Rectangle
	last   []byte   // the previous frame
	hashes []uint32 // of the previous frame's tiles
	film   Film
	table  *crc32.Table
}

// NewRecorder starts from a black screen.
func NewRecorder(width, height int) *Recorder {
	tiles := Tiles(width, height)
	return &Recorder{
		screen: image.Rect(0, 0, width, height), last: make([]byte, 4*width*height),
		hashes: make([]uint32, tiles), film: make(Film, tiles), table: crc32.MakeTable(crc32.Castagnoli),
	}
}

// Film returns all that has been recorded.
func (r *Recorder) Film() Film { return r.film.Since(nil) }

// Add records a frame of four bytes a pixel, which differs from the one before
// only in the rows from top up to bottom. It returns the bounds of what differs.
func (r *Recorder) Add(pixels []byte, top, bottom int) (changed image.Rectangle) {
	perRow, stride := columns(r.screen.Dx()), 4*r.screen.Dx()
	for i := top / tileHeight * perRow; i < min((bottom+tileHeight-1)/tileHeight*perRow, len(r.film)); i++ {
		tile, differs := Tile(i, r.screen), false
		for y := tile.Min.Y; y < tile.Max.Y; y++ {
			from, to := y*stride+4*tile.Min.X, y*stride+4*tile.Max.X
			if was, is := r.last[from:to], pixels[from:to]; !bytes.Equal(was, is) {
				if !image.Rect(tile.Min.X, y, tile.Max.X, y+1).In(changed) {
					left, right := differingPixels(was, is)
					changed = changed.Union(image.Rect(tile.Min.X+left, y, tile.Min.X+right, y+1))
				}
				copy(was, is)
				differs = true
			}
		}
		if differs {
			hash := uint32(0)
			for y := tile.Min.Y; y < tile.Max.Y; y++ {
				hash = crc32.Update(hash, r.table, r.last[y*stride+4*tile.Min.X:y*stride+4*tile.Max.X])
			}
			r.film[i] += mix(r.hashes[i], hash)
			r.hashes[i] = hash
		}
	}
	return changed
}

// differingPixels returns the first pixel in which two unequal rows differ, and the one after the last.
func differingPixels(a, b []byte) (left, right int) {
	for right = len(a); a[left] == b[left]; {
		left++
	}
	for a[right-1] == b[right-1] {
		right--
	}
	return left / 4, (right + 3) / 4
}

// mix returns a number for a change from one hash to another.
func mix(before, after uint32) uint32 {
	x := uint64(before)<<32 | uint64(after)
	x = (x ^ x>>31) * 0x9e3779b97f4a7c15
	x = (x ^ x>>29) * 0xbf58476d1ce4e5b9
	return uint32(x >> 32)
}
