package replay

import (
	"image"
	"slices"
	"testing"
	"testing/synctest"
)

// words draws numbers of two digits on one line, from a place on.
func words(x int, numbers ...int) (boxes []image.Rectangle) {
	for i, n := range numbers {
		for _, b := range slices.Concat(digit(0, n/10%10), digit(1, n%10)) {
			boxes = append(boxes, b.Add(image.Pt(x+26*i, 0)))
		}
	}
	return boxes
}

func TestCalibrationComparesATotalOnAClocksLine(t *testing.T) {
	// The line has a label, the total, the date and the time.
	for name, line := range map[string]func(total, date, time int) []image.Rectangle{
		"in its place": func(total, date, time int) []image.Rectangle { return words(0, 11, total, date, time) },
		"pushed along": func(total, date, time int) []image.Rectangle {
			return slices.Concat(words(0, date, time), words(52+time%3, 11, total))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			at := func(time int) func() scene { return func() scene { return still(line(27, 31, time)...) } }
			start, then := line(0, 31, 42), line(27, 31, 45)
			m, f := masker{sameBuild: true}, recorded(false, variation{}, then...)
			seen := watched(t, f, at(13), at(56), at(67))
			m.learnAnswers(recorded(false, variation{}, start...), f, seen)
			f = recorded(false, m.variation(f, seen), then...)
			if !matches(t, f, still(line(27, 44, 89)...)) {
				t.Errorf("%s: another day fails, with %+v", name, f.variation)
			}
			if matches(t, f, still(line(29, 31, 45)...)) {
				t.Errorf("%s: a wrong total passes, with %+v", name, f.variation)
			}
		})
	}
}

func TestLineThatAnInputOnlyMovedIsMaskedWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		footer := func(down, month, day int) (boxes []image.Rectangle) {
			for _, b := range words(0, 11, month, day) {
				boxes = append(boxes, b.Add(image.Pt(0, down)))
			}
			return boxes
		}
		then := footer(30, 12, 31)
		m, f := masker{sameBuild: true}, recorded(false, variation{}, then...)
		seen := watched(t, f, showing(footer(30, 12, 30), then)...)
		m.learnAnswers(recorded(false, variation{}, footer(0, 12, 31)...), f, seen)
		if f = recorded(false, m.variation(f, seen), then...); !matches(t, f, still(footer(30, 1, 1)...)) {
			t.Errorf("another month fails, with %+v", f.variation)
		}
	})
}
