package engines

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// nobody runs the server in the place of root, whom it refuses.
const nobody = 65534

// A Database is a PostgreSQL server that listens only on a socket in its own folder.
type Database struct {
	URL      string // with the password
	Password string
	Socket   string

	programs, dir string
	server        *exec.Cmd // nil while it is stopped
}

// PostgreSQL starts Debian's PostgreSQL, or else the one on PATH. It needs no root.
func PostgreSQL(ctx context.Context) (_ *Database, err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		path, err := exec.LookPath("initdb")
		if err != nil {
			return nil, fmt.Errorf("find PostgreSQL: %w", err)
		}
		found = []string{path}
	}
	d := &Database{Password: rand.Text(), programs: filepath.Dir(found[len(found)-1])}
	if d.dir, err = os.MkdirTemp("/tmp", "postgres-"); err != nil {
		return nil, err
	}
	d.Socket = filepath.Join(d.dir, ".s.PGSQL.5432")
	d.URL = "postgres://agentbox:" + d.Password + "@/postgres?port=5432&host=" + url.QueryEscape(d.dir)
	if err := d.create(ctx); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Database) create(ctx context.Context) error {
	password := filepath.Join(d.dir, "password")
	err := os.WriteFile(password, []byte(d.Password), 0o644)
	if err == nil && os.Getuid() == 0 {
		err = os.Chown(d.dir, nobody, nobody)
	}
	if err != nil {
		return err
	}
	initdb := d.command("initdb", "-D", "data", "-U", "agentbox", "-A", "scram-sha-256", "--pwfile", password, "-E", "UTF8", "--no-locale", "--no-sync")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	return d.Start(ctx)
}

func (d *Database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(d.programs, program), args...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = d.dir, []string{"LC_ALL=C"}, endsWithParent()
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Start starts a stopped server again, and waits until it answers.
func (d *Database) Start(ctx context.Context) error {
	log, err := os.Create(filepath.Join(d.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server := d.command("postgres", "-D", "data", "-k", d.dir, "-h", "", "-N", "300", "-c", "fsync=off")
	server.Stderr = log
	if err := server.Start(); err != nil {
		return err
	}
	d.server = server
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for d.command("pg_isready", "-h", d.dir, "-U", "agentbox").Run() != nil {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			written, _ := os.ReadFile(log.Name())
			return fmt.Errorf("start PostgreSQL: %w: %s", ctx.Err(), written)
		}
	}
	return nil
}

// Stop ends the server as a crash would, so that Start has to recover.
func (d *Database) Stop() {
	if d.server != nil {
		_ = d.server.Process.Signal(syscall.SIGQUIT) // it may have ended already
		_ = d.server.Wait()
		d.server = nil
	}
}

// Close stops the server and removes its files.
func (d *Database) Close() error {
	d.Stop()
	return os.RemoveAll(d.dir)
}
