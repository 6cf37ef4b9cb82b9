package imagediff

import "image"

// The most that counts as one line of text.
const (
	maxLineHeight = 72 // pixels
	maxLineLength = 40 // times its height, to each side
)

// Line grows an area of p to the line of text that it is part of: up and down to a blank row,
// and sideways to a gap that is wider than a space. It does not grow in a direction that has
// no such end, as on a patterned background.
func Line(p *image.RGBA, area image.Rectangle) image.Rectangle {
	area = heighten(p, area.Intersect(p.Rect))
	if area.Dy() > maxLineHeight {
		return area
	}
	left, leftEnds := lineEnd(p, area, area.Min.X, -1)
	right, rightEnds := lineEnd(p, area, area.Max.X, +1)
	if leftEnds && rightEnds {
		area.Min.X, area.Max.X = left, right
	}
	return heighten(p, area)
}

func heighten(p *image.RGBA, area image.Rectangle) image.Rectangle {
	row := func(y int) bool { return inked(p, image.Rect(area.Min.X, y, area.Max.X+1, y+1)) }
	for tall := area; tall.Dy() <= maxLineHeight; {
		switch {
		case row(tall.Min.Y - 1):
			tall.Min.Y--
		case row(tall.Max.Y):
			tall.Max.Y++
		default:
			return tall
		}
	}
	return area
}

func lineEnd(p *image.RGBA, area image.Rectangle, from, step int) (ink int, ends bool) {
	space := max(area.Dy()*3/2, 10)
	ink = from
	for x := from; (x-ink)*step <= space; x += step {
		if inked(p, image.Rect(x, area.Min.Y, x+1, area.Max.Y)) {
			ink = x
		}
		if (ink-from)*step > maxLineLength*area.Dy() {
			return 0, false
		}
	}
	return ink, true
}

// inked reports whether a pixel of the area is unlike the one to its left.
func inked(p *image.RGBA, area image.Rectangle) bool {
	area = area.Intersect(image.Rect(1, 0, p.Rect.Dx(), p.Rect.Dy()))
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if At(p, x, y) != At(p, x-1, y) {
				return true
			}
		}
	}
	return false
}
