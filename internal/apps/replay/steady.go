package replay

import (
	"bytes"
	"context"
	"image"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

// A screen that keeps changing is right at some moment even if a sprite flickers
// or a block jumps about. So it is then watched, and must be right most of the time.
const (
	// restTime is how long a screen, or a pixel, must stay as it is to be at rest.
	restTime = 1100 * time.Millisecond
	// The watch ends well once nothing was wrong in more than passRate of the
	// looks, less headStart. What is wrong half of the time gets there by luck
	// in about one watch of 500.
	passRate  = 0.35
	headStart = 5
	// Otherwise it goes on until the timeout and for failLooks, and then fails
	// what was wrong in more than failRate of them.
	failRate  = 0.4
	failLooks = 40
)

// Why a frame that was right for a moment differs.
const (
	comesAndGoes = "something there comes and goes"
	movesMore    = "more moves there than is known to"
	movesLess    = "something that moves there is often missing"
)

// A traffic is how many of the compared pixels a calibration saw covered at a
// time, by things that pass in front.
type traffic struct {
	Least int `json:"least,omitempty"`
	Most  int `json:"most"`
}

// measureTraffic looks at a calibration's samples with its masks in place.
func measureTraffic(f *frame, t *tally) traffic {
	var counts []int
	for _, sample := range t.samples {
		seen, _ := f.see(sample, nil) // the watch has read it before
		counts = append(counts, seen.wrong.Count())
	}
	if slices.Sort(counts); len(counts) == 0 {
		return traffic{}
	}
	found := traffic{Most: counts[len(counts)-1]}
	if t.lively {
		found.Least = counts[len(counts)/10] // once it may have been behind a mask
	}
	return found
}

// A steadiness counts what was wrong in the looks at which something had moved.
type steadiness struct {
	*frame
	looks, crowded, empty int
	misses                []uint16
	// wrongSince is when each pixel that is wrong now became so.
	wrongSince []time.Duration
	ever       *imagediff.Mask
	// stuck is how many pixels have been wrong for restTime. They are the program
	// going on, as when a notice has gone, and do not count.
	stuck   int
	timeout time.Duration
}

// holds watches a frame that has just been right. It returns a look with no more
// wrong pixels than allowed if the screen comes to rest, or moves only as it should.
func (f *frame) holds(ctx context.Context, s screen, right sight, timeout time.Duration) (sight, error) {
	pixels := f.expected.Rect.Dx() * f.expected.Rect.Dy()
	st := steadiness{
		frame: f, timeout: timeout,
		misses: make([]uint16, pixels), wrongSince: make([]time.Duration, pixels), ever: imagediff.NewMask(f.expected.Rect),
	}
	last, err := f.see(right.Observation, nil)
	start, moved := time.Now(), time.Now()
	for tries := 0; err == nil && time.Since(moved) < restTime; tries++ {
		// An uneven pace cannot fall into step with a flicker.
		if err := sleep(ctx, time.Duration(10+tries*17%41)*time.Millisecond); err != nil {
			return right, err
		}
		before := last
		o, lookErr := s.Screenshot(ctx)
		if lookErr != nil || !bytes.Equal(o.PNG, last.PNG) {
			last, err = f.see(o, lookErr)
		}
		if err != nil || !st.note(before.wrong, last.wrong, time.Since(start)) {
			continue
		}
		moved = time.Now()
		if _, reason := st.fault(passRate*float64(st.looks) - headStart); reason == "" {
			break
		}
		if time.Since(start) > timeout && st.looks >= failLooks {
			wrong, reason := st.fault(failRate * float64(st.looks))
			if reason == "" {
				break
			}
			// It is shown with a look in which the fault can be seen, if one comes soon.
			if seen := last.wrong.Clone().Keep(wrong); seen.Count() > f.allowed {
				return sight{Observation: o, actual: last.actual, wrong: seen, unsteady: reason}, nil
			} else if time.Since(start) > timeout+restTime {
				return sight{Observation: o, actual: last.actual, wrong: wrong, unsteady: reason}, nil
			}
		}
	}
	return right, err
}

// note counts a look, and reports whether anything had moved since the one before.
func (st *steadiness) note(before, wrong *imagediff.Mask, now time.Duration) bool {
	width := st.expected.Rect.Dx()
	fresh := wrong.Clone().Remove(before)
	for x, y := range fresh.All {
		st.wrongSince[y*width+x] = now
	}
	empty := wrong.Count() < st.Traffic.Least/2
	if change := before.Clone().Remove(wrong).Add(fresh); change.Count() == 0 || !st.measured() && caret(change.Bounds()) {
		if empty { // what is missing cannot move
			st.looks, st.empty = st.looks+1, st.empty+1
		}
		return false
	}
	passing := 0
	for x, y := range wrong.All {
		if i := y*width + x; now-st.wrongSince[i] < restTime {
			st.misses[i]++
			passing++
		}
	}
	stuck := wrong.Count() - passing
	if stuck > st.stuck && now < st.timeout { // they were counted until now
		st.stuck, st.looks, st.crowded, st.empty = stuck, 0, 0, 0
		clear(st.misses)
		return true
	}
	st.ever.Add(wrong)
	st.looks++
	if passing > st.Traffic.Most*5/4+st.allowed {
		st.crowded++
	}
	if empty {
		st.empty++
	}
	return true
}

// fault returns what was wrong in more looks than limit, and why.
func (st *steadiness) fault(limit float64) (*imagediff.Mask, string) {
	often := imagediff.NewMask(st.expected.Rect)
	for x, y := range st.ever.All {
		if float64(st.misses[y*st.expected.Rect.Dx()+x]) > limit {
			often.Set(x, y)
		}
	}
	switch {
	case often.Count() > st.allowed:
		return often, comesAndGoes
	case float64(st.crowded) > limit:
		return st.ever, movesMore
	case float64(st.empty) > limit:
		return st.ever, movesLess
	}
	return nil, ""
}

// caret reports whether an area has the shape of a caret: a bar, a block or an underline.
func caret(area image.Rectangle) bool {
	return area.Dx() <= 16 && area.Dy() <= 48 && (2*area.Dy() >= 3*area.Dx() || area.Dy() <= 3)
}
