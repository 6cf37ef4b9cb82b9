package queue

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/task"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

const maxFeedback = 200 // the newest items reach the agent

// attempt fetches a task's commit, runs the job, and pushes what that permits.
func (q *queue) attempt(ctx context.Context, t *Task) (*task.Result, error) {
	f, repository := q.forges[t.Forge], q.repository(t.Forge, t.Repository)
	if f == nil || repository == nil {
		return nil, fault.Inputf("the repository is no longer in the server's config")
	}
	pull, err := f.PullRequest(ctx, t.PullRequest)
	if err != nil {
		return nil, err
	}
	remote, err := f.Remote(ctx, pull)
	if err != nil {
		return nil, err
	}
	clone := &task.Clone{Dir: filepath.Join(q.folder(q.me), newID())}
	if err := os.MkdirAll(clone.Dir, 0o700); err != nil {
		return nil, err
	}
	defer func() { _ = removeall.Tree(clone.Dir) }() // what is left is deleted with the replica's folder
	if err := clone.Fetch(ctx, remote, pull); err != nil {
		return nil, err
	}
	switch earlier := t.Result; {
	case earlier != nil && earlier.Commit != "" && clone.Contains(ctx, earlier.Commit):
		return pushed(earlier), nil // by an attempt that died before it could record that
	case !pull.Open || pull.HeadSHA != t.PullRequest.HeadSHA:
		return &task.Result{State: task.Superseded, Summary: supersededSummary}, nil
	case t.Attempts > q.bounds.Attempts:
		return nil, fmt.Errorf("the server stopped during each of %d attempts", q.bounds.Attempts)
	}
	if err := q.setStatus(ctx, f, t.PullRequest, forge.Pending, "The task is running."); err != nil {
		return nil, err
	}
	job, err := q.job(ctx, t, repository, pull, clone)
	if err != nil {
		return nil, err
	}
	result, err := job.Run(ctx)
	if err != nil || result.Commit == "" {
		return result, err
	}
	return result, q.push(ctx, t, clone, result)
}

// push records the commit first, so that a later attempt can look for it on the branch.
func (q *queue) push(ctx context.Context, t *Task, clone *task.Clone, result *task.Result) error {
	f := q.forges[t.Forge]
	pull, err := f.PullRequest(ctx, t.PullRequest)
	if err != nil {
		return err
	}
	if !pull.Open || pull.HeadSHA != clone.Head {
		result.State, result.Summary, result.Commit = task.Superseded, supersededSummary, ""
		return nil
	}
	remote, err := f.Remote(ctx, pull) // the first one's credential may have expired
	if err != nil {
		return err
	}
	if err := q.save(ctx, t, task.Running, result); err != nil {
		return err
	}
	if err := q.server.Replica.Fence(ctx); err != nil {
		return err
	}
	if err := clone.Push(ctx, remote, result.Commit, pull.HeadBranch); err != nil {
		return err
	}
	pushed(result)
	return nil
}

func pushed(r *task.Result) *task.Result {
	r.Pushed, r.Summary = true, "A fix was pushed. "+r.Summary
	return r
}

// job decides how far this task is trusted.
func (q *queue) job(ctx context.Context, t *Task, repository *Repository, pull forge.PullRequest, clone *task.Clone) (*task.Job, error) {
	settings, err := clone.Settings(ctx)
	if err == nil {
		err = repository.Apply(&settings)
	}
	if err != nil {
		return nil, err
	}
	pool, err := q.server.Pool("")
	if err != nil {
		return nil, err
	}
	pull.BaseSHA = clone.Base
	job := &task.Job{
		Clone: clone, Protect: repository.Protect, Pool: pool, ReplayLimits: q.server.Limits(),
		Request: agentbox.Request{Task: "task " + t.ID, Duration: q.bounds.Timeout, Network: agentbox.Network{Ceiling: repository.Allow}},
		Kits:    workload.Choice{Yes: true}, // the operator has listed them
		Host:    workload.Host{Dirs: q.server.Dirs, Notify: func(text string) { q.server.Log.Debug(text, "task", t.ID) }},
		Start: func(ctx context.Context, plan *sandbox.Plan, adjust func(*agentbox.Request)) (*agentbox.Lease, error) {
			lease, err := q.server.Start(ctx, plan, server.Terms{
				Token: server.Own(), Metadata: map[string]string{"task": t.ID},
				Adjust: func(request *agentbox.Request) error { adjust(request); return nil },
			})
			if err != nil {
				return nil, err
			}
			return lease.Lease, nil
		},
	}
	if settings.Workload != "" {
		if job.Input, err = reviewInput(ctx, q.forges[t.Forge], t, pull, settings.Mode.Writes()); err != nil {
			return nil, err
		}
	}
	if pull.Fork || settings.Mode == agentbox.Fix && !t.Fix {
		settings.Mode = task.Lower(settings.Mode, agentbox.Suggest)
	}
	if pull.Fork && settings.HasAgent() {
		settings.Workload = "" // without secrets, the agent could not reach its model
	}
	if !pull.Fork {
		job.Request.Network.Secrets = repository.Secrets
		if q.Mesh != nil {
			job.Join, job.Request.Network.Hosts = q.join, q.Mesh.hosts()
		}
	}
	job.Settings = settings
	return job, nil
}

// reviewInput gathers what the agent is told, perhaps only from people with write access.
func reviewInput(ctx context.Context, f forge.Forge, t *Task, pull forge.PullRequest, writersOnly bool) (forge.ReviewInput, error) {
	input := forge.ReviewInput{Repository: t.Repository, Trigger: t.Trigger, PullRequest: &pull.PullRequestRef}
	items, err := f.Feedback(ctx, t.PullRequest)
	known := map[string]bool{}
	heard := func(author string) bool {
		if _, asked := known[author]; writersOnly && !asked && err == nil {
			known[author], err = f.CanWrite(ctx, t.PullRequest, author)
		}
		return !writersOnly || known[author]
	}
	if heard(pull.Author) {
		input.Title, input.Description = pull.Title, pull.Body
	}
	for _, item := range slices.Backward(items) {
		if len(input.Items) < maxFeedback && !strings.HasPrefix(item.Body, forge.Marker) && heard(item.Author) {
			input.Items = append(input.Items, item)
		}
	}
	slices.Reverse(input.Items)
	return input, err
}
