package replay

import (
	"context"
	"errors"
	"fmt"
	"image"
	"maps"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// runCalibration replays the run n times, and returns what the replays saw at each step.
//
// It does not leave it to chance to show what depends on time. One replay, the idle one, waits
// at every frame, in a time zone where the date and the hour differ. The others lengthen and
// shorten the holds by the slack.
func (r *Replay) runCalibration(ctx context.Context, n int) ([]tally, error) {
	tempDir, err := os.MkdirTemp("", "agentbox-calibrate-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(tempDir)

	tallies := make([]tally, len(r.planned))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(runtime.NumCPU()/2, 3)) // they idle most of the time
	var done atomic.Int32
	progress := func(more int32) {
		if r.OnCalibrate != nil {
			r.OnCalibrate(int(done.Add(more)), n)
		}
	}
	progress(0)
	for round := range n {
		group.Go(func() error {
			defer progress(1)
			r, idle := r, round == 0
			if idle {
				r = r.inZone(farZone(time.Now()))
			}
			p, err := r.open(tempDir)
			if err != nil {
				return err
			}
			p.stretch = stretcher(round, r.Settings.slack())
			err = r.calibrationReplay(ctx, p, tallies, idle)
			return errors.Join(err, p.Close(p.Outcome(err)))
		})
	}
	return tallies, group.Wait()
}

// farZone returns a value for TZ in which the date, the half of the day, the
// hour and the minute all differ from those of UTC. It needs no tzdata: the C
// library reads the offset, which is westward, and browsers read the name.
func farZone(now time.Time) string {
	const near, far = 10*time.Hour + 23*time.Minute, 13*time.Hour + 37*time.Minute
	switch sinceMidnight := now.Sub(now.Truncate(24 * time.Hour)); {
	case sinceMidnight < near:
		return "<GMT-1023>+10:23"
	case sinceMidnight < 12*time.Hour:
		return "<GMT-1337>+13:37"
	case sinceMidnight < 36*time.Hour-far:
		return "<GMT+1337>-13:37"
	}
	return "<GMT+1023>-10:23"
}

// inZone returns a copy of the replay with a time zone, unless the user has chosen one.
func (r *Replay) inZone(zone string) *Replay {
	moved, application := *r, *r.app
	application.Env = map[string]string{"TZ": zone}
	maps.Copy(application.Env, r.app.Env)
	moved.app = &application
	return &moved
}

// stretcher returns how one round changes its holds: not at all, all longer, all shorter, and
// then alternately longer and shorter, since the changes of two holds may cancel out.
func stretcher(round int, slack time.Duration) func(time.Duration) time.Duration {
	signs := [][2]time.Duration{{0, 0}, {+1, +1}, {-1, -1}, {+1, -1}, {-1, +1}}[round%DefaultCalibrations]
	holds := 0
	return func(length time.Duration) time.Duration {
		sign := signs[holds%2]
		holds++
		return length + sign*min(slack, length*2/5)
	}
}

// calibrationReplay plays the run and adds what it sees to each step's tally.
func (r *Replay) calibrationReplay(ctx context.Context, p *player, tallies []tally, idle bool) error {
	if err := p.Launch(ctx); err != nil {
		return err
	}
	ctx, cancel := p.Bind(ctx)
	defer cancel()
	for i, b := range r.planned {
		if b.input() && r.run.ExitCode == nil && p.HasExited() && p.outcome(ctx, nil) == nil {
			return divergedError(b, errors.New("the application has exited in a replay, which it had not in the recording"))
		}
		err := p.perform(ctx, b)
		if err == nil && b.screen != nil && !b.timed {
			err = r.observeFrame(ctx, p, b, &tallies[i], idle)
		}
		if err := p.outcome(ctx, err); err != nil {
			return fmt.Errorf("step %d (%s): %w", b.step, b.name, err)
		}
	}
	return nil
}

func (r *Replay) observeFrame(ctx context.Context, p *player, b plannedStep, t *tally, idle bool) error {
	f, err := r.frame(b)
	if err != nil {
		return err
	}
	if err := t.watch(ctx, p.Desktop, f, idle); err != nil || !idle {
		return err
	}
	windows, err := p.Desktop.Windows(ctx)
	var around image.Rectangle
	for _, w := range windows {
		around = around.Union(image.Rect(w.X, w.Y, w.X+w.Width, w.Y+w.Height).Intersect(r.screen))
	}
	if t.window = around; around.Empty() {
		t.window = r.screen
	}
	return err
}
