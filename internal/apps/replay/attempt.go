package replay

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/wire/film"
)

// acceptTimeout is how long an update waits for a recorded frame once an
// earlier one has changed, since most of the rest will have too.
const acceptTimeout = 2 * time.Second

// An attempt is one replay that compares its screens with the recording.
type attempt struct {
	*Replay
	player *player
	// accept marks a frame that differs as Updated, and lets the replay go on.
	accept  bool
	changes map[string]trace.Observation // by the name of the recorded screenshot

	fileState

	films    films
	newFilms map[string]film.Film // for an update, by the name of the recorded one

	result *trace.Trace // the replay's own folder
	report *trace.Report
}

// play fills in the report. An error means that agentbox could not go on.
func (t *attempt) play(ctx context.Context, checkedSteps []checkedStep) error {
	err := t.player.Launch(ctx)
	ctx, cancel := t.player.Bind(ctx)
	defer cancel()
	stopped := false
	for _, c := range checkedSteps {
		f := trace.Frame{Step: c.step, Name: c.name, Verdict: trace.Skipped, Reason: c.skip, Masked: c.masked}
		if c.screen != nil {
			f.Screenshot = c.screen.Screenshot
		}
		if stopped {
			f.Reason = trace.NotReached
		} else if err == nil {
			err = t.player.outcome(ctx, t.step(ctx, c, &f))
		}
		if Crash(err) {
			err = t.crashed(ctx, c, &f, err)
		}
		if err != nil {
			return err
		}
		if stopped = stopped || f.Verdict == trace.Differs || f.Verdict == trace.Crashed; c.screen != nil || f.Verdict.Fails() {
			if t.report.Frames = append(t.report.Frames, f); t.OnFrame != nil {
				t.OnFrame(f)
			}
		}
	}
	return t.checkEnd(ctx, stopped)
}

// step performs one step and judges its screen.
func (t *attempt) step(ctx context.Context, c checkedStep, result *trace.Frame) error {
	timeout := t.Settings.timeout()
	if len(t.changes) > 0 {
		timeout = min(timeout, acceptTimeout)
	}
	if err := t.beforeWatch(ctx, c); err != nil {
		return err
	}
	if t.run.Conditions.Virtual() {
		return t.stepVirtually(ctx, c, result)
	}
	if c.awaited {
		timeout += milliseconds(c.action.MS)
		t.player.sent = time.Now()
	} else if err := t.player.perform(ctx, c.plannedStep); err != nil {
		return err
	}
	if c.screen == nil || c.timed {
		return nil
	}
	f, err := t.frame(c.plannedStep)
	if err != nil {
		return err
	}
	if !c.compared() {
		_, err := f.settled(ctx, t.player.Desktop)
		return err
	}
	last, err := f.await(ctx, t.player.Desktop, timeout)
	if err != nil {
		return err
	}
	return t.judgeScreen(c, f, last, result)
}

// judgeScreen gives a step its verdict, from the last comparison of its screen.
func (t *attempt) judgeScreen(c checkedStep, f *frame, last comparison, result *trace.Frame) error {
	result.Pixels = last.wrong.Count()
	switch exited := t.player.HasExited(); {
	case result.Pixels <= f.allowed && c.blind == "":
		result.Verdict = trace.Same
		return nil
	case result.Pixels <= f.allowed:
		result.Verdict, result.Reason = trace.Blind, c.blind
	case exited && !c.screen.Exited:
		result.Verdict, result.Reason = trace.Differs, "the application has exited, which it had not in the recording"
	default:
		result.Verdict, result.Reason = trace.Differs, last.describe()
		if t.accept {
			seen := *c.screen
			seen.Title, seen.Moving, seen.Exited = t.player.Hide(last.Title), last.Moving, exited
			if c.final && t.run.Final == nil {
				seen.Screenshot, result.Screenshot = addedFinal, addedFinal
			}
			result.Verdict, t.changes[seen.Screenshot] = trace.Updated, seen
		}
	}
	return t.illustrate(result, f, last)
}

// crashed reports that the application crashed during a step, with the screen
// that it left if there is one.
func (t *attempt) crashed(ctx context.Context, c checkedStep, result *trace.Frame, cause error) error {
	result.Verdict, result.Reason = trace.Crashed, describe(cause)
	if c.screen == nil || t.player.Desktop == nil {
		return nil
	}
	f, err := t.frame(c.plannedStep)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.Settings.timeout())
	defer cancel()
	if last, err := f.settled(ctx, t.player.Desktop); err == nil {
		result.Pixels = last.wrong.Count()
		return t.illustrate(result, f, last)
	}
	return nil
}

// Crash reports whether err says that the application crashed or did not start.
func Crash(err error) bool {
	return errors.Is(err, session.ErrCrashed) || errors.Is(err, session.ErrNoWindow)
}

// describe returns an error with its hints, for a report.
func describe(err error) string {
	return strings.Join(append([]string{err.Error()}, fault.Hints(err)...), "\n  hint: ")
}
