package replay

import (
	"context"
	"image"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
)

// A frame is watched for a little over a second, which a clock needs to tick
// and a caret to blink.
const (
	watchLooks    = 14
	watchInterval = 100 * time.Millisecond
	// sampleEvery says which looks at a changing screen are kept.
	sampleEvery = 4
)

// A tally is what the replays of a calibration saw at one frame. Its masks stay
// nil while every replay showed the frame at once and exactly.
type tally struct {
	mu sync.Mutex
	// changed is what changed while it was watched, and repeated what did so more than once.
	changed, repeated *imagediff.Mask
	// restless is what changed, and could not be relied on to be right.
	restless *imagediff.Mask
	// steady is what was wrong for the whole of a watch, without changing, and
	// prompt the same without the idle replay.
	steady, prompt *imagediff.Mask
	// missed is what some watch never saw right.
	missed *imagediff.Mask
	// disputed is where two replays ended their watch unlike each other.
	disputed *imagediff.Mask

	lively  bool // a watch found the screen new at nearly every look
	exact   bool // a replay showed the frame at once
	endings []ending
	samples []agentbox.Observation
	window  image.Rectangle // around the application's windows
}

// An ending is how one replay left a frame.
type ending struct {
	agentbox.Observation
	idle    bool // it is the replay that idles, at another time of day
	watched bool // or else it showed the frame at once
}

// A watch is what one replay saw while it stayed at a frame.
type watch struct {
	first, last               sight
	once, twice, often, never *imagediff.Mask // changed, changed again, wrong often, and never right
	changes                   int
	samples                   []agentbox.Observation
}

func (w *watch) lively() bool { return w.changes > watchLooks*3/4 }

func (w *watch) note(now sight, shade int) {
	change := imagediff.Diff(w.last.actual, now.actual, shade)
	w.twice.Add(change.Clone().Keep(w.once))
	w.once.Add(change)
	w.never.Keep(now.wrong)
	w.changes += min(change.Count(), 1)
	w.last = now
}

// watch adds one replay's view of the frame. Only the idle replay stays on a
// screen that is at rest and right, and not while something is held.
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
		now, err := f.see(s.Screenshot(ctx))
		if err == nil {
			err = sleep(ctx, time.Until(due))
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
	if !w.lively() && w.last.wrong.Count() > 0 { // it may be in the middle of a late answer
		now, err := f.settled(ctx, s)
		if err != nil {
			return err
		}
		w.note(now, f.shade)
	}
	return t.add(f, w, idle)
}

func (t *tally) add(f *frame, w *watch, idle bool) error {
	// A pixel that changed once, to or from what is expected, is a late answer
	// or a passing notice, and a replay that waits sees it right.
	restless := w.once.Clone().Keep(w.first.wrong).Keep(w.last.wrong).Add(w.twice)
	if w.lively() {
		restless.Keep(w.often) // or all that a sprite ever crossed would be masked
	}
	steady := w.last.wrong.Clone().Remove(w.once)

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		for _, m := range []**imagediff.Mask{&t.changed, &t.repeated, &t.restless, &t.steady, &t.prompt, &t.missed, &t.disputed} {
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
	t.restless.Add(restless)
	t.missed.Add(w.never)
	if t.steady.Add(steady); !idle {
		t.prompt.Add(steady)
	}
	t.lively, t.samples = t.lively || w.lively(), append(t.samples, w.samples...)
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

// outcomes returns what came to rest differently in two replays.
func (t *tally) outcomes() *imagediff.Mask {
	outcomes := t.steady.Clone().Remove(t.restless)
	if !t.exact {
		outcomes.Keep(t.disputed)
	}
	return outcomes
}

// pictures returns the screen of each ending.
func (t *tally) pictures() (pictures []*image.RGBA) {
	for _, e := range t.endings {
		p, _ := imagediff.Decode(e.PNG) // the watch has read it before
		pictures = append(pictures, p)
	}
	return pictures
}
