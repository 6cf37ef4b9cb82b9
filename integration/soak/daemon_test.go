//go:build integration && linux

package soak

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

// address is free, as the network is the soak's own.
const address = "127.0.0.1:8780"

// A daemon is `serve` or `mesh serve`.
type daemon struct {
	*world
	cmd    *exec.Cmd
	log    bytes.Buffer
	exited chan struct{}
}

// launch starts a daemon, which lasts at most until the test ends.
func (w *world) launch(args ...string) *daemon {
	d := &daemon{world: w, cmd: exec.Command(program("agentbox"), append(args, "--listen", address)...), exited: make(chan struct{})}
	d.cmd.Dir, d.cmd.Stdout, d.cmd.Stderr = w.work, &d.log, &d.log
	w.check(d.cmd.Start())
	go func() {
		defer close(d.exited)
		if _ = d.cmd.Wait(); crash.Match(d.log.Bytes()) {
			w.Errorf("agentbox %q crashed:\n%s", args, &d.log)
		}
	}()
	w.Cleanup(d.kill)
	return d
}

// await waits until the daemon answers, or says why it never will.
func (d *daemon) await(ask func() error) error {
	for began := time.Now(); ; {
		if err := ask(); err == nil || time.Since(began) > waitLimit {
			return err
		}
		select {
		case <-d.exited:
			return fmt.Errorf("%v:\n%s", d.cmd.ProcessState, &d.log)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// kill ends the daemon, unless a fault has.
func (d *daemon) kill() {
	_ = d.cmd.Process.Kill()
	<-d.exited
}

// stop shuts the daemon down, which must go well.
func (d *daemon) stop() {
	d.Helper()
	defer time.AfterFunc(waitLimit, func() { _ = d.cmd.Process.Signal(unix.SIGQUIT) }).Stop()
	d.check(d.cmd.Process.Signal(unix.SIGTERM))
	if <-d.exited; !d.cmd.ProcessState.Success() {
		d.Fatalf("%v:\n%s", d.cmd.ProcessState, d.log.Bytes()[max(0, d.log.Len()-4000):])
	}
}

// inspect checks a copy of a database that nobody has open, which leaves the
// recovery of the original to the program, and lends the copy to read.
func (w *world) inspect(database string, read func(*sql.DB) error) error {
	dir, err := os.MkdirTemp(".", "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	copied := filepath.Join(dir, "db")
	for _, suffix := range []string{"", "-wal", "-journal"} {
		data, err := os.ReadFile(database + suffix)
		if err == nil {
			err = os.WriteFile(copied+suffix, data, 0o600)
		}
		if err != nil && (suffix == "" || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	db, err := sql.Open("sqlite", copied+"?_pragma=synchronous(OFF)")
	if err != nil {
		return err
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(w.Context(), "PRAGMA integrity_check").Scan(&verdict); err != nil || verdict != "ok" {
		return errors.Join(fmt.Errorf("%s is damaged: %s", database, verdict), err)
	}
	if read == nil {
		return nil
	}
	return read(db)
}
