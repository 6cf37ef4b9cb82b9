package appcmd

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/cli/console"
)

const aboutRun = "RUN is an id, a unique prefix of one, `latest`, or a run's folder."

func runsCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "runs",
		Short:   "List the runs made in this folder, newest first",
		Example: "  agentbox runs\n  agentbox runs keep latest tests/login",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			runs, err := trace.List(trace.Root)
			if err != nil {
				con.Warn(err) // one damaged run must not hide the rest
			}
			if asJSON {
				return con.JSON(runs)
			}
			if len(runs) == 0 {
				con.Notify("There are no runs in this folder. Make one with `agentbox run PATH --task TEXT`.")
				return nil
			}
			rows := [][]string{{"ID", "STATUS", "STEPS", "STARTED", "AGENT", "APPLICATION", "TASK"}}
			for _, run := range runs {
				rows = append(rows, []string{
					run.ID, string(run.Status), strconv.Itoa(run.StepCount), run.StartedAt.Local().Format(time.DateTime),
					run.Agent, run.Application, shorten(run.Task, 50),
				})
			}
			return con.Table(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(keepCommand(con))
	return cmd
}
