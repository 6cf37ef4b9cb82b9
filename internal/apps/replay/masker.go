package replay

import (
	"image"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

// Distances in pixels.
const (
	nearby      = 8  // what lies this close is one thing
	stride      = 64 // after a hold, so are places this far apart
	margin      = 2  // around what varies
	timedMargin = 8  // around the places that a hold may end in
)

// A masker turns what a calibration saw into areas that also cover what it did
// not see: the clock's other digits, the places between two ends of a hold.
type masker struct {
	sameBuild bool
	timed     bool              // something has been held by now
	clocks    []image.Rectangle // where screens at rest keep changing
	answers   *imagediff.Mask   // what inputs change on the lines where something varies

	// The frame before, if it was lively, and all that moved on it.
	before *image.RGBA
	swept  *imagediff.Mask
}

func (m *masker) learnClocks(t *tally) {
	if t.restless != nil && !t.lively {
		for _, c := range t.restless.Clusters(nearby) {
			m.clocks = append(m.clocks, c.Bounds)
		}
	}
}

// varying returns what changes by itself, what comes to rest differently, and all that is to be masked.
func (m *masker) varying(f *frame, t *tally) (restless, outcome, all *imagediff.Mask) {
	restless = t.restless
	if !t.lively { // a timer may tick only once while the first frames are watched
		restless = imagediff.NewMask(f.expected.Rect).Fill(m.clocks...).Keep(t.changed).Add(restless)
	}
	outcome = t.outcomes().Remove(restless)
	if all = restless.Clone().Add(outcome); m.sameBuild {
		all.Add(t.steady)
	}
	// What differs only in the idle replay goes by the clock.
	return restless, outcome.Keep(t.prompt), all
}

func (m *masker) variation(f *frame, t *tally) variation {
	screen := f.expected.Rect
	restless, outcome, varying := m.varying(f, t)
	var lines []image.Rectangle
	unsteady := restless.Clone().Add(t.disputed)
	ambient, outcomes := imagediff.NewMask(screen), imagediff.NewMask(screen)
	for _, c := range varying.Clusters(nearby) {
		bounds, isOutcome := c.Bounds, share(c, outcome) > 0.75
		// Only text takes the rest of its line along: not a caret, a sprite that the
		// recording happened to catch there, or a figure that a hold has moved.
		caught, moved := t.lively && share(c, unsteady) <= 0.25, isOutcome && m.timed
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
		case fill(c) < 0.25 && bounds.Dy() > 2*stride: // a frame or a diagonal, with much inside that is sound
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
	spared, sliding := m.spare(lines, f, t, varying)
	v := variation{
		Animated: restless.Count() > 0 || t.lively,
		Ambient:  areas(ambient.Remove(spared)), Outcomes: areas(outcomes.Remove(spared)), Sliding: sliding,
	}
	swept := ambient.Add(t.changed)
	v.Swept = m.before != nil && imagediff.Diff(m.before, f.expected, 0).Remove(m.swept).Remove(swept).Count() == 0
	if m.before, m.swept = nil, swept; t.lively {
		m.before = f.expected
	}
	return v
}

// share returns the part of a cluster that is in m.
func share(c imagediff.Cluster, m *imagediff.Mask) float64 {
	n := 0
	for _, p := range c.Pixels {
		if m.Has(p.X, p.Y) {
			n++
		}
	}
	return float64(n) / float64(len(c.Pixels))
}

// solid reports whether a cluster is a plain block, and not digits that between
// them have touched every pixel of their place.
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

// fill returns the part of its bounds that a cluster takes up.
func fill(c imagediff.Cluster) float64 {
	return float64(len(c.Pixels)) / float64(c.Bounds.Dx()*c.Bounds.Dy())
}

func areas(m *imagediff.Mask) (list []Area) {
	for _, rect := range m.Rectangles() {
		list = append(list, Area{rect: rect})
	}
	return list
}
