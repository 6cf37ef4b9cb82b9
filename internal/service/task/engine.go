package task

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

const maxFiles = 1000 // that an agent is told of

// A Job is one attempt at a task.
type Job struct {
	Clone *Clone
	// Settings hold the mode in force, and are within the operator's cap.
	Settings Settings
	Input    forge.ReviewInput
	// Protect names more files and folders that only a person may change.
	Protect []string

	// Request has the limits, the secrets and the length of each lease.
	Request agentbox.Request
	Env     []string
	// ReplayLimits are those of a replay's sandbox, where Request has none.
	ReplayLimits agentbox.Limits
	// Pool builds images and runs replays. Start, if set, boots the other sandboxes
	// in its place, and must pass each plan's request through adjust.
	Pool  *agentbox.Pool
	Start func(ctx context.Context, plan *sandbox.Plan, adjust func(*agentbox.Request)) (*agentbox.Lease, error)
	Host  workload.Host
	// Kits has the consent and the args for the settings' kits.
	Kits workload.Choice
	// Join, if set, adds to the kits of one lease, and returns what undoes that.
	Join func(context.Context, *workload.Choice) (leave func(), err error)
}

// Run does the job. An error that counts as bad input would recur; any other
// says nothing about the commit, and another attempt may succeed.
func (j *Job) Run(ctx context.Context) (*Result, error) {
	r := &Result{Mode: Lower(j.Settings.Mode, agentbox.Autonomous)}
	commit := j.Clone.Head
	if j.Settings.Workload != "" {
		patch, err := j.work(ctx, r)
		if err != nil || r.State == Failed {
			return r, err
		}
		if len(patch) > 0 {
			if commit, err = j.commitPatch(ctx, r, patch); err != nil {
				return r, err
			}
		}
	}
	if err := j.verify(ctx, r, commit); err != nil {
		return r, err
	}
	j.judge(r)
	if r.State == Completed && r.Mode.Writes() && len(r.ChangedFiles) > 0 {
		r.Commit = commit
	}
	return r, nil
}

// commitPatch makes a commit of the workload's patch, and describes it.
func (j *Job) commitPatch(ctx context.Context, r *Result, patch []byte) (commit string, err error) {
	if commit, err = j.Clone.commit(ctx, patch); err != nil {
		return "", err
	}
	if r.ChangedFiles, err = j.Clone.files(ctx, j.Clone.Head+".."+commit); err != nil {
		return "", err
	}
	more := slices.Clone(j.Protect)
	for _, entry := range j.Settings.Replays {
		more = append(more, strings.Fields(entry)[0]) // or the workload could change what a replay expects
	}
	for _, file := range r.ChangedFiles {
		if protected(file, more) {
			r.Protected = append(r.Protected, file)
		}
	}
	r.Patch, err = j.Clone.git(ctx, nil, 2*maxPatch, "diff-tree", "--patch", "--binary", j.Clone.Head, commit)
	if !utf8.ValidString(r.Patch) {
		r.RawPatch = []byte(r.Patch)
	}
	return commit, err
}

func (j *Job) judge(r *Result) {
	checks, changed := len(j.Settings.Checks)+len(j.Settings.Replays), plural.Count(len(r.ChangedFiles), "file")
	switch failures := r.failures(); {
	case failures > 0 && len(r.Checks) > 0 && r.Checks[len(r.Checks)-1].Kind == "setup" && !r.Checks[len(r.Checks)-1].Passed:
		r.State, r.Summary = Failed, "The setup failed."
	case failures > 0:
		r.State, r.Summary = Failed, fmt.Sprintf("%d of %s failed.", failures, plural.Count(checks, "check"))
	case len(r.Protected) > 0:
		r.State, r.Summary = NeedsHuman, "The patch changes CI or policy files, which is for a person to do."
	case checks == 0 && len(r.ChangedFiles) > 0:
		r.State, r.Summary = NeedsHuman, "The patch changes "+changed+", and there is no check to judge it by."
	case checks == 0 && j.Settings.Workload == "":
		r.State, r.Summary = NeedsHuman, "There is nothing to run: the base commit's "+SettingsFile+" names no check."
	case checks == 0:
		r.State, r.Summary = Completed, "The workload ran. There are no checks."
	case len(r.ChangedFiles) > 0:
		r.State, r.Summary = Completed, plural.Count(checks, "check")+" passed with a patch to "+changed+"."
	default:
		r.State, r.Summary = Completed, plural.Count(checks, "check")+" passed."
	}
}
