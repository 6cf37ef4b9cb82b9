package appcmd

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
)

func inspectCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "inspect RUN",
		Short:   "Show a run and its steps",
		Long:    "Show a run and its steps.\n\n" + aboutRun,
		Example: "  agentbox inspect latest\n  agentbox inspect tests/login --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			run, err := trace.Find(trace.Root, args[0])
			if err != nil {
				return err
			}
			if asJSON {
				return con.JSON(run)
			}
			if err := con.Table(summaryRows(run)); err != nil {
				return err
			}
			if run.Message != "" {
				fmt.Fprintf(con.Out, "\n%s\n", fault.Printable(run.Message))
			}
			if len(run.Steps) == 0 {
				return nil
			}
			for _, notice := range run.Notices {
				fmt.Fprintf(con.Out, "note: %s\n", fault.Printable(notice))
			}
			rows := [][]string{nil, {"STEP", "AT", "BY", "ACTION", "RESULT", "MESSAGE"}}
			for _, step := range run.Steps {
				at := step.StartedAt.Sub(run.StartedAt)
				if run.Conditions.Virtual() {
					at = max(step.Instant, step.Observation.Instant).Duration()
				}
				rows = append(rows, []string{
					strconv.Itoa(step.Number), fmt.Sprintf("%.1fs", at.Seconds()), string(step.Actor),
					actionText(step), step.Last().Screenshot, shorten(remark(step), 100),
				})
			}
			return con.Table(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func describeTime(c trace.Conditions) string {
	switch {
	case c.Virtual():
		return fmt.Sprintf("virtual, from %s with seed %d", c.Date.Format(time.RFC3339), c.Seed)
	case c.Reason != "":
		return "real, because " + c.Reason
	}
	return "real"
}

func summaryRows(run *trace.Trace) (rows [][]string) {
	add := func(name, value string) {
		if value != "" {
			rows = append(rows, []string{name, value})
		}
	}
	add("Run", run.ID)
	add("Status", string(run.Status))
	add("Task", run.Task)
	add("Application", run.Application)
	add("Agent", run.Agent)
	add("Model", run.Model)
	add("Started", run.StartedAt.Local().Format(time.DateTime))
	if !run.FinishedAt.IsZero() {
		add("Took", run.FinishedAt.Sub(run.StartedAt).Round(10*time.Millisecond).String())
	}
	add("Time", describeTime(run.Conditions))
	add("Debian", run.Conditions.Release)
	if u := run.Usage; u != (trace.Usage{}) {
		add("Tokens", fmt.Sprintf("%d in (%d cached), %d out", u.InputTokens, u.CachedTokens, u.OutputTokens))
	}
	if run.ExitCode != nil {
		add("Exit status", strconv.Itoa(*run.ExitCode))
	}
	add("Variables", strings.Join(run.Env, ", "))
	var kits []string
	for _, k := range run.Kits {
		kits = append(kits, cmp.Or(k.Path, k.Ref))
	}
	add("Kits", strings.Join(kits, ", "))
	add("Collected", shorten(strings.Join(run.Files, ", "), 200))
	add("Folder", run.Dir)
	return rows
}

func actionText(step trace.Step) string {
	if step.Action == nil {
		return "-"
	}
	return step.Action.String()
}

// remark returns a step's error or message. That of a done action is left
// out, since it is shown as the run's message.
func remark(step trace.Step) string {
	if step.Performed() && step.Action.Type == action.Done {
		return ""
	}
	return cmp.Or(step.Error, step.Message)
}

func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
