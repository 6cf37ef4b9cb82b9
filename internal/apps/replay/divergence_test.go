package replay

import (
	"image"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// showing returns replays, of which the first is the idle one, that each come to rest on some boxes.
func showing(screens ...[]image.Rectangle) (scenes []func() scene) {
	for _, boxes := range screens {
		scenes = append(scenes, func() scene { return still(boxes...) })
	}
	return scenes
}

func TestCalibrationTellsAnotherCourseFromWhatVaries(t *testing.T) {
	before, then := number(1000), number(1007)
	covered, beside := []image.Rectangle{box(0, 0, 200, 80)}, append(number(1007), box(150, 2, 74, 74))
	ringed := append(number(1007), box(120, 2, 76, 1), box(120, 77, 76, 1), box(120, 2, 1, 76), box(195, 2, 1, 76))
	for _, c := range []struct {
		name        string
		replays     []func() scene
		timed, want bool
	}{
		{"a lost key", showing(then, then, before, then), false, true},
		{"a dialog in one", showing(then, then, beside, then), false, true},
		{"another level", showing(then, covered), true, true},
		{"a focus ring that fades", showing(then, then, ringed, then), false, false},
		{"a random number", showing(number(1001), then, number(1002), number(1003)), false, false},
		{"another date", showing(number(1008), then, then, then), false, false},
		{"a minute that passes", showing(number(1002), then, number(1008), then), false, false},
		{"the end of a hold", showing(then, then, number(1008), then), true, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := recorded(false, variation{}, then...)
			seen := watched(t, f, c.replays...)
			seen.window = box(0, 0, 240, 200) // of which a dialog is less than a quarter
			if got := seen.divergence(recorded(false, variation{}, before...), f, c.timed); got.Empty() == c.want {
				t.Errorf("%s: the replays part at %v", c.name, got)
			}
		})
	}
}

func TestFrameIsStaleOnlyIfNoReplayComesToRestOnIt(t *testing.T) {
	half, whole := number(1000), append(number(1000), box(100, 40, 60, 20))
	passing := func() scene {
		return play(func(ms int) []image.Rectangle { return [][]image.Rectangle{half, whole}[min(ms/600, 1)] })
	}
	game := func(boxes []image.Rectangle) []func() scene {
		round := func() scene {
			return play(func(ms int) []image.Rectangle { return append([]image.Rectangle{box(ms/100%5*3, 70, 3, 3)}, boxes...) })
		}
		return []func() scene{round, round}
	}
	for _, c := range []struct {
		name     string
		recorded []image.Rectangle
		replays  []func() scene
		want     bool
	}{
		{"half painted", half, showing(whole, whole), true},
		{"half painted, and one replay as early", half, append(showing(whole, whole), passing), true},
		{"half painted beside an animation", half, game(whole), true},
		{"a sprite caught elsewhere", append(number(1000), box(200, 70, 3, 3)), game(half), false},
		{"a notice that every replay sees", half, []func() scene{passing, passing}, false},
		{"a random number", number(1234), showing(number(5678), number(5679)), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := recorded(false, variation{}, c.recorded...)
			if got := watched(t, f, c.replays...).stale(f).Count(); (got > 0) != c.want {
				t.Errorf("%s: %d pixels are stale", c.name, got)
			}
		})
	}
}

func TestFarZoneChangesTheDateAndTheHalfOfTheDay(t *testing.T) {
	for now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC); now.Day() == 1; now = now.Add(time.Minute) {
		name, offset, _ := strings.Cut(farZone(now), ">")
		_, westward := must(time.Parse("-07:00", offset)).Zone()
		if want := now.In(time.FixedZone("", -westward)).Format("<GMT-0700"); name != want {
			t.Fatalf("%s should start with %s", farZone(now), want)
		}
		there := now.Add(-time.Duration(westward) * time.Second)
		for _, part := range []string{"2", "PM", "3", "4"} {
			if there.Format(part) == now.Format(part) {
				t.Fatalf("at %v it is %v in %s", now, there, farZone(now))
			}
		}
	}
}

func TestWhatGoesWithTimeIsNotReplacedButAnotherEndIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tip, bare := append(number(1000), box(150, 40, 60, 20)), number(1000)
		r := &Replay{run: &trace.Trace{Dir: t.TempDir()}, screen: stage}
		for i, name := range []string{"early.png", "final.png"} {
			r.planned = append(r.planned, plannedStep{screen: &trace.Observation{Screenshot: name}, final: i == 1})
			if err := r.run.WriteFile(name, paint(tip...)); err != nil {
				t.Fatal(err)
			}
		}
		// The tip has gone in every replay at the end, and before that in the idle one or in none.
		for _, c := range []struct {
			idle    []image.Rectangle
			refused bool
		}{{bare, false}, {tip, true}} {
			tallies := make([]tally, 2)
			for i, screens := range [][][]image.Rectangle{{c.idle, tip}, {bare, bare}} {
				for round, boxes := range screens {
					if err := tallies[i].watch(t.Context(), still(boxes...), must(r.frame(r.planned[i])), round == 0); err != nil {
						t.Fatal(err)
					}
				}
			}
			if found, err := r.findReplacements(tallies); len(found) > 0 || (err != nil) != c.refused {
				t.Errorf("%d frames are replaced, with the error %v; want one: %t", len(found), err, c.refused)
			}
		}
	})
}
