package queue

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/task"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// errLost means that a task is no longer this replica's to run.
var errLost = errors.New("the task was cancelled, superseded or taken over")

// A Task is the work that a delivery asked for.
type Task struct {
	ID string `json:"id"`
	Origin
	State    task.State `json:"state"`
	Summary  string     `json:"summary"`
	Attempts int        `json:"attempts"`
	Created  time.Time  `json:"created"`
	Updated  time.Time  `json:"updated"`
	// Result is left out of lists.
	Result *task.Result `json:"result,omitempty"`
}

// An Origin says what a task is about and who asked for it.
type Origin struct {
	Forge       string               `json:"forge"`
	Repository  string               `json:"repository"`
	PullRequest forge.PullRequestRef `json:"pull_request"`
	Trigger     forge.Trigger        `json:"trigger"`
	Author      string               `json:"author"`
	// Fix is set if someone with write access asked for one.
	Fix bool `json:"fix,omitempty"`
}

// subject is the same for all the tasks of one pull request.
func (o Origin) subject() string { return o.Forge + " " + strings.ToLower(o.PullRequest.String()) }

// A ledger is one replica's view of the tables.
type ledger struct {
	db     *sqldb.DB
	me     string
	bounds Bounds

	writing  sync.Mutex // writers wait here, which is quicker than SQLite's sleeping and retrying
	arriving sync.Mutex
	arrivals []*arrival
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func now() int64 { return time.Now().UnixMilli() }

func encode(v any) string {
	text, _ := json.Marshal(v) // the types are plain data
	return string(text)
}

// storable returns text that is short, and that PostgreSQL takes.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), 500)], "\x00", ""), "")
}

func number(ctx context.Context, q sqldb.Querier, query string, args ...any) (int, error) {
	rows, err := sqldb.Select(ctx, q, func(rows *sql.Rows) (n int, err error) { err = rows.Scan(&n); return }, query, args...)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return rows[0], nil
}

func texts(ctx context.Context, q sqldb.Querier, query string, args ...any) ([]string, error) {
	return sqldb.Select(ctx, q, func(rows *sql.Rows) (s string, err error) { err = rows.Scan(&s); return }, query, args...)
}

// write runs change while no other writer of any replica does. Later writers get higher positions.
func (l *ledger) write(ctx context.Context, change func(tx *sql.Tx, position int) error) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.turn(ctx, 1, change)
}

// turn is write for a caller that holds the mutex, and needs n positions.
func (l *ledger) turn(ctx context.Context, n int, change func(tx *sql.Tx, first int) error) error {
	return l.db.Write(ctx, func(tx *sql.Tx) error {
		last, err := number(ctx, tx, `UPDATE task_turn SET turn = turn + $1 RETURNING turn`, n)
		if err != nil {
			return err
		}
		return change(tx, last-n+1)
	})
}

// update runs one statement, and returns errLost if it matched nothing.
func (l *ledger) update(ctx context.Context, query string, args ...any) error {
	return l.write(ctx, func(tx *sql.Tx, _ int) error {
		matched, err := number(ctx, tx, query+` RETURNING 1`, args...)
		if err == nil && matched == 0 {
			return errLost
		}
		return err
	})
}

// selectTasks reads tasks, with the column result or else 'null'.
func selectTasks(ctx context.Context, q sqldb.Querier, result, where string, args ...any) ([]*Task, error) {
	return sqldb.Select(ctx, q, func(rows *sql.Rows) (*Task, error) {
		var t Task
		var origin, result []byte
		var created, updated int64
		if err := rows.Scan(&t.ID, &origin, &t.State, &t.Summary, &t.Attempts, &created, &updated, &result); err != nil {
			return nil, err
		}
		t.Created, t.Updated = time.UnixMilli(created).UTC(), time.UnixMilli(updated).UTC()
		if err := json.Unmarshal(origin, &t.Origin); err != nil {
			return nil, err
		}
		return &t, json.Unmarshal(result, &t.Result)
	}, `SELECT id, origin, state, summary, attempts, created, updated, `+result+` FROM tasks `+where, args...)
}

// claim takes the oldest task that nobody alive holds and that is first in its
// pull request's line, or returns nil. A task that this replica holds without
// being busy with it is one whose claim or release the database did not confirm.
func (l *ledger) claim(ctx context.Context, busy map[string]bool) (claimed *Task, _ error) {
	next := func(q sqldb.Querier) (string, error) {
		ids, err := texts(ctx, q, `SELECT id FROM tasks t WHERE reported = 0 AND due <= $1
			AND (holder = $2 OR holder NOT IN (SELECT id FROM server_replicas)) AND $2 IN (SELECT id FROM server_replicas)
			AND NOT EXISTS (SELECT 1 FROM tasks WHERE subject = t.subject AND reported = 0 AND position < t.position)
			ORDER BY position LIMIT $3`, now(), l.me, len(busy)+1)
		for _, id := range ids {
			if !busy[id] {
				return id, nil
			}
		}
		return "", err
	}
	if id, err := next(l.db); id == "" { // an idle server writes nothing
		return nil, err
	}
	err := l.write(ctx, func(tx *sql.Tx, _ int) error {
		id, err := next(tx)
		if id == "" {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE tasks SET holder = $1, attempts = attempts + 1, updated = $2,
			state = CASE state WHEN 'queued' THEN 'running' ELSE state END WHERE id = $3`, l.me, now(), id); err != nil {
			return err
		}
		found, err := selectTasks(ctx, tx, "result", `WHERE id = $1`, id)
		if err == nil {
			claimed = found[0]
		}
		return err
	})
	return claimed, err
}

// save stores a result and a state, if this replica is still running the task.
// A push is recorded even if the task has been cancelled or superseded since.
func (l *ledger) save(ctx context.Context, t *Task, state task.State, r *task.Result) error {
	where := ` WHERE id = $6 AND holder = $7`
	if !r.Pushed {
		where += ` AND state = 'running'`
	}
	err := l.update(ctx, `UPDATE tasks SET state = $1, summary = $2, made = $3, result = $4, updated = $5`+where,
		string(state), r.Summary, r.Commit, encode(r), now(), t.ID, l.me)
	if err == nil {
		t.State, t.Summary, t.Result = state, r.Summary, r
	}
	return err
}

// release frees a task for any replica from a given time, and takes back that many of its attempts.
func (l *ledger) release(ctx context.Context, t *Task, due int64, refund int, why string) error {
	return l.update(ctx, `UPDATE tasks SET holder = '', due = $1, attempts = attempts - $2,
		summary = CASE state WHEN 'running' THEN $3 ELSE summary END,
		state = CASE state WHEN 'running' THEN 'queued' ELSE state END WHERE id = $4 AND holder = $5`, due, refund, storable(why), t.ID, l.me)
}

// forget deletes the oldest of the tasks and deliveries that have ended.
func (l *ledger) forget(ctx context.Context) error {
	for table, bound := range map[string]int{"tasks WHERE reported = 1": l.bounds.History, "task_deliveries WHERE state <> 'pending'": l.bounds.Deliveries} {
		last, err := number(ctx, l.db, `SELECT position FROM `+table+` ORDER BY position DESC LIMIT 1 OFFSET $1`, bound)
		if err == nil && last > 0 {
			err = l.update(ctx, `DELETE FROM `+table+` AND position <= $1`, last)
		}
		if err != nil && !errors.Is(err, errLost) {
			return err
		}
	}
	return nil
}
