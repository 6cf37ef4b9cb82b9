package agent

import (
	"cmp"
	"fmt"
	"image"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

const (
	minShape  = 16 // pixels of one colour that count as a thing
	minTravel = 8  // pixels that it must travel, beyond its own drift
	maxShapes = 8  // shapes that are tracked
)

type look struct {
	*image.RGBA
	seen trace.Observation
}

// secondsSince measures by the application's clock.
func (l look) secondsSince(earlier look) float64 {
	if l.seen.Instant > 0 {
		return (l.seen.Instant - earlier.seen.Instant).Duration().Seconds()
	}
	return l.seen.At.Sub(earlier.seen.At).Seconds()
}

// A shape is the pixels of one colour that left some places and came to others.
type shape struct {
	color        imagediff.Color
	lost, gained int
	area         image.Rectangle
}

// measure compares the screens before and after a key was held, and reports
// whether that moved something in the key's direction. From start to before,
// and from after to end, there was no input.
func measure(way direction, start, before, after, end look) (finding string, moved bool) {
	anyway := imagediff.Diff(start.RGBA, before.RGBA, 0).Add(imagediff.Diff(after.RGBA, end.RGBA, 0))
	changed := imagediff.Diff(before.RGBA, after.RGBA, 0)
	total := changed.Count()
	// The shape that went farthest decides, since the background that it uncovers seems to move
	// a little the other way.
	var farthest float64
	for _, s := range shapes(before, after, changed.Remove(anyway)) {
		from, to := s.centre(before), s.centre(after)
		least := 2*max(s.speed(start, before), s.speed(after, end))*after.secondsSince(before) + minTravel
		if distance(from, to) < least || distance(from, to) <= farthest {
			continue
		}
		farthest = distance(from, to)
		finding = fmt.Sprintf("While %s was held, a %s shape moved %s, from (%d, %d) to (%d, %d).",
			way.key, s.color, describeTravel(to.Sub(from)), from.X, from.Y, to.X, to.Y)
		along := float64((to.X-from.X)*way.step.X + (to.Y-from.Y)*way.step.Y)
		if moved = along >= max(least, farthest/2); !moved {
			finding += " That is not the key's direction."
		}
	}
	switch {
	case finding != "":
		return fmt.Sprintf("%s Without input, %d pixels changed.", finding, anyway.Count()), moved
	case total == 0:
		return fmt.Sprintf("Nothing moved: no pixel changed while %s was held.", way.key), false
	}
	return fmt.Sprintf("Nothing moved that would not have moved anyway: %d pixels changed while %s was held, and %d without input.",
		total, way.key, anyway.Count()), false
}

// shapes returns the shapes that may have moved, largest first, without the background.
func shapes(before, after look, changed *imagediff.Mask) []shape {
	byColor := map[imagediff.Color]shape{}
	tally := func(c imagediff.Color, at image.Rectangle, lost, gained int) {
		s := byColor[c]
		byColor[c] = shape{c, s.lost + lost, s.gained + gained, s.area.Union(at)}
	}
	for x, y := range changed.All {
		tally(imagediff.At(before.RGBA, x, y), imagediff.Pixel(x, y), 1, 0)
		tally(imagediff.At(after.RGBA, x, y), imagediff.Pixel(x, y), 0, 1)
	}
	size := func(s shape) int { return min(s.lost, s.gained) }
	found := slices.DeleteFunc(slices.Collect(maps.Values(byColor)), func(s shape) bool { return size(s) < minShape })
	slices.SortFunc(found, func(a, b shape) int { return cmp.Or(size(b)-size(a), cmp.Compare(a.color, b.color)) })
	found = found[:min(len(found), maxShapes)]
	// Drop the background: most of an object's pixels move with it, but few of the background's.
	return slices.DeleteFunc(found, func(s shape) bool {
		_, all := imagediff.Centroid(before.RGBA, before.Rect, s.color)
		return all > 20*size(s) || 4*all > before.Rect.Dx()*before.Rect.Dy()
	})
}

func (s shape) centre(l look) image.Point {
	centre, _ := imagediff.Centroid(l.RGBA, s.area.Inset(-2*minTravel), s.color)
	return centre
}

// speed is in pixels a second.
func (s shape) speed(from, to look) float64 {
	return distance(s.centre(from), s.centre(to)) / to.secondsSince(from)
}

func distance(p, q image.Point) float64 { return math.Hypot(float64(q.X-p.X), float64(q.Y-p.Y)) }

func describeTravel(d image.Point) string {
	var parts []string
	add := func(n int, way string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%d pixels %s", n, way))
		}
	}
	add(d.X, "to the right")
	add(-d.X, "to the left")
	add(d.Y, "down")
	add(-d.Y, "up")
	return strings.Join(parts, " and ")
}
