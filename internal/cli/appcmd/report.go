package appcmd

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/plural"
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
	for _, c := range report.Checks[1:] { // the first is whether the replay could have failed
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
		b.WriteString(whereToLook(report))
	case report.Updated():
		fmt.Fprintf(&b, "updated: %s accepted, %d unchanged\n", plural.Count(verdicts[trace.Updated], "screen"), verdicts[trace.Same])
	default:
		fmt.Fprintf(&b, "passed: %s as recorded\n", plural.Count(verdicts[trace.Same], "screen"))
	}
	if hint != "" {
		fmt.Fprintf(&b, "hint: %s\n", hint)
	}
	_, err := io.WriteString(w, fault.Printable(b.String()))
	return err
}

// whereToLook names the images and logs of a replay that failed.
func whereToLook(report *trace.Report) string {
	f := report.FirstFailure()
	if f == nil || f.Diff == "" {
		return fmt.Sprintf("  logs and files are in %s\n", report.Dir)
	}
	return fmt.Sprintf("  expected    %s\n  actual      %s\n  difference  %s\n",
		filepath.Join(report.Dir, f.Expected), filepath.Join(report.Dir, f.Actual), filepath.Join(report.Dir, f.Diff))
}

// writeResult writes a file that the user asked for, and the folders above it.
func writeResult(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return fault.Input(err)
	}
	return fault.Input(os.WriteFile(name, content, 0o666))
}
