package replay

import (
	"context"
	"errors"
	"io/fs"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// findingsFile holds a run's findings, in the run's folder.
const findingsFile = "findings.json"

// findings are facts about a run that take an extra replay to find out. They are stored so
// that later replays need not.
type findings struct {
	SchemaVersion string `json:"schema_version"`
	// FailsWithoutInput identifies the settings under which a replay with the
	// inputs left out was seen to fail.
	FailsWithoutInput string `json:"fails_without_input,omitempty"`
	// Files is nil until it is known what varies in the collected files.
	Files *fileVariation `json:"files,omitempty"`
}

func loadFindings(run *trace.Trace) (f findings, err error) {
	if err = run.ReadJSON(findingsFile, &f); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	return f, fault.Hint(err, "delete the file; `agentbox replay --update` makes it again")
}

func (f findings) save(run *trace.Trace) error {
	f.SchemaVersion = trace.Version
	return run.WriteJSON(findingsFile, f)
}

// Run replays the run, and stores the report in a new folder. A replay that differs or crashes
// is no error: the report says so.
//
// Unless the run's findings already say, it takes a second replay to learn which files vary,
// and another to see that the run fails without its inputs.
func (r *Replay) Run(ctx context.Context) (*trace.Report, error) {
	t, err := r.tryFiles(ctx, false)
	if err != nil {
		return nil, err
	}
	if t.report.Passed && r.findings.FailsWithoutInput != r.Settings.digest() {
		if err := t.proveInputs(ctx, r.run); err != nil {
			return nil, err
		}
	}
	switch {
	case !t.report.Passed:
	case r.Remember:
		return t.report, t.found.save(r.run)
	case !r.run.Kept && t.found.FailsWithoutInput != r.findings.FailsWithoutInput:
		// Saving only speeds up later replays, so a folder that cannot be written is no error. A
		// kept run is left as it was committed.
		_ = findings{FailsWithoutInput: t.found.FailsWithoutInput, Files: r.findings.Files}.save(r.run)
	}
	return t.report, nil
}

// tryFiles is like try, but replays a second time if the collected files differ and it is not
// known whether they vary by themselves.
func (r *Replay) tryFiles(ctx context.Context, accept bool) (*attempt, error) {
	first := *r
	// A run without a final screen is of version 1, which never required its files to be stable.
	learn := r.Remember || r.findings.Files == nil && r.run.Final == nil
	if learn && !accept && !r.run.Conditions.Virtual() && r.recordedBuild() {
		first.reference = r.run
	}
	t, err := first.try(ctx, accept)
	if err != nil || !t.onlyFilesDiffer || t.knowsFiles() {
		return t, err
	}
	second := *r
	second.reference, second.OnFrame = t.result, nil
	return second.try(ctx, accept)
}
