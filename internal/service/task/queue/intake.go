package queue

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/server/api"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

const (
	maxDelivery = 5 << 20
	stepTimeout = 10 * time.Second // as long as forges wait for the answer to a delivery
)

// What became of a delivery. A duplicate is only answered, not stored.
const (
	pending   = "pending"
	ignored   = "ignored"
	accepted  = "accepted"
	failed    = "failed"
	duplicate = "duplicate"
)

// A Delivery is a webhook that was verified. Its payload and headers are not kept.
type Delivery struct {
	ID       string    `json:"id,omitempty"`
	Forge    string    `json:"forge"`
	Received time.Time `json:"received"`
	Subject  string    `json:"subject,omitempty"`
	State    string    `json:"state"`
	Detail   string    `json:"detail,omitempty"`
	Task     string    `json:"task,omitempty"`

	notice   notice
	attempts int
}

// A notice is what is kept of an event. The feedback is read when a task starts.
type notice struct {
	forge.Event
	AsksFix bool `json:"asks_fix,omitempty"`
	// Wordless is set for feedback that was delivered without its text.
	Wordless bool `json:"wordless,omitempty"`
}

// receive answers a webhook, and only once it is on the disk.
func (q *queue) receive(w http.ResponseWriter, r *http.Request) (*Delivery, error) {
	ctx, cancel := context.WithTimeout(r.Context(), stepTimeout)
	defer cancel()
	select {
	case q.reading <- struct{}{}:
		defer func() { <-q.reading }()
	case <-ctx.Done():
		return nil, api.ErrBusy
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stepTimeout)) // if this fails, the server's own time-out applies
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxDelivery))
	if err != nil {
		return nil, fault.Inputf("read the delivery, which may have %d MiB: %w", maxDelivery>>20, err)
	}
	refusal := fault.Hint(fault.Inputf("the headers are those of no forge that is connected"), "add it under forges in the server's config")
	for name, f := range q.forges {
		if !f.Recognises(r.Header) {
			continue
		}
		id, err := f.Verify(r.Header, body)
		if err != nil { // another of the same kind may know the secret
			refusal = fmt.Errorf("%w: the delivery is not signed with its forge's secret", api.ErrUnauthorized)
			continue
		}
		// Most forges do not sign the id, so the same body under a new one is a duplicate too.
		a := &arrival{digest: fmt.Sprintf("%x", sha256.Sum256(body))}
		a.givenID, a.Delivery = cmp.Or(storable(id), a.digest), Delivery{ID: newID(), Forge: name, Received: time.Now().UTC(), State: pending}
		switch event, err := f.Parse(r.Header, body); {
		case errors.Is(err, forge.ErrIgnored):
			a.State, a.Detail = ignored, storable(err.Error())
		case err != nil: // still a 2xx, or the forge would switch the hook off
			a.State, a.Detail = failed, storable(err.Error())
		default:
			a.notice = notice{event, asksFix(event.Items), event.Trigger == forge.Feedback && len(event.Items) == 0}
			a.notice.Items, a.Subject = nil, storable(event.PullRequest.String())
		}
		if err := q.admit(context.WithoutCancel(ctx), a); err != nil {
			return nil, err
		}
		wake(q.delivered)
		return &a.Delivery, nil
	}
	return nil, refusal
}

// An arrival is a delivery on its way to the disk.
type arrival struct {
	Delivery
	givenID, digest string
	err             error
}

// admit stores a delivery, unless it is a duplicate or too many wait. Those that
// arrive while a transaction is being synced share the next one.
func (l *ledger) admit(ctx context.Context, a *arrival) error {
	l.arriving.Lock()
	l.arrivals = append(l.arrivals, a)
	l.arriving.Unlock()

	l.writing.Lock()
	defer l.writing.Unlock()
	l.arriving.Lock()
	batch := l.arrivals
	l.arrivals = nil
	l.arriving.Unlock()
	if len(batch) == 0 { // an earlier caller's transaction has stored it
		return a.err
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := l.turn(ctx, len(batch), func(tx *sql.Tx, first int) error {
		waiting, err := number(ctx, tx, `SELECT COUNT(*) FROM task_deliveries WHERE state = 'pending'`)
		if err != nil {
			return err
		}
		for i, a := range batch {
			if a.State == pending && waiting >= l.bounds.Deliveries {
				a.err = fmt.Errorf("%w: %d deliveries are waiting", api.ErrBusy, waiting)
				continue
			}
			stored, err := number(ctx, tx, `INSERT INTO task_deliveries (id, position, forge, given_id, digest, received, subject, event, state, detail)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING RETURNING 1`,
				a.ID, first+i, a.Forge, a.givenID, a.digest, a.Received.UnixMilli(), a.Subject, encode(a.notice), a.State, a.Detail)
			if err != nil {
				return err
			} else if stored == 0 {
				a.ID, a.State = "", duplicate
			} else if a.State == pending {
				waiting++
			}
		}
		return nil
	})
	for _, a := range batch {
		a.err = cmp.Or(err, a.err)
	}
	return a.err
}

func (l *ledger) deliveries(ctx context.Context, where string, args ...any) ([]Delivery, error) {
	return sqldb.Select(ctx, l.db, func(rows *sql.Rows) (d Delivery, err error) {
		var received int64
		var event []byte
		if err := rows.Scan(&d.ID, &d.Forge, &received, &d.Subject, &event, &d.State, &d.Detail, &d.Task, &d.attempts); err != nil {
			return d, err
		}
		d.Received = time.UnixMilli(received).UTC()
		err = json.Unmarshal(event, &d.notice)
		return d, err
	}, `SELECT id, forge, received, subject, event, state, detail, task, attempts FROM task_deliveries `+where, args...)
}
