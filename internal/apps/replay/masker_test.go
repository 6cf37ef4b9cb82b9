package replay

import (
	"image"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// watched returns what replays see of a frame, of which the first is the idle one.
func watched(t *testing.T, f *frame, scenes ...func() scene) *tally {
	t.Helper()
	seen := &tally{}
	for round, s := range scenes {
		if err := seen.watch(t.Context(), s(), f, round == 0); err != nil {
			t.Fatal(err)
		}
	}
	return seen
}

// calibrated returns the frame with the masks that watching the scenes gives.
func calibrated(t *testing.T, m masker, f *frame, boxes []image.Rectangle, scenes ...func() scene) *frame {
	t.Helper()
	seen := watched(t, f, scenes...)
	f = recorded(f.moving, m.variation(f, seen), boxes...)
	f.Window, f.Traffic = Area{rect: stage}, measureTraffic(f, seen)
	return f
}

// digit draws n in the given place of a line of text, as a shape that is not solid.
func digit(place, n int) []image.Rectangle {
	x := 20 + 10*place
	return []image.Rectangle{box(x, 10, 1, 12), box(x, 10+n, 7, 2), box(x+6, 21-n, 1, 1)}
}

func number(n int) []image.Rectangle {
	return slices.Concat(digit(0, n/1000%10), digit(1, n/100%10), digit(2, n/10%10), digit(3, n%10))
}

func TestCalibrationMasksTheDigitsOfAClockThatDidNotChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		total := box(150, 10, 8, 12)
		clock := func(from int, total image.Rectangle) scene {
			return play(func(ms int) []image.Rectangle { return append(number(from+ms/1000), total) })
		}
		then := append(number(1000), total)
		f := calibrated(t, masker{sameBuild: true}, recorded(false, variation{}, then...), then,
			func() scene { return clock(1002, total) }, func() scene { return clock(1005, total) })
		if !matches(t, f, clock(8640, total)) {
			t.Errorf("the clock fails tomorrow, with %v masked", f.Ambient)
		}
		if matches(t, f, clock(1002, total.Add(image.Pt(1, 0)))) {
			t.Errorf("a wrong total on the clock's line passes, with %v masked", f.Ambient)
		}
	})
}

func TestCalibrationMasksAClockWhoseDigitsTouchedEveryPixel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hours, strokes := number(1000), []image.Rectangle{box(61, 10, 1, 12), box(64, 10, 1, 12)}
		then := slices.Concat(hours, strokes)
		f := calibrated(t, masker{sameBuild: true}, recorded(false, variation{}, then...), then,
			func() scene { return still(hours...) }, func() scene { return still(append(number(1000), box(60, 10, 7, 12))...) })
		if !matches(t, f, still(number(2000)...)) {
			t.Errorf("masked: %v and %v", f.Ambient, f.Outcomes)
		}
	})
}

func TestCalibrationMasksACaretButNotTheTextBesideIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		typed := func(n int) scene {
			return play(func(ms int) []image.Rectangle { return append(number(n), box(61, 8, 2*(1-ms/500%2), 16)) })
		}
		then := append(number(1234), box(61, 8, 2, 16))
		f := calibrated(t, masker{sameBuild: true}, recorded(false, variation{}, then...), then, func() scene { return typed(1234) })
		if !matches(t, f, still(number(1234)...)) || matches(t, f, typed(1235)) {
			t.Errorf("masked: %v", f.Ambient)
		}
	})
}

func TestCalibrationCoversWhereAHoldMayEndButNotWhereItBegan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		onGrid := func(figure int) (boxes []image.Rectangle) {
			for x := 12; x < 230; x += 12 {
				boxes = append(boxes, box(x, 0, 1, 80))
			}
			return append(boxes, box(figure, 50, 10, 10))
		}
		at := func(x int) func() scene { return func() scene { return still(onGrid(x)...) } }
		then := onGrid(150)
		f := calibrated(t, masker{sameBuild: true, timed: true}, recorded(false, variation{}, then...), then, at(150), at(190), at(110))
		if !matches(t, f, at(171)()) || matches(t, f, at(20)()) || f.Ambient != nil {
			t.Errorf("masked: %v and %v", f.Outcomes, f.Ambient)
		}
	})
}

func TestCalibrationDoesNotMaskWhatANewBuildAlwaysShows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wrong := func() scene { return still(number(37)...) }
		for _, sameBuild := range []bool{true, false} {
			f := calibrated(t, masker{sameBuild: sameBuild}, recorded(false, variation{}, number(36)...), number(36), wrong, wrong)
			if matches(t, f, wrong()) != sameBuild {
				t.Errorf("with the same build %v, masked: %v", sameBuild, f.Ambient)
			}
		}
	})
}

func TestCalibrationLeavesALateAnswerAndAPassingNoticeToBeCompared(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		notice := box(10, 10, 50, 20)
		shown := func(from, to int) func() scene {
			return func() scene {
				return play(func(ms int) []image.Rectangle {
					if ms < from || ms >= to {
						return nil
					}
					return []image.Rectangle{notice}
				})
			}
		}
		f := calibrated(t, masker{sameBuild: true}, recorded(false, variation{}, notice), nil, shown(0, 600), shown(900, 9000))
		if f.hidden.Count() > 0 {
			t.Errorf("masked: %v and %v", f.Ambient, f.Outcomes)
		}
	})
}

func TestChangeWhereAnAnimationPassesProvesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lamp := func(x int) image.Rectangle { return box(x, 50, 10, 10) }
		for x, visible := range map[int]bool{60: false, 200: true} {
			// A light goes round from 0 to 130, and a lamp comes on.
			m, frames := masker{sameBuild: true}, []*frame{}
			for _, boxes := range [][]image.Rectangle{nil, {lamp(x)}} {
				var seen tally
				f := recorded(true, variation{}, boxes...)
				round := play(func(ms int) []image.Rectangle { return append(slices.Clip(boxes), lamp(ms/100%13*10)) })
				if err := seen.watch(t.Context(), round, f, true); err != nil {
					t.Fatal(err)
				}
				frames = append(frames, recorded(true, m.variation(f, &seen), boxes...))
			}
			if got := effectOf(frames[0], frames[1]); got.visible != visible {
				t.Errorf("a lamp at %d gives %+v", x, got)
			}
		}
	})
}

func TestStretcherTriesEachHoldLongerAndShorter(t *testing.T) {
	var sums, differences []time.Duration
	for round := range DefaultCalibrations {
		stretch := stretcher(round, 100)
		right, left := stretch(1000), stretch(100)
		sums, differences = append(sums, right+left), append(differences, right-left)
	}
	if slices.Min(sums) != 960 || slices.Max(sums) != 1240 || slices.Min(differences) != 760 || slices.Max(differences) != 1040 {
		t.Errorf("two holds add up to %v, and differ by %v", sums, differences)
	}
}
