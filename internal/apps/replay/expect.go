package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
)

// recheck is the pause before logs and files are read again.
const recheck = 200 * time.Millisecond

// checkEnd adds the checks that follow the last step. A log line or a file may come a little
// after its screen, so the checks are repeated until they hold or the time is up.
func (t *attempt) checkEnd(ctx context.Context, stopped bool) error {
	if stopped {
		checks := slices.Concat(t.judge(nil, nil), t.compareFiles(nil))
		for i := range checks {
			checks[i].Verdict, checks[i].Reason = trace.Skipped, trace.NotReached
		}
		t.report.Checks = append(t.report.Checks, checks...)
		return nil
	}
	checks, err := t.awaitChecks(ctx)
	if err = t.player.outcome(ctx, err); errors.Is(err, session.ErrCrashed) {
		checks, err = []trace.Check{{Name: "the application does not crash", Verdict: trace.Crashed, Reason: describe(err)}}, nil
	}
	t.report.Checks = append(t.report.Checks, checks...)
	return err
}

func (t *attempt) awaitChecks(ctx context.Context) ([]trace.Check, error) {
	virtual := t.run.Conditions.Virtual()
	var compared []trace.Check
	for waited := time.Duration(0); ; waited += recheck {
		logs, err := t.readLogs()
		if err != nil {
			return nil, err
		}
		files, err := t.readFiles(ctx)
		if err != nil {
			return nil, err
		}
		if waited == 0 || !virtual { // in virtual time, only the first read is at the recorded instant
			compared = t.compareFiles(files)
		}
		checks := t.judge(logs, files)
		t.onlyFilesDiffer = !slices.ContainsFunc(checks, fails) && slices.ContainsFunc(compared, differs)
		filesMayFollow := !virtual && t.knowsFiles() && slices.ContainsFunc(compared, differs)
		if waited >= t.Settings.timeout() || !filesMayFollow && !slices.ContainsFunc(checks, differs) {
			return append(checks, compared...), nil
		}
		if err := t.player.Desktop.Act(ctx, action.Action{Type: action.Wait, MS: int(recheck.Milliseconds())}); err != nil {
			return nil, err
		}
	}
}

func fails(c trace.Check) bool   { return c.Verdict.Fails() }
func differs(c trace.Check) bool { return c.Verdict == trace.Differs || c.Verdict == trace.Updated }

func (t *attempt) readLogs() (logs [][]byte, err error) {
	for _, log := range []*trace.Log{t.player.Trace.Stdout, t.player.Trace.Stderr} {
		kept, err := log.Kept()
		if err != nil {
			return nil, err
		}
		logs = append(logs, kept)
	}
	return logs, nil
}

// judge checks the application's exit, and the expectations in the settings.
func (t *attempt) judge(logs [][]byte, files map[string][]byte) (checks []trace.Check) {
	add := func(name string, holds bool, otherwise string) {
		if holds {
			checks = append(checks, trace.Check{Name: name, Verdict: trace.Same})
		} else {
			checks = append(checks, trace.Check{Name: name, Verdict: trace.Differs, Reason: otherwise})
		}
	}
	if code := t.run.ExitCode; code != nil && *code == 0 {
		add("the application exits", t.player.HasExited(), "it is still running")
		t.acceptLast(checks)
	}
	for _, p := range t.Settings.ExpectLog {
		add(fmt.Sprintf("the log matches %#q", p.text), slices.ContainsFunc(logs, p.re.Match), "nothing in it does")
	}
	for _, p := range t.Settings.RejectLog {
		var found []byte
		if i := slices.IndexFunc(logs, p.re.Match); i >= 0 {
			found = append([]byte{}, p.re.Find(logs[i])...)
		}
		add(fmt.Sprintf("the log does not match %#q", p.text), found == nil, fmt.Sprintf("it has %.200q", found))
	}
	for _, f := range t.Settings.ExpectFile {
		content, collected := files[f.name]
		if early, ok := t.early[f.name]; ok && (!collected || f.pattern.re != nil && f.pattern.re.Match(early)) {
			content, collected = early, true
		}
		name := fmt.Sprintf("%s matches %#q", f.name, f.pattern.text)
		if f.pattern.re == nil {
			name = f.name + asRecorded
		}
		switch {
		case !collected:
			add(name, false, "no such file was collected")
		case f.pattern.re != nil:
			add(name, f.pattern.re.Match(content), "nothing in it does")
		default:
			add(name, bytes.Equal(t.recorded[f.name], content) || t.earlyHas(f.name), "its content differs")
			t.acceptLast(checks)
		}
	}
	return checks
}

// acceptLast lets an update accept the latest check. Use it only for a check that compares
// with the recording, not with an expectation that the user wrote.
func (t *attempt) acceptLast(checks []trace.Check) {
	if last := &checks[len(checks)-1]; t.accept && last.Verdict == trace.Differs {
		last.Verdict = trace.Updated
	}
}
