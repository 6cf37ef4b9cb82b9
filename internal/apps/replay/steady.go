package replay

import (
	"bytes"
	"context"
	"image"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// A screen that keeps changing is right at some moment even if a sprite flickers or a block
// jumps about. So after it has been right it is watched, and must be right most of the time.
const (
	// restTime is how long a screen, or a pixel, must stay as it is to be at rest.
	restTime = 1100 * time.Millisecond
	// The watch passes as soon as nothing was wrong in more than passRate of the screenshots,
	// minus passMargin. Something that is wrong half of the time passes by luck in about one
	// watch of 500.
	passRate   = 0.35
	passMargin = 5
	// Otherwise it goes on until the timeout and for at least failLooks screenshots, and then
	// fails whatever was wrong in more than failRate of them.
	failRate  = 0.4
	failLooks = 40
)

// Why a frame that was right for a moment differs.
const (
	comesAndGoes = "something there comes and goes"
	movesMore    = "more moves there than is known to"
	movesLess    = "something that moves there is often missing"
)

// A traffic is the range of how many compared pixels a calibration saw covered at one time, by
// things that pass in front.
type traffic struct {
	Least int `json:"least,omitempty"`
	Most  int `json:"most"`
}

// measureTraffic measures a calibration's samples with its masks in place.
func measureTraffic(f *frame, t *tally) traffic {
	var counts []int
	for _, sample := range t.samples {
		seen, _ := f.compare(sample, nil) // cannot fail: the watch has decoded it before
		counts = append(counts, seen.wrong.Count())
	}
	if slices.Sort(counts); len(counts) == 0 {
		return traffic{}
	}
	found := traffic{Most: counts[len(counts)-1]}
	if t.continuous {
		found.Least = counts[len(counts)/10] // not the minimum, since it may sometimes have been behind a mask
	}
	return found
}

// A steadiness counts what was wrong in the screenshots in which something had moved.
type steadiness struct {
	*frame
	looks, crowded, empty int
	misses                []uint16
	// wrongSince is when each pixel that is wrong now became so.
	wrongSince []time.Duration
	ever       *imagediff.Mask
	// stuck is how many pixels have been wrong for restTime. They mean that the program has
	// moved on, as when a notice has gone, and do not count.
	stuck   int
	timeout time.Duration
}

// watchSteady watches a frame that has just been right. If the screen settles, or moves only
// as it should, it returns a comparison with no more wrong pixels than allowed.
func (f *frame) watchSteady(ctx context.Context, s screen, right comparison, timeout time.Duration) (comparison, error) {
	pixels := f.expected.Rect.Dx() * f.expected.Rect.Dy()
	st := steadiness{
		frame: f, timeout: timeout,
		misses: make([]uint16, pixels), wrongSince: make([]time.Duration, pixels), ever: imagediff.NewMask(f.expected.Rect),
	}
	last, err := f.compare(right.Observation, nil)
	start, moved := time.Now(), time.Now()
	for tries := 0; err == nil && time.Since(moved) < restTime; tries++ {
		// Vary the interval, so that it cannot fall into step with a flicker.
		if err := backoff.Sleep(ctx, time.Duration(10+tries*17%41)*time.Millisecond); err != nil {
			return right, err
		}
		before := last
		o, lookErr := s.Screenshot(ctx)
		if lookErr != nil || !bytes.Equal(o.PNG, last.PNG) {
			last, err = f.compare(o, lookErr)
		}
		if err != nil || !st.note(before.wrong, last.wrong, time.Since(start)) {
			continue
		}
		moved = time.Now()
		if _, reason := st.fault(passRate*float64(st.looks) - passMargin); reason == "" {
			break
		}
		if time.Since(start) > timeout && st.looks >= failLooks {
			wrong, reason := st.fault(failRate * float64(st.looks))
			if reason == "" {
				break
			}
			// Report it with a screenshot that shows the fault, if one comes soon.
			if seen := last.wrong.Clone().Keep(wrong); seen.Count() > f.allowed {
				return comparison{Observation: o, actual: last.actual, wrong: seen, unsteady: reason}, nil
			} else if time.Since(start) > timeout+restTime {
				return comparison{Observation: o, actual: last.actual, wrong: wrong, unsteady: reason}, nil
			}
		}
	}
	return right, err
}

// note counts a screenshot, and reports whether anything had moved since the previous one.
func (st *steadiness) note(before, wrong *imagediff.Mask, now time.Duration) bool {
	width := st.expected.Rect.Dx()
	fresh := wrong.Clone().Remove(before)
	for x, y := range fresh.All {
		st.wrongSince[y*width+x] = now
	}
	empty := wrong.Count() < st.Traffic.Least/2
	if change := before.Clone().Remove(wrong).Add(fresh); change.Count() == 0 || !st.measured() && caret(change.Bounds()) {
		if empty { // count it although nothing moved, since what is missing cannot move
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
	if stuck > st.stuck && now < st.timeout { // start again, since the stuck pixels have been counted until now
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

// fault returns what was wrong in more than limit screenshots, and why.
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
