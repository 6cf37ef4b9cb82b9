// Package replay runs a recorded run again in a fresh sandbox, and checks that
// the application still shows what it showed then. It needs no agent.
//
// A replay that cannot fail is worth nothing, so the package also works out
// what its masks and tolerances hide, and refuses to pass when that is too much.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/film"
)

// keptReplays is how many replays stay in a run's folder.
const keptReplays = 10

// Options say how to replay a run.
type Options struct {
	// Path is a build to use instead of the recorded application.
	Path     string
	Settings Settings
	// Sandbox needs the Kits of LoadKits. Its Env also supplies the secrets that the run typed.
	Sandbox session.Sandbox
	// Root, if set, is where the replay's folder is made, instead of in the run's own.
	Root string
	// Remember makes a replay that passes store its findings in the run.
	Remember bool
	// OnFrame, if set, is called with each frame once it is judged.
	OnFrame func(trace.Frame)
	// OnCalibrate, if set, is called with how many of a calibration's replays have ended.
	OnCalibrate func(done, total int)
	// OnNotice, if set, is called with anything that a calibration did that the user should
	// know.
	OnNotice func(text string)
}

// A Replay is a run that is ready to be replayed, any number of times.
type Replay struct {
	Options
	run         *trace.Trace
	app         *session.App
	screen      image.Rectangle
	planned     []plannedStep
	calibration calibration
	conditions  trace.Conditions
	drift       []string
	findings    findings
	// reference, if set, has the files of an earlier run of the same build, from
	// which the replay learns what varies in them.
	reference *trace.Trace
}

// New checks that the run can be replayed with these options. It starts nothing.
func New(run *trace.Trace, o Options) (_ *Replay, err error) {
	switch {
	case run.Status == trace.Running:
		return nil, fault.Inputf("replay run %s: it is still running", run.ID)
	case !slices.ContainsFunc(run.Steps, trace.Step.Performed):
		return nil, fault.Inputf("replay run %s: it performed no action, so there is nothing to compare", run.ID)
	case o.Path == "" && run.Application == "":
		return nil, fault.Hint(fault.Inputf("replay run %s: it has no application", run.ID), "name one after the run")
	case len(run.Kits) > 0 && o.Sandbox.Kits == nil:
		return nil, fault.Hint(fault.Inputf("replay run %s: it has kits, which this command cannot ask consent for", run.ID), "replay it with `agentbox test`")
	}
	first := run.Steps[0].Observation
	if min(first.Width, first.Height) < wire.MinScreen || max(first.Width, first.Height) > wire.MaxScreen {
		return nil, fault.Inputf("replay run %s: no screen is %dx%d", run.ID, first.Width, first.Height)
	}
	r := &Replay{Options: o, run: run, screen: image.Rect(0, 0, first.Width, first.Height)}
	if err := o.Settings.check(run, r.screen); err != nil {
		return nil, fault.Input(err)
	}
	for _, name := range run.Env {
		if _, given := o.Sandbox.LookupEnv(name); !given {
			return nil, fault.Hint(fault.Inputf("the run was recorded with -e %s", name), supplyHint(name))
		}
	}
	if err := session.CheckConditions(run.Conditions); err != nil {
		return nil, fmt.Errorf("replay run %s: %w", run.ID, err)
	}
	if r.conditions, err = session.ConditionsOf(run); err != nil {
		return nil, err
	}
	makePlan := plan
	if run.Conditions.Virtual() {
		makePlan = planVirtually
	}
	if r.planned, err = makePlan(run.Steps, o.Sandbox.LookupSecret); err != nil {
		return nil, err
	}
	if run.Final != nil {
		r.planned = append(r.planned, finalStep(run, run.Final))
	}
	if r.findings, err = loadFindings(run); err != nil {
		return nil, err
	}
	if r.calibration, err = loadCalibration(run); err != nil {
		return nil, err
	}
	if r.app, err = session.Load(cmp.Or(o.Path, run.ApplicationPath())); err != nil {
		if o.Path == "" {
			err = fault.Hint(err, "to replay against a build elsewhere, name it after the run")
		}
		return nil, err
	}
	r.Sandbox.Hidden = slices.Concat(o.Sandbox.Hidden, r.app.RealPaths(run.Hidden))
	r.drift = append(manifestDrift(run.Manifest, r.app.Manifest), kitDrift(run.Kits, r.Sandbox.DescribeKits())...)
	r.app.Screen = session.Screen{Width: first.Width, Height: first.Height} // the recorded positions need the recorded size
	return r, nil
}

// Calibrated reports whether the run has been calibrated.
func (r *Replay) Calibrated() bool { return r.calibration.Replays > 0 }

// open begins the record of one replay under root.
func (r *Replay) open(root string) (*player, error) {
	o := session.Options{
		Sandbox: r.Sandbox, App: r.app, Conditions: &r.conditions,
		Root: root, Run: trace.Run{Task: "Replay run " + r.run.ID, Agent: "replay"},
	}
	o.WindowTimeout = max(o.WindowTimeout, session.DefaultWindowTimeout, r.Settings.timeout())
	sess, err := session.Open(o)
	return &player{Session: sess}, err
}

// try makes one replay, from a fresh sandbox to the stored report.
func (r *Replay) try(ctx context.Context, accept bool) (*attempt, error) {
	checkedSteps, sensitivity, err := r.checkedSteps(accept)
	if err != nil {
		return nil, err
	}
	files, err := r.newFileState()
	if err != nil {
		return nil, err
	}
	root := r.Root
	if root == "" {
		if root, err = r.run.Subdir(trace.ReplaysDir); err != nil {
			return nil, fault.Hint(err, "name a folder for the results with --out")
		}
		prune(root)
	}
	p, err := r.open(root)
	if err != nil {
		return nil, err
	}
	t := &attempt{Replay: r, player: p, accept: accept, fileState: files, changes: map[string]trace.Observation{}, result: &trace.Trace{Dir: p.Trace.Dir}}
	t.newFilms = map[string]film.Film{}
	t.report = &trace.Report{
		SchemaVersion: trace.Version, Run: r.run.ID, Application: r.app.Path, StartedAt: p.Trace.Run.StartedAt,
		Checks: []trace.Check{sensitivity},
	}
	if err := t.play(ctx, checkedSteps); err != nil {
		return nil, errors.Join(err, p.Close(p.Outcome(err)))
	}
	status, message := trace.Succeeded, t.report.Failure()
	if message != "" {
		status = trace.Failed
	}
	if err := p.Close(status, message); err != nil {
		return nil, err
	}
	t.result.Run, t.report.Passed, t.report.FinishedAt = p.Trace.Run, status == trace.Succeeded, time.Now().UTC()
	if t.report.Drift, err = r.driftOf(t.result); err != nil {
		return nil, err
	}
	err = t.result.WriteJSON(trace.ReportFile, t.report)
	t.report.Dir = t.result.Dir
	return t, err
}

// prune removes old replays to make room for one more. It ignores errors.
func prune(root string) {
	replays, _ := trace.List(root)
	for _, old := range replays[min(len(replays), keptReplays-1):] {
		if old.Status != trace.Running {
			_ = os.RemoveAll(old.Dir)
		}
	}
}
