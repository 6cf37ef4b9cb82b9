package replay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// Update replays once and makes what the application now shows and writes the run's new
// expectation. If the application crashes or quits early, or misses an expectation that the
// user wrote, or if the updated run could not fail, the report fails and nothing is changed.
//
// A calibration is valid only for the frames that it was made with, so an existing one is made
// again if any of them changed. If calibrations is not 0, one with that many replays is made
// in any case.
func (r *Replay) Update(ctx context.Context, calibrations int) (*trace.Report, error) {
	r.findings = findings{} // they describe the recording that is being replaced
	t, err := r.tryFiles(ctx, true)
	if err != nil {
		return nil, err
	}
	if t.report.Passed {
		if err := t.proveUpdate(ctx); err != nil {
			return nil, err
		}
	}
	if !t.report.Passed {
		return t.report, nil
	}
	if err := t.adopt(r.run); err != nil {
		return nil, fmt.Errorf("update %s: %w", r.run.Dir, err)
	}
	if err := t.found.save(r.run); err != nil {
		return nil, err
	}
	updated, err := New(r.run, r.Options)
	if err != nil {
		return nil, err
	}
	*r = *updated
	if calibrations == 0 && len(t.changes) > 0 {
		calibrations = r.calibration.Replays
	}
	if calibrations != 0 {
		if err := r.Calibrate(ctx, calibrations); err != nil {
			return nil, fmt.Errorf("calibrate the updated run: %w", err)
		}
	}
	return t.report, nil
}

// proveUpdate makes the update on a copy of the run, to see whether the inputs
// would still matter.
func (t *attempt) proveUpdate(ctx context.Context) error {
	tempDir, err := os.MkdirTemp("", "agentbox-update-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tempDir)
	draft, err := t.run.CopyTo(filepath.Join(tempDir, "run"))
	if err != nil {
		return err
	}
	if err := t.adopt(draft); err != nil {
		return err
	}
	return t.proveInputs(ctx, draft)
}

// adopt writes the attempt's results into a run. Each file is replaced
// atomically and run.json last, so an interrupted update can be repeated.
func (t *attempt) adopt(run *trace.Trace) error {
	copies := map[string]string{trace.PackagesFile: trace.PackagesFile}
	for _, f := range t.report.Frames {
		if f.Verdict == trace.Updated {
			copies[f.Screenshot] = f.Actual
		}
	}
	for _, name := range t.result.Files {
		copies[path.Join(trace.FilesDir, name)] = path.Join(trace.FilesDir, name)
	}
	for to, from := range copies {
		data, err := t.result.ReadFile(from)
		if err == nil {
			err = run.WriteFile(to, data)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for name, frames := range t.newFilms {
		if err := run.WriteFile(name, []byte(frames.String()+"\n")); err != nil {
			return err
		}
	}
	for i := range run.Steps {
		for _, seen := range []*trace.Observation{&run.Steps[i].Observation, run.Steps[i].After} {
			if seen != nil && t.changes[seen.Screenshot].Screenshot != "" {
				*seen = t.changes[seen.Screenshot]
			}
		}
	}
	finalName := addedFinal
	if run.Final != nil {
		finalName = run.Final.Screenshot
	}
	if final, changed := t.changes[finalName]; changed {
		run.Final = &final
	}
	run.Manifest, run.Digest, run.ExitCode = t.result.Manifest, t.result.Digest, t.result.ExitCode
	run.Hidden = slices.Compact(slices.Sorted(slices.Values(slices.Concat(run.Hidden, t.result.Hidden))))
	if err := run.SetKits(t.result.Kits); err != nil {
		return err
	}
	gone := slices.DeleteFunc(slices.Clone(run.Files), func(name string) bool { return slices.Contains(t.result.Files, name) })
	run.Files = t.result.Files
	if t.Path != "" {
		if err := run.SetApplication(t.Path); err != nil {
			return err
		}
	}
	if err := run.Rewrite(); err != nil {
		return err
	}
	for _, name := range gone {
		if err := run.Remove(path.Join(trace.FilesDir, name)); err != nil {
			return err
		}
	}
	return nil
}
