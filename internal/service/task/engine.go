package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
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
	// Pool builds images and runs replays. Acquire, if set, takes the other leases.
	Pool    *agentbox.Pool
	Acquire func(context.Context, agentbox.Request) (*agentbox.Lease, error)
	Host    workload.Host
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
			if commit, err = j.adopt(ctx, r, patch); err != nil {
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

// adopt makes a commit of the workload's patch, and describes it.
func (j *Job) adopt(ctx context.Context, r *Result, patch []byte) (commit string, err error) {
	if commit, err = j.Clone.commit(ctx, patch); err != nil {
		return "", err
	}
	if r.ChangedFiles, err = j.Clone.files(ctx, j.Clone.Head+".."+commit); err != nil {
		return "", err
	}
	more := slices.Clone(j.Protect)
	for _, entry := range j.Settings.Replays {
		more = append(more, strings.Fields(entry)[0]) // or the expectation could be bent to fit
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

// within calls use with a new sandbox of a workload at a commit. The bundle is
// nil if the stock image will do.
func (j *Job) within(ctx context.Context, name, commit string, mode agentbox.Mode, use func(*agentbox.Runner, *workload.Bundle) error) (err error) {
	spec := sandbox.Spec{Request: j.Request, Kits: j.Kits, Env: j.Env}
	request, choice := &spec.Request, &spec.Kits
	request.Repository, request.Commit, request.Mode, request.Wait = j.Clone.gitDir(), commit, mode, true
	request.Dir = cmp.Or(request.Dir, agentbox.DefaultDir)
	request.Network.Allow = slices.Concat(request.Network.Allow, j.Settings.Allow)
	request.Limits = request.Limits.Or(agentbox.Limits{Output: maxOutput})
	if choice.Kits = slices.Concat(choice.Kits, j.Settings.Kits); name != plain {
		choice.Workload = name
	}
	if j.Join != nil {
		leave, err := j.Join(ctx, choice)
		if err != nil {
			return err
		}
		defer leave()
	}
	plan, err := sandbox.Prepare(ctx, j.Host, j.Pool, spec)
	if err != nil {
		return err
	}
	defer plan.Close()
	acquire := j.Acquire
	if acquire == nil {
		acquire = j.Pool.Acquire
	}
	lease, err := plan.Start(ctx, acquire)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && errors.Is(lease.Err(), agentbox.ErrExpired) {
			err = fault.Inputf("the task ran out of time: %w", lease.Err())
		}
		err = errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
	}()
	return use(lease.Runner(), lease.Kits)
}
