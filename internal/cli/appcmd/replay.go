package appcmd

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
)

type replayer struct {
	con                *console.Console
	common             replayFlags
	settings           settingFlags
	calibrations       int
	update, save, json bool
	junit, out         string
}

func replayCommand(con *console.Console) *cobra.Command {
	r := replayer{con: con}
	cmd := &cobra.Command{
		Use:   "replay RUN [PATH]",
		Short: "Run a run again as a test, without its agent",
		Long: `Perform a run's actions in a fresh sandbox, against the recorded application or
a new build at PATH, and compare each screen with the recorded one. The exit
status is 1 if one differs. Step 0 is the screen that the application starts with.

` + aboutRun,
		Example: `  agentbox replay latest
  agentbox replay tests/login ./build/game --junit report.xml
  agentbox replay tests/login --mask 500,0,140,30 --expect-log '^saved' --save
  agentbox replay tests/login --update`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.run(cmd.Context(), args[0], append(args, "")[1])
		},
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.IntVar(&r.calibrations, "calibrate", 0, "first replay `N` times to find what varies by itself, and store that beside the run")
	set.Lookup("calibrate").NoOptDefVal = strconv.Itoa(replay.DefaultCalibrations)
	set.BoolVar(&r.update, "update", false, "accept what differs as the new expectation, unless the application crashes")
	r.settings.add(set)
	set.BoolVar(&r.save, "save", false, "store these settings in the run's "+replay.SettingsFile+", for later replays")
	set.StringVar(&r.junit, "junit", "", "write the result to `FILE` as JUnit XML")
	set.StringVar(&r.out, "out", "", "put the replay's images and logs under `DIR` (default: replays in the run's folder)")
	set.BoolVar(&r.json, "json", false, "print the report as JSON")
	set.StringArrayVar(&r.common.kits.Kits, "kit", nil, "use the mixin `KIT`; those named take the place of all the recorded ones")
	r.common.add(set)
	return cmd
}

func (r *replayer) run(ctx context.Context, ref, path string) (err error) {
	run, err := trace.Find(trace.Root, ref)
	if err != nil {
		return err
	}
	o, err := r.options(run, path)
	if err != nil {
		return err
	}
	test, release, err := r.common.open(ctx, r.con, run, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()
	if r.save {
		if err := o.Settings.Save(run); err != nil {
			return err
		}
	}

	report, err := r.play(ctx, test)
	if err != nil {
		return err
	}
	if r.json {
		err = r.con.JSON(report)
	} else {
		err = printReport(r.con.Out, report, test.Advice(report, ref))
	}
	if err != nil {
		return err
	}
	if err := r.writeJUnit(filepath.Base(run.Dir), report); err != nil {
		return err
	}
	if !report.Passed {
		return fault.Exit(fault.StatusNo, nil)
	}
	return nil
}

// options returns the replay's options, without the sandbox.
func (r *replayer) options(run *trace.Trace, path string) (_ replay.Options, err error) {
	o := replay.Options{Path: path, Root: r.out, Remember: r.calibrations != 0}
	if o.Settings, err = replay.LoadSettings(run); err != nil {
		return o, err
	}
	r.settings.apply(&o.Settings)
	if !r.json {
		o.OnFrame = func(f trace.Frame) { printFrame(r.con.Out, f) }
	}
	return o, nil
}

func (r *replayer) play(ctx context.Context, test *replay.Replay) (*trace.Report, error) {
	test.OnNotice = r.con.Notify
	test.OnCalibrate = func(done, total int) {
		step := fmt.Sprintf("Calibrating with %d replays", total)
		r.con.Progress(agentbox.Progress{Step: step, Done: int64(done), Total: int64(total), Finished: done == total})
	}
	if r.update {
		return test.Update(ctx, r.calibrations)
	}
	if r.calibrations != 0 {
		// Leave a crash to the replay, which reports its step and its images.
		if err := test.Calibrate(ctx, r.calibrations); replay.Crash(err) {
			r.con.Warn(fmt.Errorf("not calibrated: %w", err))
			report, err := test.Run(ctx)
			if err == nil && report.Passed {
				err = fault.Exit(fault.StatusNo, errors.New("the application crashes in some replays"))
			}
			return report, err
		} else if err != nil {
			return nil, err
		}
	}
	return test.Run(ctx)
}

func (r *replayer) writeJUnit(name string, report *trace.Report) error {
	if r.junit == "" {
		return nil
	}
	xml, err := replay.JUnit(replay.JUnitRun{Name: name, Report: report})
	if err != nil {
		return err
	}
	return writeResult(r.junit, xml)
}
