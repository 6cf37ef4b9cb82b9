// Package imagediff compares screenshots. It is pure: pixels in, masks out.
package imagediff

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	"image/png"
)

// maxSide limits the size of a picture, which may come from a sandbox or from someone else's
// run.
const maxSide = 8192

// Decode reads a PNG file, and refuses a huge one before allocating it.
func Decode(data []byte) (*image.RGBA, error) {
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if config.Width > maxSide || config.Height > maxSide {
		return nil, fmt.Errorf("picture of %dx%d is larger than the limit of %d pixels a side", config.Width, config.Height, maxSide)
	}
	decoded, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if rgba, ok := decoded.(*image.RGBA); ok {
		return rgba, nil
	}
	rgba := image.NewRGBA(decoded.Bounds())
	draw.Draw(rgba, rgba.Rect, decoded, image.Point{}, draw.Src)
	return rgba, nil
}

// Color is a pixel's value as 0xRRGGBB.
type Color uint32

func (c Color) String() string { return fmt.Sprintf("#%06x", uint32(c)) }

// At returns the colour of one pixel of p.
func At(p *image.RGBA, x, y int) Color {
	rgb := p.Pix[p.PixOffset(x, y):]
	return Color(rgb[0])<<16 | Color(rgb[1])<<8 | Color(rgb[2])
}

// Diff returns the pixels of a that are not like b's: those where red, green or
// blue is more than shade apart, or all of them if the sizes differ.
func Diff(a, b *image.RGBA, shade int) *Mask {
	m := NewMask(a.Rect)
	if a.Rect != b.Rect {
		return m.Fill(a.Rect)
	}
	apart := func(u, v byte) bool { return int(max(u, v)-min(u, v)) > shade }
	for y := range a.Rect.Dy() {
		p, q := row(a, y), row(b, y)
		if bytes.Equal(p, q) {
			continue
		}
		for i := 0; i < len(p); i += 4 {
			if apart(p[i], q[i]) || apart(p[i+1], q[i+1]) || apart(p[i+2], q[i+2]) {
				m.Set(i/4, y)
			}
		}
	}
	return m
}

func row(p *image.RGBA, y int) []byte { return p.Pix[y*p.Stride:][:4*p.Rect.Dx()] }

// Centroid returns the centre and the number of the pixels of p, within an
// area, that have colour c.
func Centroid(p *image.RGBA, within image.Rectangle, c Color) (centre image.Point, count int) {
	within = within.Intersect(p.Rect)
	for y := within.Min.Y; y < within.Max.Y; y++ {
		for x := within.Min.X; x < within.Max.X; x++ {
			if At(p, x, y) == c {
				centre, count = centre.Add(image.Pt(x, y)), count+1
			}
		}
	}
	return centre.Div(max(count, 1)), count
}
