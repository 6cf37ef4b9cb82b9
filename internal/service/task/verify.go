package task

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const maxExport = 1 << 30 // of a replay's run, and of its application

// verify runs the setup, the checks and the replays on exactly one commit's
// tree, in a sandbox that the workload has never been in.
func (j *Job) verify(ctx context.Context, r *Result, commit string) error {
	if len(j.Settings.Checks)+len(j.Settings.Replays) == 0 {
		return nil
	}
	var replays []func() error
	err := j.inSandbox(ctx, plain, commit, agentbox.Fix, func(runner *agentbox.Runner, _ *workload.Bundle) error {
		for _, script := range j.Settings.Setup {
			if err := j.check(ctx, runner, r, "setup", script); err != nil || r.failures() > 0 {
				return err
			}
		}
		for _, script := range j.Settings.Checks {
			if err := j.check(ctx, runner, r, "check", script); err != nil {
				return err
			}
		}
		for _, entry := range j.Settings.Replays {
			paths := append(strings.Fields(entry), "")
			test, err := j.stage(ctx, runner, paths[0], paths[1])
			replays = append(replays, func() error { return play(ctx, r, entry, test, err) })
		}
		return nil
	})
	// Each takes a lease of its own, which must not wait for the one above.
	for i := 0; err == nil && i < len(replays); i++ {
		err = replays[i]()
	}
	return err
}

func (j *Job) check(ctx context.Context, runner *agentbox.Runner, r *Result, kind, script string) error {
	j.Host.Notify(kind + ": " + fault.Printable(script))
	command := agentbox.Command{Args: []string{"sh", "-c", `exec bash -eo pipefail -c "$0" 2>&1`, script}}
	if !slices.Contains(j.envNames(), "CI") {
		command.Env = []string{"CI=true"}
	}
	ran, err := runner.Run(ctx, command)
	if err == nil {
		r.Checks = append(r.Checks, Check{kind, script, ran.Err() == nil, ran.ExitCode, string(ran.Stdout), ran.Duration})
	}
	return err
}

// stage copies a run and the application, as the setup built it, out of the sandbox.
func (j *Job) stage(ctx context.Context, runner *agentbox.Runner, runDir, application string) (*replay.Replay, error) {
	dir, err := j.export(ctx, runner, runDir)
	if err != nil {
		return nil, err
	}
	run, err := trace.Open(dir)
	if err != nil {
		return nil, err
	}
	request := agentbox.Request{Limits: j.Request.Limits.Or(j.ReplayLimits), Duration: j.Request.Duration, Wait: true}
	o := replay.Options{Sandbox: session.Sandbox{Pool: j.Pool, Env: j.Env, Request: request}}
	recorded := run.Application
	if run.Kept {
		recorded = path.Join(runDir, recorded)
	}
	if o.Path, err = j.export(ctx, runner, cmp.Or(application, recorded)); err != nil {
		return nil, fmt.Errorf("take the application, which may be named after the run: %w", err)
	}
	if o.Settings, err = replay.LoadSettings(run); err != nil {
		return nil, err
	}
	return replay.New(run, o)
}

// export copies a file or a folder to the host, and returns its place. It
// refuses links, which the host would follow to its own files.
func (j *Job) export(ctx context.Context, runner *agentbox.Runner, name string) (string, error) {
	info, err := runner.Stat(ctx, name)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(j.Clone.Dir, "replay")
	if err != nil {
		return "", err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	packed, w := io.Pipe()
	defer packed.Close()
	go func() { w.CloseWithError(runner.Pack(ctx, name, capture.AtMost(w, maxExport))) }()
	if err := archive.Unpack(root, packed); err != nil {
		return "", err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return "", err
	}
	err = fs.WalkDir(root.FS(), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !entry.Type().IsRegular() {
			err = fmt.Errorf("%s holds the link %s; a replay takes only files and folders", name, file)
		}
		return err
	})
	if !info.Mode.IsDir() {
		dir = filepath.Join(dir, path.Base(path.Clean("/"+name)))
	}
	return dir, err
}

// play adds a replay's outcome to r. One that could not be staged has failed.
func play(ctx context.Context, r *Result, name string, test *replay.Replay, unstaged error) error {
	if unstaged != nil {
		r.Replays = append(r.Replays, Replay{Run: name, Differences: []string{unstaged.Error()}})
		return context.Cause(ctx)
	}
	report, err := test.Run(ctx)
	if err != nil {
		return fmt.Errorf("replay %s: %w", name, err)
	}
	outcome := Replay{Run: name, Passed: report.Passed}
	if !report.Passed {
		outcome.Differences = append([]string{report.Failure()}, report.Drift...)
	}
	r.Replays = append(r.Replays, outcome)
	return nil
}
