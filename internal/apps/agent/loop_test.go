package agent

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// A fakeDesktop has a clock of its own. Its screen is a function of the time and of how long a
// key has been down.
type fakeDesktop struct {
	paint      func(box func(x, y int, c color.Color), now, held int)
	now, held  int // milliseconds
	down       bool
	overtakeAt int
	// The wait at step cutAt ends after 100 ms, and a person then has the desktop for keptMS.
	cutAt, keptMS int
	steps         []trace.Step
	task          string
}

func (s *fakeDesktop) Turn(context.Context) (Input, error) {
	screen := image.NewRGBA(image.Rect(0, 0, 320, 120))
	if s.paint != nil {
		s.paint(func(x, y int, c color.Color) {
			draw.Draw(screen, image.Rect(x, y, x+20, y+20), image.NewUniform(c), image.Point{}, draw.Src)
		}, s.now, s.held)
	}
	var file bytes.Buffer
	err := png.Encode(&file, screen)
	return Input{Task: s.task, Screenshot: file.Bytes(), Observation: trace.Observation{At: time.UnixMilli(int64(s.now))}, History: s.steps}, err
}

func (s *fakeDesktop) Do(_ context.Context, step trace.Step) (trace.Step, error) {
	if len(s.steps)+1 == s.overtakeAt {
		step.Error = trace.Overtaken
	}
	step.StartedAt = time.UnixMilli(int64(s.now))
	if len(s.steps)+1 == s.cutAt {
		step.Action = &action.Action{Type: action.Wait, MS: 100}
		s.now += s.keptMS
	}
	if step.Performed() {
		s.down = step.Action.Type == action.KeyDown || s.down && step.Action.Type != action.KeyUp
		if s.now += step.Action.MS + 50; s.down {
			s.held += step.Action.MS
		}
	}
	s.steps = append(s.steps, step)
	return step, nil
}

func (s *fakeDesktop) last() action.Action { return *s.steps[len(s.steps)-1].Action }

type agentFunc func(Input) (Decision, error)

func (f agentFunc) Next(_ context.Context, in Input) (Decision, error) { return f(in) }

func TestLoopEndsAtTheStepLimit(t *testing.T) {
	var s fakeDesktop
	err := Run(t.Context(), agentFunc(func(in Input) (Decision, error) {
		return Decision{Action: action.Action{Type: action.Wait, MS: in.StepsLeft}}, nil
	}), &s, 4)
	if !errors.Is(err, errOutOfSteps) || fault.Status(err) != fault.StatusNo || len(s.steps) != 4 || s.last().MS != 1 {
		t.Errorf("after %d steps the error is %v", len(s.steps), err)
	}
}

func TestLoopEndsAfterThreeInvalidActionsInARow(t *testing.T) {
	var s fakeDesktop
	err := Run(t.Context(), agentFunc(func(in Input) (Decision, error) {
		if len(in.History) == 2 {
			return Decision{Action: action.Action{Type: action.Wait}}, nil
		}
		return Decision{Invalid: "not JSON"}, nil
	}), &s, 100)
	if err == nil || !strings.Contains(err.Error(), "not JSON") || len(s.steps) != 6 {
		t.Errorf("after %d steps the error is %v", len(s.steps), err)
	}
}

func TestLoopRecordsTheTokensOfAFailedDecision(t *testing.T) {
	var s fakeDesktop
	refusal := errors.New("refused")
	err := Run(t.Context(), agentFunc(func(Input) (Decision, error) {
		return Decision{Usage: trace.Usage{InputTokens: 7}}, refusal
	}), &s, 100)
	if !errors.Is(err, refusal) || len(s.steps) != 1 || s.steps[0].Usage.InputTokens != 7 || s.steps[0].Performed() {
		t.Errorf("error %v, steps %+v", err, s.steps)
	}
}

func TestDeterministicAgentTellsAResponseFromAnAnimation(t *testing.T) {
	orange := color.RGBA{0xff, 0x88, 0, 0xff}
	type box = func(x, y int, c color.Color)
	for name, c := range map[string]struct {
		paint func(b box, now, held int)
		moved bool
		says  string
	}{
		"a figure": {func(b box, _, held int) { b(10+held/5, 50, orange) }, true, "#ff8800 shape moved 80 pixels to the right"},
		"a figure that bobs, under a ball of its colour": {func(b box, now, held int) {
			b(10+held/5, 80+now/100%3, orange)
			b(now/7, 0, orange)
		}, true, "to the right"},
		"a figure that goes the wrong way": {func(b box, _, held int) { b(200-held/5, 50, orange) }, false, "not the key's direction"},
		"a still screen":                   {func(b box, _, _ int) { b(10, 50, orange) }, false, "no pixel changed"},
		"a ball that flies":                {func(b box, now, _ int) { b(now/7, 50, orange) }, false, "moved anyway"},
		"a ball that creeps":               {func(b box, now, _ int) { b(now/50, 50, orange) }, false, "moved anyway"},
		"a lamp that goes out": {func(b box, now, _ int) {
			if now < 800 {
				b(10, 50, orange)
			}
		}, false, "moved anyway"},
	} {
		t.Run(name, func(t *testing.T) {
			s := fakeDesktop{paint: c.paint, task: "Walk right"}
			if err := Run(t.Context(), new(Deterministic), &s, 10); err != nil {
				t.Fatal(err)
			}
			if done := s.last(); done.Success != c.moved || !strings.Contains(done.Message, c.says) {
				t.Errorf("success is %v: %s", done.Success, done.Message)
			}
		})
	}
}
