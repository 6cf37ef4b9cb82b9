package imagediff

import (
	"image"
	"math/bits"
	"slices"
)

// Mask is a set of a screen's pixels. The methods that change a mask return it, so that they
// chain; masks that are combined must be of the same screen.
type Mask struct {
	screen image.Rectangle
	stride int // words in a row
	words  []uint64
}

// NewMask returns the empty set on a screen whose top left is (0, 0).
func NewMask(screen image.Rectangle) *Mask {
	stride := (screen.Dx() + 63) / 64
	return &Mask{screen, stride, make([]uint64, stride*screen.Dy())}
}

// Clone returns a copy of m.
func (m *Mask) Clone() *Mask { return &Mask{m.screen, m.stride, slices.Clone(m.words)} }

// Set adds one pixel of the screen.
func (m *Mask) Set(x, y int) { m.words[y*m.stride+x/64] |= 1 << (x % 64) }

// Has reports whether a pixel of the screen is in m.
func (m *Mask) Has(x, y int) bool { return m.words[y*m.stride+x/64]>>(x%64)&1 != 0 }

// Fill adds the part of each area that is on the screen.
func (m *Mask) Fill(areas ...image.Rectangle) *Mask {
	for _, area := range areas {
		area = area.Intersect(m.screen)
		for y := area.Min.Y; y < area.Max.Y; y++ {
			for x := area.Min.X; x < area.Max.X; {
				n := min(64-x%64, area.Max.X-x)
				m.words[y*m.stride+x/64] |= (1<<n - 1) << (x % 64)
				x += n
			}
		}
	}
	return m
}

// Add adds the pixels of other.
func (m *Mask) Add(other *Mask) *Mask {
	for i, word := range other.words {
		m.words[i] |= word
	}
	return m
}

// Remove takes out the pixels of other.
func (m *Mask) Remove(other *Mask) *Mask {
	for i, word := range other.words {
		m.words[i] &^= word
	}
	return m
}

// Keep takes out every pixel that other lacks.
func (m *Mask) Keep(other *Mask) *Mask {
	for i, word := range other.words {
		m.words[i] &= word
	}
	return m
}

// Grown returns m with the pixels that touch it.
func (m *Mask) Grown() *Mask {
	grown := NewMask(m.screen)
	for i, word := range m.words {
		if word |= word<<1 | word>>1; i%m.stride > 0 {
			word |= m.words[i-1] >> 63
		}
		if (i+1)%m.stride > 0 {
			word |= m.words[i+1] << 63
		} else {
			word &= ^uint64(0) >> (64*m.stride - m.screen.Dx())
		}
		for row := i - m.stride; row <= i+m.stride && row < len(m.words); row += m.stride {
			if row >= 0 {
				grown.words[row] |= word
			}
		}
	}
	return grown
}

// Count returns the number of pixels in m.
func (m *Mask) Count() int {
	n := 0
	for _, word := range m.words {
		n += bits.OnesCount64(word)
	}
	return n
}

// Share returns the part of an area of the screen, from 0 to 1, that is in m.
func (m *Mask) Share(area image.Rectangle) float64 {
	return float64(NewMask(m.screen).Fill(area).Keep(m).Count()) / float64(max(area.Dx()*area.Dy(), 1))
}

// Touches reports whether any pixel of an area is in m.
func (m *Mask) Touches(area image.Rectangle) bool {
	area = area.Intersect(m.screen)
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if m.Has(x, y) {
				return true
			}
		}
	}
	return false
}

// All yields the x and y of each pixel in m, row by row.
func (m *Mask) All(yield func(x, y int) bool) {
	for i, word := range m.words {
		for ; word != 0; word &= word - 1 {
			if !yield(i%m.stride*64+bits.TrailingZeros64(word), i/m.stride) {
				return
			}
		}
	}
}

// Bounds returns the smallest rectangle around m.
func (m *Mask) Bounds() image.Rectangle {
	var bounds image.Rectangle
	for x, y := range m.All {
		bounds = bounds.Union(Pixel(x, y))
	}
	return bounds
}

// Pixel returns the rectangle that is one pixel.
func Pixel(x, y int) image.Rectangle { return image.Rect(x, y, x+1, y+1) }
