package audit

import (
	"context"
	"crypto/ed25519"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

//go:embed migrations
var migrations embed.FS

// Config is what a Log needs. Every field must be set.
type Config struct {
	DB  *sqldb.DB
	Key ed25519.PrivateKey
	Now func() time.Time
	// Witness is the path of a file that keeps a recent head. Comparing the two detects a
	// database that was rolled back to an older, properly signed state.
	Witness string
}

// A Log is the chain in one database. Writers that arrive together share one
// transaction, and so one sync of the disk.
type Log struct {
	config Config
	// The statements of every write. They are closed with the database.
	lockHead, addEntry, setHead *sql.Stmt

	mu      sync.Mutex
	pending []*write
	grown   chan struct{} // closed, and replaced, when entries are added

	writing sync.Mutex // held for a transaction, and for the fields below
	head    Head       // the latest head whose signature was verified
	stored  string     // head as the database stores it; valid only while trusted
	trusted bool
}

type write struct {
	entry  Entry
	change func(*sql.Tx) (Entry, error)
	done   bool
	err    error
}

// Open prepares the log's tables.
func Open(ctx context.Context, config Config) (*Log, error) {
	if err := config.DB.Migrate(ctx, "mesh_audit", migrations); err != nil {
		return nil, err
	}
	witnessed, err := os.ReadFile(config.Witness)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var claimed Head // read without verifying, since a later version may be signed in another way
	if _ = json.Unmarshal(witnessed, &claimed); claimed.Version > headVersion {
		return nil, fault.Inputf("read %s: %w", config.Witness, fault.ErrNewer)
	}
	l := &Log{config: config, grown: make(chan struct{})}
	l.head, _ = openHead(string(witnessed), config.Key)
	for statement, query := range map[**sql.Stmt]string{
		&l.lockHead: `UPDATE mesh_audit_head SET head = head RETURNING head`, // the row is also the lock between processes
		&l.addEntry: `INSERT INTO mesh_audit VALUES ($1, $2, $3)`,
		&l.setHead:  `UPDATE mesh_audit_head SET head = $1`,
	} {
		if *statement, err = config.DB.PrepareContext(ctx, query); err != nil {
			return nil, fmt.Errorf("open the audit log: %w", err)
		}
	}
	return l, nil
}

// Checkpoint saves the current head to the witness file.
func (l *Log) Checkpoint() error {
	l.writing.Lock()
	head := l.head
	l.writing.Unlock()
	if head.Last.Seq == 0 {
		return nil
	}
	return atomicfile.WriteJSON(l.config.Witness, head, 0o600)
}

// Append adds e, and returns once it is on the disk.
func (l *Log) Append(e Entry) error { return l.submit(&write{entry: e}) }

// Commit runs change and adds the entry that it returns: both, or neither.
// Changes run one at a time, even across processes.
func (l *Log) Commit(change func(*sql.Tx) (Entry, error)) error {
	return l.submit(&write{change: change})
}

func (l *Log) submit(w *write) error {
	l.mu.Lock()
	l.pending = append(l.pending, w)
	l.mu.Unlock()

	l.writing.Lock()
	defer l.writing.Unlock()
	if w.done { // another writer committed w in its batch
		return w.err
	}
	l.mu.Lock()
	batch := l.pending
	l.pending = nil
	l.mu.Unlock()
	err := l.advance(func(tx *sql.Tx, head *Head) error {
		for _, w := range batch {
			if err := l.apply(tx, head, w); err != nil {
				return err
			}
		}
		return nil
	})
	for _, w := range batch {
		w.done = true
		if err != nil {
			w.err = fmt.Errorf("write the audit log: %w", err)
		}
	}
	return w.err
}

// apply does one write. A change that fails is rolled back, and the rest of its batch goes on.
func (l *Log) apply(tx *sql.Tx, head *Head, w *write) error {
	if w.change == nil {
		return l.insert(tx, head, w.entry)
	}
	if _, err := tx.Exec(`SAVEPOINT change`); err != nil {
		return err
	}
	if w.entry, w.err = w.change(tx); w.err != nil {
		_, err := tx.Exec(`ROLLBACK TO change`)
		return err
	}
	return l.insert(tx, head, w.entry)
}

func (l *Log) insert(tx *sql.Tx, head *Head, e Entry) error {
	e.Seq, e.Time, e.Hash = head.Last.Seq+1, l.config.Now().UTC().Truncate(time.Microsecond), ""
	entry, err := json.Marshal(e)
	if err != nil {
		return err
	}
	head.Last = head.Last.next(string(entry))
	_, err = tx.Stmt(l.addEntry).Exec(e.Seq, string(entry), head.Last.Hash)
	return err
}

// advance lets move change the head in a transaction, and signs the result. The
// caller holds l.writing.
func (l *Log) advance(move func(*sql.Tx, *Head) error) error {
	head, stored := l.head, ""
	err := l.config.DB.Write(context.Background(), func(tx *sql.Tx) error {
		err := tx.Stmt(l.lockHead).QueryRow().Scan(&stored)
		if err == nil && (!l.trusted || stored != l.stored) {
			err = l.resume(tx, &head, stored)
		}
		if err == nil {
			err = move(tx, &head)
		}
		if err == nil {
			stored = head.sign(l.config.Key)
			_, err = tx.Stmt(l.setHead).Exec(stored)
		}
		return err
	})
	if l.trusted = err == nil; err != nil {
		return err
	}
	l.head, l.stored = head, stored
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.grown)
	l.grown = make(chan struct{})
	return nil
}

// resume updates head from a stored one that this Log did not just write. If the database was
// tampered with, signing on top would make the forgery valid, and stopping would let any
// damage shut the mesh down. So resume adds a Break entry to the chain, which Verify reports.
func (l *Log) resume(tx *sql.Tx, head *Head, stored string) error {
	damage := catchUp(head, stored, l.config.Key)
	var last int64
	if err := tx.QueryRow(`SELECT COALESCE(MAX(seq), 0) FROM mesh_audit`).Scan(&last); err != nil {
		return err
	}
	if last > head.Last.Seq {
		damage = errors.Join(damage, fmt.Errorf("entries after %d were not under the signed head", head.Last.Seq))
		head.Last.Seq = last
	}
	if damage == nil {
		return nil
	}
	return l.insert(tx, head, Entry{Event: Break, Decision: Deny, Reason: damage.Error()})
}

// catchUp replaces known with the stored head, or returns why the stored one cannot be
// trusted.
func catchUp(known *Head, stored string, key ed25519.PrivateKey) error {
	switch found, signed := openHead(stored, key); {
	case !signed:
		return errors.New("the head is not signed with this control plane's key")
	case found.Last.Seq < known.Last.Seq:
		return fmt.Errorf("the log was rolled back from entry %d to %d", known.Last.Seq, found.Last.Seq)
	default:
		*known = found
		return nil
	}
}
