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

// findings are what takes a second replay to find out. Storing them spares
// later replays that.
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

// Run replays the run, and stores the report in a new folder. A replay that
// differs or crashes is no error: the report says so.
//
// Where the run's findings do not tell, it takes a second replay to learn which
// files vary, and another to see that the run fails without its inputs.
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
		// This only saves time, so a folder that cannot be written is no error.
		// A kept run is left as it was committed.
		_ = findings{FailsWithoutInput: t.found.FailsWithoutInput, Files: r.findings.Files}.save(r.run)
	}
	return t.report, nil
}

// tryFiles is try, with a second replay if the collected files differ and it is
// not known whether they do so by themselves.
func (r *Replay) tryFiles(ctx context.Context, accept bool) (*trial, error) {
	first := *r
	// Of a run without a final screen, nothing said that its files were stable.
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
