package replay

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// The reasons why a run's inputs prove nothing.
const (
	noInput     = "the run has no input"
	exitedFirst = "the application had exited before the first input"
	noEffect    = "no input changes anything: the run also passes with its inputs left out"
)

// controlTimeout is how long the control, a replay without inputs, waits for a screen beyond
// the time that the screen took in the recording.
const controlTimeout = Duration(2 * time.Second)

// proveInputs replays the run with its inputs left out, and fails the attempt as blind if that
// passes too. The recording alone cannot show that the inputs matter: a caret or an animation
// changes the screen from step to step, whatever the input.
func (t *attempt) proveInputs(ctx context.Context, run *trace.Trace) error {
	first := slices.IndexFunc(run.Steps, sendsInput)
	if first < 0 {
		return t.failAsBlind(noInput)
	}
	tempDir, err := os.MkdirTemp("", "agentbox-control-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	o := Options{Path: cmp.Or(t.Path, t.run.ApplicationPath()), Settings: t.Settings, Sandbox: t.Sandbox}
	o.Root, o.Settings.Timeout = tempDir, min(Duration(t.Settings.timeout()), controlTimeout)
	control, err := New(withoutInputs(run, t.Settings.timeout()), o)
	if err != nil {
		return err
	}
	control.findings = t.found
	report, err := control.tryIgnoringCaret(ctx)
	if err != nil {
		return fmt.Errorf("replay without the inputs: %w", err)
	}
	f := report.FirstFailure()
	switch {
	case f != nil && f.Step <= first: // it failed before any input was due, which proves nothing either way
	case f != nil || slices.ContainsFunc(report.Checks[1:], fails):
		t.found.FailsWithoutInput = t.Settings.digest()
	case run.Steps[first].Observation.Exited:
		return t.failAsBlind(exitedFirst)
	default:
		return t.failAsBlind(noEffect)
	}
	return nil
}

// tryIgnoringCaret replays with the caret masked, in the one place where it is
// first seen. A caret that moves still differs.
func (r *Replay) tryIgnoringCaret(ctx context.Context) (*trace.Report, error) {
	caret, err := r.recordedCaret()
	if err != nil {
		return nil, err
	}
	if caret.Empty() {
		t, err := r.try(ctx, false)
		if err != nil {
			return nil, err
		}
		if caret = differingCaret(t.report.FirstFailure()); caret.Empty() {
			return t.report, nil
		}
	}
	r.Settings.Masks = append(slices.Clone(r.Settings.Masks), Area{rect: caret})
	t, err := r.try(ctx, false)
	if err != nil {
		return nil, err
	}
	return t.report, nil
}

func sendsInput(s trace.Step) bool {
	return s.Performed() && (len(s.Inputs) > 0 || plannedStep{action: s.Action}.input())
}

// withoutInputs returns the run with each input replaced by a wait. In real time the wait
// includes the pause before the input, up to limit.
func withoutInputs(run *trace.Trace, limit time.Duration) *trace.Trace {
	idle := *run
	idle.Steps = slices.Clone(run.Steps)
	for i, step := range idle.Steps {
		if !sendsInput(step) {
			continue
		}
		var length time.Duration
		switch {
		case step.After == nil:
		case run.Conditions.Virtual():
			length = (step.After.Instant - step.Instant).Duration()
		default:
			length = step.After.At.Sub(step.StartedAt) + min(step.StartedAt.Sub(step.Observation.At), limit)
		}
		wait := action.Action{Type: action.Wait, MS: min(max(int(length.Milliseconds()), 0), action.MaxMS)}
		idle.Steps[i].Action, idle.Steps[i].Inputs = &wait, nil
	}
	return &idle
}

// failAsBlind turns an attempt that has passed into one that failed.
func (t *attempt) failAsBlind(reason string) error {
	t.report.Checks[0] = trace.Check{Name: canFail, Verdict: trace.Blind, Reason: reason}
	t.report.Passed = false
	t.result.Status, t.result.Message = trace.Failed, t.report.Failure()
	if err := t.result.WriteJSON(trace.RunFile, t.result.Run); err != nil {
		return err
	}
	stored := *t.report
	stored.Dir = ""
	return t.result.WriteJSON(trace.ReportFile, stored)
}

// digest returns a hash of the settings that affect what is compared.
func (s Settings) digest() string {
	s.Timeout, s.Slack = 0, 0
	text, _ := json.Marshal(s) // they are only numbers and text
	return fmt.Sprintf("sha256:%.8x", sha256.Sum256(text))
}
