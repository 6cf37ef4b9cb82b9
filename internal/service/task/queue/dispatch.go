package queue

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
)

// maxDispatches is enough tries for a forge that is down for some hours.
const maxDispatches = 30

// asksFix reports whether a line of its own, neither quoted nor in a code block, is the command.
func asksFix(items []forge.FeedbackItem) bool {
	for _, item := range items {
		var fenced bool
		for line := range strings.Lines(item.Body) {
			switch words := strings.Fields(line); {
			case len(words) > 0 && (strings.HasPrefix(words[0], "```") || strings.HasPrefix(words[0], "~~~")):
				fenced = !fenced
			case !fenced && len(words) > 1 && strings.EqualFold(words[0], "/agentbox") && strings.EqualFold(words[1], "fix"):
				return true
			}
		}
	}
	return false
}

// A verdict is what is to become of a delivery.
type verdict struct {
	// origin has a HeadSHA if the forge was asked for the pull request.
	origin Origin
	// refusal says why no task starts, if none does.
	refusal string
}

// dispatch settles the oldest delivery that waits. Replicas may look at the same
// one, since that only reads from the forge; the first to write decides.
func (q *queue) dispatch(ctx context.Context) (more bool, _ error) {
	waiting, err := q.deliveries(ctx, `WHERE state = 'pending' AND due <= $1 ORDER BY position LIMIT 1`, now())
	if err != nil || len(waiting) == 0 {
		return false, err
	}
	d := waiting[0]
	v, err := q.consider(ctx, d)
	if err == nil {
		defer wake(q.queued)
		return true, q.settle(ctx, d.ID, v)
	}
	if d.attempts++; d.attempts >= maxDispatches || errors.Is(err, forge.ErrRefused) {
		d.State = failed
	}
	q.server.Log.Warn("a delivery could not be looked into", "delivery", d.ID, "error", err)
	err = q.update(ctx, `UPDATE task_deliveries SET state = $1, detail = $2, attempts = $3, due = $4 WHERE id = $5 AND state = 'pending'`,
		d.State, storable(err.Error()), d.attempts, q.bounds.due(d.attempts), d.ID)
	if errors.Is(err, errLost) {
		err = nil
	}
	return true, err
}

func (q *queue) consider(ctx context.Context, d Delivery) (v verdict, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	event, f := d.notice, q.forges[d.Forge]
	repository := q.repository(d.Forge, event.PullRequest.Repository())
	if f == nil || repository == nil {
		return verdict{refusal: "the repository is not in the server's config"}, nil
	}
	if self, err := f.Self(ctx); err != nil || strings.EqualFold(self, event.Author) {
		return verdict{refusal: "it is agentbox's own doing"}, err
	}
	pull, err := f.PullRequest(ctx, event.PullRequest)
	if err != nil {
		return v, err
	}
	writer, err := f.CanWrite(ctx, event.PullRequest, event.Author)
	if writer && event.Wordless {
		var items []forge.FeedbackItem
		items, err = f.Feedback(ctx, event.PullRequest)
		items = slices.DeleteFunc(items, func(item forge.FeedbackItem) bool { return item.Author != event.Author })
		event.AsksFix = asksFix(items[max(len(items)-1, 0):])
	}
	v.origin = Origin{d.Forge, pull.Repository(), pull.PullRequestRef, event.Trigger, event.Author, event.AsksFix && writer}
	listed := slices.ContainsFunc(repository.Users, func(user string) bool { return strings.EqualFold(user, event.Author) })
	switch start := cmp.Or(repository.Start, "writers"); {
	case !pull.Open:
		v.refusal = "the pull request is closed"
	case !listed && start != "anyone" && (start != "writers" || !writer):
		v.refusal = storable(event.Author + " may not start tasks")
	}
	return v, err
}

// settle records a verdict together with all that follows from it.
func (l *ledger) settle(ctx context.Context, delivery string, v verdict) error {
	return l.write(ctx, func(tx *sql.Tx, position int) error {
		if open, err := number(ctx, tx, `SELECT 1 FROM task_deliveries WHERE id = $1 AND state = 'pending'`, delivery); open == 0 {
			return err
		}
		// Any push supersedes earlier tasks, even if its author may not start one.
		if head := v.origin.PullRequest.HeadSHA; head != "" {
			if _, err := tx.ExecContext(ctx, `UPDATE tasks SET state = 'superseded', summary = $1, updated = $2, due = 0
				WHERE subject = $3 AND state IN ('queued', 'running') AND head <> $4 AND made <> $4`,
				supersededSummary, now(), v.origin.subject(), head); err != nil {
				return err
			}
		}
		d := Delivery{State: ignored, Detail: v.refusal}
		if v.refusal == "" {
			var err error
			if d, err = l.enqueue(ctx, tx, position, v.origin); err != nil {
				return err
			}
		}
		var due int64
		if d.State == pending {
			due = l.bounds.due(1)
		}
		_, err := tx.ExecContext(ctx, `UPDATE task_deliveries SET state = $1, detail = $2, task = $3, due = $4 WHERE id = $5`, d.State, d.Detail, d.Task, due, delivery)
		return err
	})
}

// enqueue adds a task unless another does its work, and returns what that means for the delivery.
func (l *ledger) enqueue(ctx context.Context, tx *sql.Tx, position int, o Origin) (Delivery, error) {
	var fix int
	if o.Fix {
		fix = 1
	}
	// A task that has not started will read this feedback too.
	covers, detail := `head = $2 AND state = 'queued' AND fix >= $3`, "it joins a task that is queued"
	if o.Trigger == forge.Proactive {
		covers, detail = `(head = $2 OR made = $2) AND state NOT IN ('cancelled', 'superseded') AND fix >= $3`, "the commit has a task already"
	}
	if ids, err := texts(ctx, tx, `SELECT id FROM tasks WHERE subject = $1 AND `+covers, o.subject(), o.PullRequest.HeadSHA, fix); err != nil {
		return Delivery{}, err
	} else if len(ids) > 0 {
		return Delivery{State: accepted, Detail: detail, Task: ids[0]}, nil
	}
	if open, err := number(ctx, tx, `SELECT COUNT(*) FROM tasks WHERE reported = 0`); err != nil || open >= l.bounds.Queued {
		return Delivery{State: pending, Detail: "it waits for room in the queue"}, err
	}
	id := newID()
	_, err := tx.ExecContext(ctx, `INSERT INTO tasks (id, position, subject, head, fix, origin, state, created, updated)
		VALUES ($1, $2, $3, $4, $5, $6, 'queued', $7, $7)`, id, position, o.subject(), o.PullRequest.HeadSHA, fix, encode(o), now())
	return Delivery{State: accepted, Task: id}, err
}
