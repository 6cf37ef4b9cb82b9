package model

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math"

	"golang.org/x/image/draw"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

// A picture within these limits is accepted by every model of both vendors.
const (
	maxEdge   = 1568
	maxPixels = 1_150_000
	maxBytes  = 3_600_000 // under 5 MB in base64
)

// Screen is a screenshot as a model sees it. The model reads and writes
// positions in the picture's pixels, which are fewer than a large screen's.
type Screen struct {
	PNG  []byte
	Size image.Point

	original []byte
	real     image.Point
}

// NewScreen scales a screenshot down if it is too large for a model.
func NewScreen(screenshot []byte) (*Screen, error) {
	config, err := png.DecodeConfig(bytes.NewReader(screenshot))
	if err != nil {
		return nil, fmt.Errorf("read the screenshot: %w", err)
	}
	s := &Screen{PNG: screenshot, original: screenshot, real: image.Pt(config.Width, config.Height)}
	w, h := float64(config.Width), float64(config.Height)
	s.Size = times(s.real, min(1, maxEdge/max(w, h), math.Sqrt(maxPixels/(w*h))))
	if s.Size != s.real || len(screenshot) > maxBytes {
		s.PNG, err = s.render(image.Rectangle{Max: s.real}, s.Size)
	}
	return s, err
}

// Zoom returns a part of the picture, enlarged from the screen's own pixels.
func (s *Screen) Zoom(region image.Rectangle) ([]byte, error) {
	if region.Empty() || !region.In(image.Rectangle{Max: s.Size}) {
		return nil, fmt.Errorf("the region %v is empty or off the %dx%d screen", region, s.Size.X, s.Size.Y)
	}
	factor := min(float64(s.Size.X)/float64(region.Dx()), float64(s.Size.Y)/float64(region.Dy()))
	source := image.Rectangle{Min: stretch(region.Min, s.Size, s.real), Max: stretch(region.Max, s.Size, s.real)}
	return s.render(source, times(region.Size(), factor))
}

func (s *Screen) render(source image.Rectangle, size image.Point) ([]byte, error) {
	screen, err := imagediff.Decode(s.original)
	if err != nil {
		return nil, fmt.Errorf("read the screenshot: %w", err)
	}
	scaled := image.NewRGBA(image.Rectangle{Max: size})
	draw.BiLinear.Scale(scaled, scaled.Rect, screen, source, draw.Src, nil)
	var out bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, scaled)
	return out.Bytes(), err
}

// Accept checks an action that a model chose and moves it to the screen's pixels.
func (s *Screen) Accept(a action.Action) (action.Action, error) {
	if a.Secret != "" {
		// It would be filled in from the host's environment, where the key is.
		return action.Action{}, errors.New(`type: a model may not use "secret"`)
	}
	if err := a.Within(s.Size.X, s.Size.Y); err != nil {
		return action.Action{}, err
	}
	a = rescale(a, s.Size, s.real)
	return a, a.Validate()
}

// Locate returns where a point of the screen is in the picture.
func (s *Screen) Locate(p action.Point) action.Point { return centre(p, s.real, s.Size) }

func rescale(a action.Action, from, to image.Point) action.Action {
	if a.X != nil && a.Y != nil {
		p := centre(action.Point{X: *a.X, Y: *a.Y}, from, to)
		a = a.At(p.X, p.Y)
	}
	path := a.Path
	a.Path = nil
	for _, p := range path {
		a.Path = append(a.Path, centre(p, from, to))
	}
	if a.Type != action.Scroll { // a scroll counts notches, not pixels
		d := stretch(image.Pt(a.DX, a.DY), from, to)
		a.DX, a.DY = d.X, d.Y
	}
	return a
}

// centre maps a pixel to the one at its centre on another scale, which is never off the edge.
func centre(p action.Point, from, to image.Point) action.Point {
	return action.Point{X: (2*p.X + 1) * to.X / (2 * from.X), Y: (2*p.Y + 1) * to.Y / (2 * from.Y)}
}

// stretch maps a distance to another scale.
func stretch(d, from, to image.Point) image.Point {
	scale := func(n, from, to int) int { return int(math.Round(float64(n*to) / float64(from))) }
	return image.Pt(scale(d.X, from.X, to.X), scale(d.Y, from.Y, to.Y))
}

func times(size image.Point, factor float64) image.Point {
	return image.Pt(max(1, int(float64(size.X)*factor)), max(1, int(float64(size.Y)*factor)))
}
