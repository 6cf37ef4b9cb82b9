package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/task"
)

const (
	supersededSummary = "The pull request has moved on."
	// maxReports is how often the forge is tried with an outcome, after the last attempt at the work.
	maxReports = 10
)

// work takes a claimed task as far as it can, and then lets go of it.
func (q *queue) work(ctx context.Context, t *Task) {
	log := q.server.Log.With("task", t.ID, "pull_request", t.PullRequest.String(), "attempt", t.Attempts)
	var err error
	if t.State == task.Running {
		log.Info("task started")
		err = q.conclude(ctx, t)
	}
	if err == nil {
		err = q.report(ctx, t)
		if err != nil && (errors.Is(err, forge.ErrRefused) || t.Attempts >= q.bounds.Attempts+maxReports) {
			log.Error("the forge was not told of a task's end", "error", err)
			err = nil
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	switch {
	case err == nil:
		log.Info("task ended", "state", t.State)
		q.metrics.tasks.WithLabelValues(string(t.State)).Inc()
		err = q.update(last, `UPDATE tasks SET reported = 1, holder = '' WHERE id = $1 AND holder = $2`, t.ID, q.me)
	case ctx.Err() != nil || errors.Is(err, errLost): // so the attempt does not count
		err = q.release(last, t, 0, 1, "")
	default:
		log.Warn("task will be tried again", "error", err)
		err = q.release(last, t, q.bounds.due(t.Attempts), 0, "To be tried again: "+err.Error())
	}
	if err != nil && !errors.Is(err, errLost) {
		log.Warn("a task's progress was not stored", "error", err)
	}
}

// conclude makes an attempt and stores its outcome, unless it is to be tried again.
func (q *queue) conclude(ctx context.Context, t *Task) error {
	timedOut := fault.Inputf("the task took more than %v", q.bounds.Timeout)
	limited, cancel := context.WithTimeoutCause(ctx, q.bounds.Timeout, timedOut)
	defer cancel()
	running, stop := context.WithCancelCause(limited)
	defer stop(nil)
	go q.repeat(running, poll, nil, func(ctx context.Context) (bool, error) {
		mine, err := number(ctx, q.db, `SELECT 1 FROM tasks WHERE id = $1 AND holder = $2 AND state = 'running'`, t.ID, q.me)
		if err == nil && mine == 0 {
			stop(errLost)
		}
		return false, err
	})
	result, err := q.attempt(running, t)
	if err != nil {
		err = cmp.Or(context.Cause(running), err)
		hopeless := fault.Status(err) == fault.StatusInput || errors.Is(err, forge.ErrRefused) || t.Attempts >= q.bounds.Attempts
		if !hopeless || errors.Is(err, errLost) || ctx.Err() != nil {
			return err
		}
		result = cmp.Or(result, &task.Result{})
		result.State, result.Summary = task.Failed, "The task could not be finished."
		result.Error = strings.Join(append([]string{err.Error()}, fault.Hints(err)...), "\n")
	}
	return q.save(ctx, t, result.State, result)
}

// report tells the forge of a task's end. Doing so twice changes nothing.
func (q *queue) report(ctx context.Context, t *Task) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	f, ref, result := q.forges[t.Forge], t.PullRequest, cmp.Or(t.Result, &task.Result{})
	if f == nil {
		return nil
	}
	state := forge.NeedsHuman
	switch {
	case t.State == task.Failed:
		state = forge.Failure
	case t.State == task.Completed && (result.Patch == "" || result.Pushed):
		state = forge.Success // but never if the checks passed only with a patch that was not pushed
	}
	if result.Pushed {
		if err := q.setStatus(ctx, f, ref, forge.NeedsHuman, "A fix was pushed on top of this commit."); err != nil {
			return err
		}
		ref.HeadSHA = result.Commit
	}
	if err := q.setStatus(ctx, f, ref, state, t.Summary); err != nil || t.State == task.Superseded {
		return err
	}
	text := fmt.Sprintf("%s\n\n**agentbox: %s.** %s\n%s\nCommit `%.12s`, task `%s`. `agentbox task show %s` has all the evidence.\n",
		forge.Marker, t.State, t.Summary, result.Markdown(), ref.HeadSHA, t.ID, t.ID)
	if err := q.server.Replica.Fence(ctx); err != nil {
		return err
	}
	return f.Comment(ctx, ref, text)
}

func (q *queue) setStatus(ctx context.Context, f forge.Forge, ref forge.PullRequestRef, state forge.State, description string) error {
	if err := q.server.Replica.Fence(ctx); err != nil {
		return err
	}
	err := f.SetStatus(ctx, ref, state, description)
	if errors.Is(err, forge.ErrRefused) { // a fork's commit may take no status, but the comment has the outcome
		q.server.Log.Warn("the forge refused a status", "pull_request", ref.String(), "error", err)
		return nil
	}
	return err
}
