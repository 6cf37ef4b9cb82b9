package replay

import (
	"fmt"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// Advice says what to do about a report that failed, or returns "". name is what
// the user calls the run.
func (r *Replay) Advice(report *trace.Report, name string) string {
	command := func(flag string) string {
		if r.Path != "" {
			return fmt.Sprintf("`agentbox replay %s %s %s`", name, r.Path, flag)
		}
		return fmt.Sprintf("`agentbox replay %s %s`", name, flag)
	}
	f, self := report.FirstFailure(), report.Checks[0]
	switch {
	case slices.Contains([]string{noInput, exitedFirst, noEffect}, self.Reason):
		return fmt.Sprintf("see what the run did with `agentbox view %s`; a test needs an input that changes the screen or a collected file", name)
	case f == nil && self.Verdict == trace.Blind, f != nil && f.Verdict == trace.Blind:
		return "a regression could pass unseen: mask or tolerate less, or leave the step out with --steps"
	case f == nil && slices.ContainsFunc(report.Checks, isChangedFile):
		return "if the change is intended, accept it with " + command("--update") + "; --ignore-files leaves a file out"
	case f == nil || f.Verdict != trace.Differs:
		return ""
	case !r.run.Conditions.Virtual() && !r.Calibrated() && len(report.Drift) == 0:
		return "the build is the recorded one; if something on its screen varies by itself, find it with " + command("--calibrate")
	}
	return "if the change is intended, accept it with " + command("--update")
}
