package replay

import (
	"image"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// The parts of a game.
var (
	ship  = box(20, 60, 16, 14)
	block = box(200, 60, 14, 14)
)

func comet(ms int) image.Rectangle { return box(ms/8%220, 15, 20, 20) }

// scatter gives a number below n that changes every period.
func scatter(ms, period, n int) int { return rand.New(rand.NewPCG(uint64(ms/period), 1)).IntN(n) }

func verdictOn(t *testing.T, f *frame, boxes func(ms int) []image.Rectangle) comparison {
	t.Helper()
	last, err := f.await(t.Context(), play(boxes), 2*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	return last
}

func TestGameMustBeRightMostOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sound := func(ms int) []image.Rectangle { return []image.Rectangle{ship, block, comet(ms)} }
		from := func(start int) func() scene {
			return func() scene { return play(func(ms int) []image.Rectangle { return sound(start + ms) }) }
		}
		f := calibrated(t, masker{sameBuild: true}, recorded(true, variation{}, sound(0)...), sound(0), from(300), from(900))
		for _, c := range []struct {
			name, want string
			boxes      func(ms int) []image.Rectangle
		}{
			{"the same game", "", func(ms int) []image.Rectangle { return sound(ms + 555) }},
			{"a part that goes for good, later", "", func(ms int) []image.Rectangle { return sound(ms)[min(ms/500, 1):] }},
			{"a ship in every other frame", comesAndGoes, func(ms int) []image.Rectangle { return sound(ms)[ms/25%2:] }},
			{"a block that jumps about", comesAndGoes, func(ms int) []image.Rectangle {
				return []image.Rectangle{ship, block.Sub(image.Pt(30*scatter(ms, 100, 3), 0)), comet(ms)}
			}},
			{"one more block, which jumps about", movesMore, func(ms int) []image.Rectangle {
				return append(sound(ms), box(40+scatter(ms, 25, 140), 40, 14, 14))
			}},
			{"a comet in half of the frames", movesLess, func(ms int) []image.Rectangle { return sound(ms)[:2+scatter(ms, 10, 2)] }},
		} {
			if got := verdictOn(t, f, c.boxes); got.unsteady != c.want || (got.wrong.Count() > 0) != (c.want != "") {
				t.Errorf("%s: %s; want %q", c.name, got.describe(), c.want)
			}
		}
	})
}

func TestStillScreenMayBlinkACaretButNotMoveABlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bar := box(100, 10, 2, 16)
		f := recorded(false, variation{}, bar, block)
		f.final = true
		if got := verdictOn(t, f, func(ms int) []image.Rectangle { return []image.Rectangle{bar, block}[ms/500%2:] }); got.wrong.Count() > 0 {
			t.Errorf("a caret: %s", got.describe())
		}
		for _, f.final = range []bool{true, false} {
			// Before the last screen, it is watched only if it starts off wrong.
			places := []image.Rectangle{block.Sub(image.Pt(40, 0)), block}
			if f.final {
				slices.Reverse(places)
			}
			if got := verdictOn(t, f, func(ms int) []image.Rectangle { return []image.Rectangle{bar, places[ms/400%2]} }); got.unsteady == "" {
				t.Errorf("a block that jumps passes; last screen: %t", f.final)
			}
		}
	})
}

func TestOnlyAnOldRunWithItsOldCalibrationIsJudgedAsItWas(t *testing.T) {
	r := must(New(stored(), Options{}))
	if f := must(r.frame(r.planned[1])); !f.lenient || !f.pixelsOnly {
		t.Error("a stored run is held to rules that its recording did not follow")
	}
	r.calibration.Frames = map[string]variation{r.planned[1].screen.Screenshot: {Window: Area{rect: box(100, 100, 200, 100)}, Ambient: []Area{{rect: box(0, 0, 200, 200)}}}}
	if f := must(r.frame(r.planned[1])); f.lenient || f.pixelsOnly {
		t.Error("a run that was calibrated again is still judged leniently")
	}
	if checkedSteps, _, err := r.checkedSteps(false); err != nil || checkedSteps[1].masked != 0.5 {
		t.Errorf("half of the window is masked, and the report says %v, %v", checkedSteps[1].masked, err)
	}
}
