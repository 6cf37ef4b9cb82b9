package appcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
)

type keeper struct {
	con    *console.Console
	common replayFlags
	json   bool
}

func keepCommand(con *console.Console) *cobra.Command {
	k := keeper{con: con}
	cmd := &cobra.Command{
		Use:   "keep RUN DIR",
		Short: "Copy a run to a folder that can be committed and replayed as a test",
		Long: `Copy a run, which is private and ignored by git, to a new folder that can be
committed and replayed from any checkout. The copy is replayed first, and is not
kept if it fails or could not fail. Give the run's -e, network flags and secret
kit args again.

` + aboutRun,
		Example: "  agentbox runs keep latest tests/login\n  agentbox runs keep latest tests/login -e PASSWORD",
		Args:    cobra.ExactArgs(2),
		RunE:    func(cmd *cobra.Command, args []string) error { return k.run(cmd.Context(), args[0], args[1]) },
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&k.json, "json", false, "print the copy as inspect does, in JSON")
	k.common.add(cmd.Flags())
	return cmd
}

func (k *keeper) run(ctx context.Context, ref, dir string) error {
	run, err := trace.Find(trace.Root, ref)
	if err != nil {
		return err
	}
	kept, err := run.Keep(dir, func(draft *trace.Trace) error { return k.check(ctx, run, draft, ref) })
	if err != nil {
		return err
	}
	k.con.Notify("It passes, and can fail. Look through its screenshots and logs before you commit it.")
	if k.json {
		return k.con.JSON(kept)
	}
	_, err = fmt.Fprintln(k.con.Out, fault.Printable(kept.Dir))
	return err
}

// check replays the draft. The replay's images and logs go to the original run.
func (k *keeper) check(ctx context.Context, run, draft *trace.Trace, ref string) (err error) {
	o := replay.Options{Remember: true}
	if o.Settings, err = replay.LoadSettings(run); err != nil {
		return err
	}
	if o.Root, err = run.Subdir(trace.ReplaysDir); err != nil {
		return err
	}
	test, release, err := k.common.open(ctx, k.con, draft, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()

	done := k.con.Busy("Replaying the run")
	report, err := test.Run(ctx)
	done()
	if err != nil || report.Passed {
		return err
	}
	err = fault.Exit(fault.StatusNo, fmt.Errorf("run %s is not kept, since its replay fails: %s\n%s", run.ID, report.Failure(), strings.TrimRight(whereToLook(report), "\n")))
	if advice := test.Advice(report, ref); advice != "" {
		err = fault.Hint(err, advice)
	}
	return err
}
