package replay

import (
	"context"
	"image"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

// A frame is watched for a little over a second, which a clock needs to tick
// and a caret to blink.
const (
	watchLooks    = 14
	watchInterval = 100 * time.Millisecond
	// Every sampleEvery-th screenshot of a changing screen is kept.
	sampleEvery = 4
)

// A tally is what the replays of a calibration saw at one frame. Its masks stay
// nil while every replay showed the frame at once and exactly.
type tally struct {
	mu sync.Mutex
	// changed is what changed during a watch, and repeated what did so more than once.
	changed, repeated *imagediff.Mask
	// unstable is what changed, and could not be relied on to be right.
	unstable *imagediff.Mask
	// steady is what was wrong for the whole of a watch, without changing. steadyWithoutIdle is
	// the same, leaving out the idle replay.
	steady, steadyWithoutIdle *imagediff.Mask
	// missed is what some watch never saw right.
	missed *imagediff.Mask
	// disputed is where two replays differed from each other at the end of their watch.
	disputed *imagediff.Mask

	continuous bool // a watch found the screen changed in nearly every screenshot
	exact      bool // a replay showed the frame at once
	endings    []ending
	samples    []agentbox.Observation
	window     image.Rectangle // around the application's windows
}

// An ending is the last screenshot that one replay took of a frame.
type ending struct {
	agentbox.Observation
	idle    bool // it is from the idle replay, which runs at another time of day
	watched bool // false if the replay showed the frame at once
}

// A watch is what one replay saw while it stayed at a frame.
type watch struct {
	first, last               comparison
	once, twice, often, never *imagediff.Mask // changed, changed again, wrong often, and never right
	changes                   int
	samples                   []agentbox.Observation
}

func (w *watch) continuous() bool { return w.changes > watchLooks*3/4 }

func (w *watch) note(now comparison, shade int) {
	change := imagediff.Diff(w.last.actual, now.actual, shade)
	w.twice.Add(change.Clone().Keep(w.once))
	w.once.Add(change)
	w.never.Keep(now.wrong)
	w.changes += min(change.Count(), 1)
	w.last = now
}

// watch adds one replay's view of the frame. If the screen is settled and right, only the idle
// replay goes on to watch it, and not while something is held.
func (t *tally) watch(ctx context.Context, s screen, f *frame, idle bool) error {
	first, err := f.settled(ctx, s)
	if err != nil {
		return err
	}
	if (!idle || f.holding) && !f.moving && first.wrong.Count() == 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.exact, t.endings = true, append(t.endings, ending{Observation: first.Observation, idle: idle})
		return nil
	}
	bounds := f.expected.Rect
	w := &watch{
		first: first, last: first, never: first.wrong.Clone(),
		once: imagediff.NewMask(bounds), twice: imagediff.NewMask(bounds), often: imagediff.NewMask(bounds),
	}
	misses := make([]uint8, bounds.Dx()*bounds.Dy())
	for look := 1; look <= watchLooks; look++ {
		due := time.Now().Add(watchInterval)
		now, err := f.compare(s.Screenshot(ctx))
		if err == nil {
			err = backoff.Sleep(ctx, time.Until(due))
		}
		if err != nil {
			return err
		}
		for x, y := range now.wrong.All {
			if misses[y*bounds.Dx()+x]++; misses[y*bounds.Dx()+x] > watchLooks/3 {
				w.often.Set(x, y)
			}
		}
		if w.note(now, f.shade); look%sampleEvery == 0 && w.changes > 0 {
			w.samples = append(w.samples, now.Observation)
		}
	}
	if !w.continuous() && w.last.wrong.Count() > 0 { // the program may be in the middle of a late reaction
		now, err := f.settled(ctx, s)
		if err != nil {
			return err
		}
		w.note(now, f.shade)
	}
	return t.add(f, w, idle)
}

func (t *tally) add(f *frame, w *watch, idle bool) error {
	// A pixel that changed once, to or from what is expected, is a late reaction or a passing
	// notice. A replay that waits sees it right, so it is not unstable.
	unstable := w.once.Clone().Keep(w.first.wrong).Keep(w.last.wrong).Add(w.twice)
	if w.continuous() {
		unstable.Keep(w.often) // or all that a sprite ever crossed would be masked
	}
	steady := w.last.wrong.Clone().Remove(w.once)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		for _, m := range []**imagediff.Mask{&t.changed, &t.repeated, &t.unstable, &t.steady, &t.steadyWithoutIdle, &t.missed, &t.disputed} {
			*m = imagediff.NewMask(f.expected.Rect)
		}
	} else {
		earlier, err := imagediff.Decode(t.watched()[0].PNG)
		if err != nil {
			return err
		}
		t.disputed.Add(imagediff.Diff(earlier, w.last.actual, f.shade))
	}
	t.changed.Add(w.once)
	t.repeated.Add(w.twice)
	t.unstable.Add(unstable)
	t.missed.Add(w.never)
	if t.steady.Add(steady); !idle {
		t.steadyWithoutIdle.Add(steady)
	}
	t.continuous, t.samples = t.continuous || w.continuous(), append(t.samples, w.samples...)
	t.endings = append(t.endings, ending{Observation: w.last.Observation, idle: idle, watched: true})
	return nil
}

// watched returns the endings of the replays that stayed at the frame.
func (t *tally) watched() (endings []ending) {
	for _, e := range t.endings {
		if e.watched {
			endings = append(endings, e)
		}
	}
	return endings
}

// outcomes returns what settled differently in two replays.
func (t *tally) outcomes() *imagediff.Mask {
	outcomes := t.steady.Clone().Remove(t.unstable)
	if !t.exact {
		outcomes.Keep(t.disputed)
	}
	return outcomes
}

// pictures returns the screen of each ending.
func (t *tally) pictures() (pictures []*image.RGBA) {
	for _, e := range t.endings {
		p, _ := imagediff.Decode(e.PNG) // cannot fail: the watch has decoded it before
		pictures = append(pictures, p)
	}
	return pictures
}
