package queue

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

func (q *queue) route() {
	s := q.server
	s.Describe("POST /webhooks", server.Doc{Summary: "Take a forge's delivery, which its signature authenticates", Gives: Delivery{}})
	s.Mux.HandleFunc("POST /webhooks", func(w http.ResponseWriter, r *http.Request) {
		d, err := q.receive(w, r)
		state := "refused"
		if err == nil {
			state = d.State
		}
		q.metrics.deliveries.WithLabelValues(state).Inc()
		if err := server.Reply(w, d, err); err != nil {
			s.Fail(w, err)
		}
	})
	handle := func(pattern, summary string, gives any, answer func(*http.Request) (any, error)) {
		s.Describe(pattern, server.Doc{Summary: summary, Gives: gives})
		s.Handle(pattern, server.Tasks, func(w http.ResponseWriter, r *http.Request, _ *server.Token) error {
			v, err := answer(r)
			return server.Reply(w, v, err)
		})
	}
	const newest = `ORDER BY position DESC LIMIT $1`
	handle("GET /v1/deliveries", "List the newest deliveries, up to ?limit", []Delivery{}, func(r *http.Request) (any, error) {
		return q.deliveries(r.Context(), newest, limit(r))
	})
	handle("GET /v1/tasks", "List the newest tasks, up to ?limit", []Task{}, func(r *http.Request) (any, error) {
		return selectTasks(r.Context(), q.db, "'null'", newest, limit(r))
	})
	handle("GET /v1/tasks/{id}", "Show a task with its result", Task{}, func(r *http.Request) (any, error) {
		return q.find(r.Context(), r.PathValue("id"))
	})
	handle("POST /v1/tasks/{id}/cancel", "Cancel a task that has not ended", Task{}, func(r *http.Request) (any, error) {
		return q.cancel(r.Context(), r.PathValue("id"))
	})
}

func limit(r *http.Request) int {
	if n, err := strconv.Atoi(r.FormValue("limit")); err == nil && n > 0 {
		return min(n, 10_000)
	}
	return 200
}

// find returns the task with an id, or a unique prefix of one.
func (q *queue) find(ctx context.Context, id string) (*Task, error) {
	id = storable(id)
	found, err := selectTasks(ctx, q.db, "result", `WHERE substr(id, 1, `+strconv.Itoa(max(len(id), 1))+`) = $1 LIMIT 2`, id)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fault.Hint(fmt.Errorf("task %.40q: %w", id, api.ErrNotFound), "see `agentbox task ls`")
	case len(found) > 1:
		return nil, fault.Inputf("several tasks start with %q", id)
	}
	return found[0], nil
}

func (q *queue) cancel(ctx context.Context, id string) (*Task, error) {
	t, err := q.find(ctx, id)
	if err != nil {
		return nil, err
	}
	err = q.update(ctx, `UPDATE tasks SET state = 'cancelled', summary = 'The task was cancelled.', updated = $1, due = 0
		WHERE id = $2 AND state IN ('queued', 'running', 'cancelled')`, now(), t.ID)
	if errors.Is(err, errLost) {
		return nil, fault.Inputf("the task %s has ended already", t.ID)
	} else if err != nil {
		return nil, err
	}
	wake(q.queued)
	return q.find(ctx, t.ID)
}
