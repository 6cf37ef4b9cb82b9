package taskcmd

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/task"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

type runner struct {
	con                               *console.Console
	common                            options.Flags
	kits                              workload.Choice
	head, base, mode, workload, patch string
	feedback                          []string
	json                              bool
}

func runCommand(con *console.Console) *cobra.Command {
	r := runner{con: con}
	cmd := &cobra.Command{
		Use:   "run [DIR]",
		Short: "Run a repository's workload and checks on a commit, without a server",
		Long: `Run the workload of ` + task.SettingsFile + ` on a commit, then the setup, checks and
replays on the resulting tree, in a fresh sandbox. Only what is committed counts,
and the repository is never changed. The exit status is 1 unless the task completes.`,
		Example: `  agentbox task run
  agentbox task run --base main --mode fix --feedback "Add is off by one" --patch fix.patch`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), append(args, ".")[0]) },
	}
	set := cmd.Flags()
	set.SortFlags = false
	set.StringVar(&r.head, "commit", "HEAD", "work on `REVISION`")
	set.StringVar(&r.base, "base", "", "read "+task.SettingsFile+" from `REVISION`, and compare with it (default: the commit)")
	set.StringVar(&r.mode, "mode", "", "use `MODE` in the place of the file's: observe, suggest, fix or autonomous")
	set.StringVar(&r.workload, "workload", "", "use a built-in agent or a shell `COMMAND` in the place of the file's")
	set.StringArrayVar(&r.feedback, "feedback", nil, "give the workload `TEXT` as a reviewer's comment")
	set.StringVar(&r.patch, "patch", "", "write the patch, if there is one, to `FILE`")
	set.BoolVar(&r.json, "json", false, "print the result as JSON")
	options.AddKitFlags(set, &r.kits)
	r.common.Add(set)
	return cmd
}

func (r *runner) run(ctx context.Context, dir string) (err error) {
	job, err := r.job(dir)
	if err != nil {
		return err
	}
	if job.Pool, err = options.Pool(ctx, r.con, r.common.Provider); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, job.Pool.Close()) }()
	if job.Clone.Dir, err = os.MkdirTemp("", "agentbox-task"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, removeall.Tree(job.Clone.Dir)) }()
	if err := r.load(ctx, job, dir); err != nil {
		return err
	}
	done := r.con.Busy("Running the task")
	result, err := job.Run(ctx)
	if done(); err != nil {
		return err
	}
	result.Commit = "" // it is deleted with the clone
	if r.json {
		err = r.con.JSON(result)
	} else {
		err = printResult(r.con, "", result)
	}
	if r.patch != "" && result.Patch != "" {
		// The patch is the workload's only copy, so it is written even if the result could not be shown.
		if failed := os.WriteFile(r.patch, []byte(result.Patch), 0o666); failed != nil {
			return fault.Input(failed)
		}
	}
	if err == nil && result.State != task.Completed {
		return fault.Exit(fault.StatusNo, nil)
	}
	return err
}

// job checks the flags, and starts nothing.
func (r *runner) job(dir string) (*task.Job, error) {
	if err := task.CheckMode(agentbox.Mode(r.mode)); err != nil {
		return nil, err
	}
	spec, err := r.common.Spec()
	if err != nil {
		return nil, err
	}
	found, err := gitrepo.Find(dir)
	if err != nil {
		return nil, err
	}
	dirs, err := home.Find()
	if err != nil {
		return nil, err
	}
	kits, _, err := r.kits.ReadArgs(r.con.Notify) // once, since a task has two sandboxes and a file may be a pipe
	if err != nil {
		return nil, err
	}
	job := &task.Job{
		Clone: &task.Clone{}, Request: spec.Request, Env: spec.Env, Kits: kits,
		Host:  workload.Host{Dirs: dirs, Progress: r.con.Progress, Notify: r.con.Notify},
		Input: forge.ReviewInput{Repository: filepath.Base(cmp.Or(found.Top, found.Common)), Trigger: forge.Proactive},
	}
	if r.con.Interactive() {
		job.Host.Confirm = r.con.Confirm
	}
	for i, text := range r.feedback {
		job.Input.Trigger = forge.Feedback
		job.Input.Items = append(job.Input.Items, forge.FeedbackItem{ID: strconv.Itoa(i + 1), Kind: forge.Manual, Body: text, Author: os.Getenv("USER")})
	}
	return job, nil
}

// load fills the clone and reads the settings.
func (r *runner) load(ctx context.Context, job *task.Job, dir string) (err error) {
	defer r.con.Busy("Reading the repository")()
	clone, s := job.Clone, &job.Settings
	if clone.Head, err = clone.Import(ctx, job.Pool, dir, r.head); err != nil {
		return err
	}
	if clone.Base = clone.Head; r.base != "" {
		if clone.Base, err = clone.Import(ctx, job.Pool, dir, r.base); err != nil {
			return err
		}
	}
	if *s, err = clone.Settings(ctx); err != nil {
		return err
	}
	s.Mode, s.Workload = cmp.Or(agentbox.Mode(r.mode), s.Mode), cmp.Or(r.workload, s.Workload)
	if s.Workload == "" && len(s.Checks)+len(s.Replays) == 0 {
		return fault.Hint(fault.Inputf("there is nothing to run: the commit %.8s has no %s with a workload, checks or replays", clone.Base, task.SettingsFile),
			"commit one that has a line such as: checks: [make test]")
	}
	// The file's rules reach a private address only where the user's own do.
	job.Request.Network.Ceiling = append([]string{"**"}, job.Request.Network.Allow...)
	return nil
}
