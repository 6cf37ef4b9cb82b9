package replay

import (
	"image"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

// Distances in pixels.
const (
	nearby      = 8  // pixels this close belong to one thing
	stride      = 64 // after a hold, so do places this far apart
	margin      = 2  // around what varies
	timedMargin = 8  // around the places that a hold may end in
)

// A masker turns what a calibration saw into masks that also cover what it did not see, such
// as a clock's other digits, or the places between two outcomes of a hold.
type masker struct {
	sameBuild bool
	timed     bool              // a key or button has been held in an earlier step
	clocks    []image.Rectangle // where otherwise still screens keep changing
	answers   *imagediff.Mask   // what inputs change on the lines where something varies

	// The previous frame, if it changed continuously, and everything that moved on it.
	before *image.RGBA
	swept  *imagediff.Mask
}

func (m *masker) learnClocks(t *tally) {
	if t.unstable != nil && !t.continuous {
		for _, c := range t.unstable.Clusters(nearby) {
			m.clocks = append(m.clocks, c.Bounds)
		}
	}
}

// varying returns what changes by itself, what settles differently, and all that is to be
// masked.
func (m *masker) varying(f *frame, t *tally) (unstable, outcome, all *imagediff.Mask) {
	unstable = t.unstable
	if !t.continuous { // add the known clocks, which may tick only once while a frame is watched
		unstable = imagediff.NewMask(f.expected.Rect).Fill(m.clocks...).Keep(t.changed).Add(unstable)
	}
	outcome = t.outcomes().Remove(unstable)
	if all = unstable.Clone().Add(outcome); m.sameBuild {
		all.Add(t.steady)
	}
	// What differs only in the idle replay depends on the time, and is no outcome.
	return unstable, outcome.Keep(t.steadyWithoutIdle), all
}

func (m *masker) variation(f *frame, t *tally) variation {
	screen := f.expected.Rect
	unstable, outcome, varying := m.varying(f, t)
	var lines []image.Rectangle
	unsteady := unstable.Clone().Add(t.disputed)
	ambient, outcomes := imagediff.NewMask(screen), imagediff.NewMask(screen)
	for _, c := range varying.Clusters(nearby) {
		bounds, isOutcome := c.Bounds, share(c, outcome) > 0.75
		// Extend the mask to the whole line only for text: not for a caret, a sprite that the
		// recording happened to catch there, or a figure that a hold has moved.
		caught, moved := t.continuous && share(c, unsteady) <= 0.25, isOutcome && m.timed
		if !caught && !moved && !solid(c, f.expected) {
			if bounds = imagediff.Line(f.expected, bounds); bounds.Dx() > c.Bounds.Dx()+nearby {
				room := image.Pt(min(bounds.Dy(), 2*nearby), 0) // for a longer text
				bounds = bounds.Add(room).Union(bounds.Sub(room))
			}
			lines = append(lines, bounds.Inset(-margin))
		}
		switch {
		case isOutcome:
			outcomes.Fill(bounds.Inset(-margin))
		case fill(c) < 0.25 && bounds.Dy() > 2*stride: // an outline or a diagonal, whose inside should still be compared
			for _, p := range c.Pixels {
				cell := p.Div(nearby).Mul(nearby)
				ambient.Fill(image.Rect(cell.X, cell.Y, cell.X+nearby, cell.Y+nearby))
			}
		default:
			ambient.Fill(bounds.Inset(-margin))
		}
	}
	if m.timed {
		for _, c := range outcomes.Clusters(stride) {
			outcomes.Fill(c.Bounds.Inset(-timedMargin))
		}
	}
	exempt, sliding := m.exemptAnswers(lines, f, t, varying)
	v := variation{
		Animated: unstable.Count() > 0 || t.continuous,
		Ambient:  areas(ambient.Remove(exempt)), Outcomes: areas(outcomes.Remove(exempt)), Sliding: sliding,
	}
	swept := ambient.Add(t.changed)
	v.Swept = m.before != nil && imagediff.Diff(m.before, f.expected, 0).Remove(m.swept).Remove(swept).Count() == 0
	if m.before, m.swept = nil, swept; t.continuous {
		m.before = f.expected
	}
	return v
}

// share returns the fraction of a cluster that is in m.
func share(c imagediff.Cluster, m *imagediff.Mask) float64 {
	n := 0
	for _, p := range c.Pixels {
		if m.Has(p.X, p.Y) {
			n++
		}
	}
	return float64(n) / float64(len(c.Pixels))
}

// solid reports whether a cluster is a plain block, and not digits that together have touched
// every pixel of their area.
func solid(c imagediff.Cluster, recorded *image.RGBA) bool {
	for y := c.Bounds.Min.Y; y < c.Bounds.Max.Y; y++ {
		edges := 0
		for x := c.Bounds.Min.X + 1; x < c.Bounds.Max.X; x++ {
			if imagediff.At(recorded, x, y) != imagediff.At(recorded, x-1, y) {
				edges++
			}
		}
		if edges > 2 {
			return false
		}
	}
	return fill(c) >= 0.9
}

// fill returns the fraction of its bounds that a cluster covers.
func fill(c imagediff.Cluster) float64 {
	return float64(len(c.Pixels)) / float64(c.Bounds.Dx()*c.Bounds.Dy())
}

func areas(m *imagediff.Mask) (list []Area) {
	for _, rect := range m.Rectangles() {
		list = append(list, Area{rect: rect})
	}
	return list
}
