package runcmd

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/replay"
	"github.com/agentbox/agentbox/internal/trace"
)

func printFrame(w io.Writer, f trace.Frame) {
	note := fmt.Sprintf("%5.1f%% masked", 100*f.Masked)
	switch {
	case f.Reason == trace.NotReached:
		return
	case f.Verdict == trace.Skipped:
		note = f.Reason
	case f.Masked > 0 && f.Masked < 0.001:
		note = " <0.1% masked"
	}
	fmt.Fprintf(w, "%4d  %-8s %-36s %s\n", f.Step, f.Verdict, fault.Printable(shorten(f.Name, 36)), note)
}

// printReport prints what follows the frames.
func printReport(w io.Writer, report *trace.Report, hint string) error {
	var b strings.Builder
	for _, c := range report.Checks[1:] { // the first is the replay's check of itself
		if fmt.Fprintf(&b, "      %-8s %s", c.Verdict, c.Name); c.Verdict == trace.Skipped {
			fmt.Fprintf(&b, " (%s)", c.Reason)
		}
		b.WriteString("\n")
	}
	b.WriteString("\n")
	for _, line := range report.Drift {
		fmt.Fprintf(&b, "drift: %s\n", line)
	}
	verdicts := map[trace.Verdict]int{}
	for _, f := range report.Frames {
		verdicts[f.Verdict]++
	}
	switch {
	case !report.Passed:
		fmt.Fprintf(&b, "failed: %s\n", report.Failure())
	case verdicts[trace.Updated] > 0:
		fmt.Fprintf(&b, "updated: %s accepted, %d unchanged\n", count(verdicts[trace.Updated], "screen"), verdicts[trace.Same])
	default:
		fmt.Fprintf(&b, "passed: %s as recorded\n", count(verdicts[trace.Same], "screen"))
	}
	if f := report.FirstFailure(); f != nil && f.Diff != "" {
		fmt.Fprintf(&b, "  expected    %s\n  actual      %s\n  difference  %s\n",
			filepath.Join(report.Dir, f.Expected), filepath.Join(report.Dir, f.Actual), filepath.Join(report.Dir, f.Diff))
	} else if !report.Passed {
		fmt.Fprintf(&b, "  logs and files are in %s\n", report.Dir)
	}
	if hint != "" {
		fmt.Fprintf(&b, "hint: %s\n", hint)
	}
	_, err := io.WriteString(w, fault.Printable(b.String()))
	return err
}

// advice says what to do about a report that failed.
func advice(report *trace.Report, calibrated bool) string {
	f := report.FirstFailure()
	switch {
	case replay.InputsProveNothing(report):
		return "look at the run with `agentbox view`, and record one whose input changes the screen, a collected file or a log that is expected"
	case f == nil && report.Checks[0].Verdict == trace.Blind, f != nil && f.Verdict == trace.Blind:
		return "a regression could pass unseen: mask or tolerate less, or leave the step out with --steps"
	case f == nil || f.Verdict != trace.Differs:
		return ""
	case !calibrated && len(report.Drift) == 0:
		return "the build is the recorded one; if something on its screen varies by itself, find it with --calibrate"
	}
	return "if the change is intended, accept it with --update"
}
