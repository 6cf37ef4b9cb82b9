package audit

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"fmt"
	"math"
	"strings"
	"time"
)

// A Report is the outcome of Verify.
type Report struct {
	OK        bool              `json:"ok"`
	Problem   string            `json:"problem,omitempty"` // the first that was found
	Entries   int64             `json:"entries"`           // how many were verified before the problem
	Head      Head              `json:"head"`
	PublicKey ed25519.PublicKey `json:"public_key"`
}

// Verify checks every entry against the signed head. If seen is not zero, it is a link from an
// earlier Report and must still be in the chain. That check detects tampering even by someone
// who has the key.
func (l *Log) Verify(ctx context.Context, seen Link) (Report, error) {
	l.writing.Lock()
	report := Report{Head: l.head, PublicKey: l.config.Key.Public().(ed25519.PublicKey)}
	l.writing.Unlock()
	err := l.config.DB.Snapshot(ctx, func(tx *sql.Tx) error {
		var stored string
		err := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(head), 'missing') FROM mesh_audit_head`).Scan(&stored)
		if err != nil {
			return err
		}
		if damage := catchUp(&report.Head, stored, l.config.Key); damage != nil {
			report.Problem = damage.Error()
			return nil
		}
		report.Problem, err = report.walk(ctx, tx, seen)
		return err
	})
	report.OK = err == nil && report.Problem == ""
	return report, err
}

func (r *Report) walk(ctx context.Context, tx *sql.Tx, seen Link) (problem string, err error) {
	at, last := r.Head.Floor, r.Head.Last
	for after := int64(math.MinInt64); ; after = at.Seq {
		rows, err := pageAfter(ctx, tx, after)
		if err != nil {
			return "", err
		}
		for _, row := range rows {
			switch at = at.next(row.entry); {
			case row.Seq > at.Seq:
				return fmt.Sprintf("entry %d is missing", at.Seq), nil
			case row.Link != at:
				return fmt.Sprintf("entry %d was altered", row.Seq), nil
			case at.Seq == seen.Seq && at != seen:
				return fmt.Sprintf("entry %d is not the one that was seen earlier", at.Seq), nil
			case strings.Contains(row.entry, `"event":"`+Break+`"`) && row.decode().Event == Break:
				return fmt.Sprintf("entry %d records that %s", at.Seq, row.decode().Reason), nil
			}
			r.Entries++
		}
		if len(rows) < pageSize {
			break
		}
	}
	switch {
	case at.Seq < last.Seq:
		return fmt.Sprintf("the tail was cut: the log ends at entry %d and its signed head at %d", at.Seq, last.Seq), nil
	case at != last:
		return "the chain does not lead to its signed head: it was recomputed or extended without the key", nil
	case seen.Seq > last.Seq:
		return fmt.Sprintf("the log ends at entry %d, and entry %d was seen earlier", last.Seq, seen.Seq), nil
	case seen.Seq != 0 && seen.Seq <= r.Head.Floor.Seq && seen != r.Head.Floor:
		return fmt.Sprintf("entry %d is past retention, so it cannot be compared", seen.Seq), nil
	}
	return "", nil
}

// Prune removes the entries that are older than oldest, and keeps no more than the newest
// most.
func (l *Log) Prune(ctx context.Context, oldest time.Time, most int64) error {
	for more := true; more && ctx.Err() == nil; {
		l.writing.Lock() // for a page at a time, so that calls go on in between
		err := l.advance(func(tx *sql.Tx, head *Head) error {
			rows, err := pageAfter(ctx, tx, head.Floor.Seq)
			if err != nil {
				return err
			}
			more = len(rows) == pageSize
			for _, r := range rows {
				// Trust an entry's time only if its hash is right, so that backdating cannot get it
				// removed.
				expired := r.Link == head.Floor.next(r.entry) && r.decode().Time.Before(oldest)
				if !expired && r.Seq > head.Last.Seq-most {
					more = false
					break
				}
				head.Floor = r.Link
			}
			_, err = tx.Exec(`DELETE FROM mesh_audit WHERE seq <= $1`, head.Floor.Seq)
			return err
		})
		l.writing.Unlock()
		if err != nil {
			return fmt.Errorf("prune the audit log: %w", err)
		}
	}
	return nil
}
