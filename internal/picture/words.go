package picture

import (
	"bytes"
	"image"
)

// Words divides the text in an area of p into lines, and those into words from
// left to right. Each word is as high as its line.
func Words(p *image.RGBA, area image.Rectangle) (lines [][]image.Rectangle) {
	area = area.Intersect(p.Rect)
	// A row's ground is its commonest colour.
	ink := NewMask(p.Rect)
	for y := area.Min.Y; y < area.Max.Y; y++ {
		counts, ground := map[Color]int{}, Color(0)
		for x := area.Min.X; x < area.Max.X; x++ {
			c := At(p, x, y)
			if counts[c]++; counts[c] > counts[ground] {
				ground = c
			}
		}
		for x := area.Min.X; x < area.Max.X; x++ {
			if At(p, x, y) != ground {
				ink.Set(x, y)
			}
		}
	}
	const leading = 3 // more than lies below the dot of an i
	inRow := func(y int) bool { return ink.Touches(image.Rect(area.Min.X, y, area.Max.X, y+1)) }
	for _, rows := range stretches(area.Min.Y, area.Max.Y, leading, inRow) {
		var words []image.Rectangle
		inColumn := func(x int) bool { return ink.Touches(image.Rect(x, rows[0], x+1, rows[1])) }
		for _, columns := range stretches(area.Min.X, area.Max.X, Space(rows[1]-rows[0]), inColumn) {
			words = append(words, image.Rect(columns[0], rows[0], columns[1], rows[1]))
		}
		lines = append(lines, words)
	}
	return lines
}

// Space returns the narrowest gap that parts two words in a line of some height.
func Space(height int) int { return max((height+1)/3, 4) }

// stretches returns the start and end of each stretch of places that have
// something, and that gap empty places part from the next.
func stretches(from, to, gap int, has func(int) bool) (found [][2]int) {
	for at := from; at < to; at++ {
		switch last := len(found) - 1; {
		case !has(at):
		case last >= 0 && at-found[last][1] < gap:
			found[last][1] = at + 1
		default:
			found = append(found, [2]int{at, at + 1})
		}
	}
	return found
}

// Shift returns how far to the right an area of a lies in b, if it is there
// within reach to either side. Of several places it takes the nearest.
func Shift(a, b *image.RGBA, area image.Rectangle, reach int) (dx int, found bool) {
	area = area.Intersect(a.Rect)
	for distance := range reach + 1 {
		for _, dx := range []int{distance, -distance} {
			if alike(a, b, area, area.Add(image.Pt(dx, 0))) {
				return dx, true
			}
		}
	}
	return 0, false
}

func alike(a, b *image.RGBA, inA, inB image.Rectangle) bool {
	if !inB.In(b.Rect) {
		return false
	}
	for y := inA.Min.Y; y < inA.Max.Y; y++ {
		if !bytes.Equal(row(a, y)[4*inA.Min.X:4*inA.Max.X], row(b, y)[4*inB.Min.X:4*inB.Max.X]) {
			return false
		}
	}
	return true
}
