package imagediff

import (
	"bytes"
	"image"
)

// Words divides the text in an area of p into lines, and those into words from
// left to right. Each word is as high as its line.
func Words(p *image.RGBA, area image.Rectangle) (lines [][]image.Rectangle) {
	area = area.Intersect(p.Rect)
	ink := NewMask(p.Rect)
	for y := area.Min.Y; y < area.Max.Y; y++ {
		background := backgroundOf(p, y, area.Min.X, area.Max.X)
		for x := area.Min.X; x < area.Max.X; x++ {
			if At(p, x, y) != background {
				ink.Set(x, y)
			}
		}
	}
	const leading = 3 // rows between lines; more than the gap below the dot of an i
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

// backgroundOf returns the colour behind the text in part of a row: the colour on both sides
// of it, or else the commonest.
func backgroundOf(p *image.RGBA, y, left, right int) Color {
	background := At(p, max(left-2, 0), y)
	if background == At(p, min(right+1, p.Rect.Max.X-1), y) {
		return background
	}
	counts := map[Color]int{}
	for x := left; x < right; x++ {
		c := At(p, x, y)
		if counts[c]++; counts[c] > counts[background] {
			background = c
		}
	}
	return background
}

// Space returns the narrowest gap that separates two words in a line of that height.
func Space(height int) int { return max((height+1)/3, 4) }

// stretches returns the start and end of each stretch of positions for which has is true.
// Stretches are separated by at least gap positions for which it is false.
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
	for distance := range reach + 1 {
		for _, dx := range []int{distance, -distance} {
			if Alike(a, b, area, image.Pt(dx, 0)) {
				return dx, true
			}
		}
	}
	return 0, false
}

// Alike reports whether an area of a is also in b, moved by an offset.
func Alike(a, b *image.RGBA, area image.Rectangle, offset image.Point) bool {
	inA := area.Intersect(a.Rect)
	inB := inA.Add(offset)
	if !inB.In(b.Rect) {
		return false
	}
	for y := inA.Min.Y; y < inA.Max.Y; y++ {
		if !bytes.Equal(row(a, y)[4*inA.Min.X:4*inA.Max.X], row(b, y+offset.Y)[4*inB.Min.X:4*inB.Max.X]) {
			return false
		}
	}
	return true
}
