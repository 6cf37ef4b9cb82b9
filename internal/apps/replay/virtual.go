package replay

import (
	"context"
	"fmt"
	"image"
	"strings"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/wire/film"
)

// In virtual time nothing is waited for. Each input is sent at its recorded instant, and each
// screen is compared once, at its recorded instant.

// maxInstant is later than any real run's last instant.
const maxInstant = trace.Instant(365 * 24 * 60 * 60 * 1000)

// planVirtually is plan for a run in virtual time.
func planVirtually(steps []trace.Step, secret func(name string) (string, bool)) ([]plannedStep, error) {
	planned, err := plan(steps, secret)
	if err != nil {
		return nil, err
	}
	for i := range planned {
		b := &planned[i]
		if b.timed = false; b.screen != nil && b.screen.Instant > maxInstant {
			return nil, fault.Inputf("step %d: its screen is more than a year into the run", b.step)
		}
		if b.action == nil {
			continue
		}
		step := steps[b.step-1]
		inputs := step.Inputs
		if inputs == nil || step.Action.Type == action.Done {
			inputs = append(inputs, trace.Input{Instant: step.Instant, Action: *step.Action})
		}
		for _, input := range inputs {
			if input.Action, err = input.Action.Reveal(secret); err != nil {
				return nil, fault.Hint(fault.Inputf("step %d: %w", b.step, err), supplyHint(input.Action.Secret))
			}
			if input.Instant > maxInstant {
				return nil, fault.Inputf("step %d: it is more than a year into the run", b.step)
			}
			b.inputs = append(b.inputs, input)
		}
	}
	return planned, nil
}

// advance moves the clock to a recorded instant. Instants count from when the
// window was ready, so a build that starts later is not behind for the whole run.
func (t *attempt) advance(ctx context.Context, to trace.Instant) error {
	shift := t.player.Trace.Run.Conditions.Window - t.run.Conditions.Window
	return t.player.Desktop.Advance(ctx, (to + shift).Duration())
}

// stepVirtually is step in virtual time.
func (t *attempt) stepVirtually(ctx context.Context, c checkedStep, result *trace.Frame) error {
	for _, input := range c.inputs {
		err := t.advance(ctx, input.Instant)
		switch {
		case err != nil, input.Action.Type == action.Wait:
		case input.Action.Type == action.Done:
			err = t.player.Desktop.Release(ctx)
		default:
			err = t.player.Desktop.Act(ctx, input.Action)
		}
		if err != nil {
			return err
		}
	}
	if c.screen == nil {
		return nil
	}
	if err := t.advance(ctx, c.screen.Instant); err != nil {
		return err
	}
	seen, frames, err := t.player.Screenshot(ctx)
	if err != nil {
		return err
	}
	between, err := t.compareFilms(c, frames)
	if err != nil || !c.compared() {
		return err
	}
	f, err := t.frame(c.plannedStep)
	if err != nil {
		return err
	}
	last, err := f.compare(seen, nil)
	if err != nil {
		return err
	}
	if err := t.judgeScreen(c, f, last, result); err != nil || result.Verdict != trace.Same {
		return err
	}
	return t.judgeFrames(c, f, last, between, result)
}

// films are the films of the recording and of the replay, up to the same screen.
type films struct{ recorded, replayed film.Film }

// compareFilms returns the tiles that, since the previous screen, have shown other frames than
// in the recording. An update keeps the replay's film.
func (t *attempt) compareFilms(c checkedStep, replayed film.Film) (differing []image.Rectangle, err error) {
	if c.screen.Film == "" {
		return nil, nil
	}
	text, err := t.run.ReadText(c.screen.Film)
	if err != nil {
		return nil, err
	}
	recorded, err := film.Parse(strings.TrimSpace(string(text)), len(replayed))
	if err != nil {
		return nil, fault.Inputf("read %s of %s: %w", c.screen.Film, t.run.Dir, err)
	}
	was, is := recorded.Since(t.films.recorded), replayed.Since(t.films.replayed)
	t.films = films{recorded, replayed}
	for i := range was {
		if was[i] != is[i] {
			differing = append(differing, film.Tile(i, t.screen))
		}
	}
	if t.accept {
		t.newFilms[c.screen.Film] = replayed
	}
	return differing, nil
}

// judgeFrames fails a step whose screen is right, if the frames that led to it were not.
func (t *attempt) judgeFrames(c checkedStep, f *frame, last comparison, differing []image.Rectangle, result *trace.Frame) error {
	if f.allowed > 0 || f.shade > 0 {
		return nil // a film cannot tell by how much a frame differs
	}
	last.wrong = imagediff.NewMask(t.screen)
	for _, tile := range differing {
		if !f.hidden.Touches(tile) {
			last.wrong.Fill(tile)
		}
	}
	if last.wrong.Count() == 0 {
		return nil
	}
	result.Verdict = trace.Differs
	result.Reason = fmt.Sprintf("the screen is as recorded, but frames on the way to it differ, within %s", Area{rect: last.wrong.Bounds()})
	if t.accept {
		result.Verdict, t.changes[c.screen.Screenshot] = trace.Updated, *c.screen
	}
	return t.illustrate(result, f, last)
}
