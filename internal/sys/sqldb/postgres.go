package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/agentbox/agentbox/internal/fault"
)

const (
	// silence is how long a server may leave the network without an answer.
	silence = 10 * time.Second
	// A replica that stops in a transaction has its locks taken away after this long.
	idleSetting, idleTime = "idle_in_transaction_session_timeout", "5s"
	migrationLock         = 0x6167656e74626f78 // "agentbox"
)

func openPostgres(location string) (db *sql.DB, name string, err error) {
	config, err := parsePostgres(strings.TrimSpace(location))
	if err != nil {
		return nil, "", fault.Hint(fault.Inputf("read the database's URL: %v", err),
			"write postgres://USER:PASSWORD@HOST/NAME, with / ? # @ % & in a password percent-encoded, or give the password in PGPASSWORD")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, silence)
	config.RuntimeParams[idleSetting] = cmp.Or(config.RuntimeParams[idleSetting], idleTime)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "agentbox")
	config.DialFunc = (&net.Dialer{KeepAlive: silence / 2, Control: giveUpOnSilence}).DialContext
	return stdlib.OpenDB(*config), fmt.Sprintf("%q at %s", config.Database, config.Host), nil
}

// parsePostgres quotes nothing of a URL that it refuses, as the password could be anywhere in it.
func parsePostgres(location string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(location, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("it does not start with postgres://")
	}
	// After a stray / or ? the rest of a password would be taken for a name, and shown.
	end := strings.IndexAny(rest, "/?#")
	if _, err := url.Parse(location); err != nil || end >= 0 && strings.ContainsAny(rest[end:], "@#") {
		return nil, errors.New("it is malformed")
	}
	config, err := pgx.ParseConfig(location)
	if failure, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		failure.ConnString = "postgres://..."
	}
	return config, err
}

// giveUpOnSilence ends a connection whose packets are lost, which Linux would
// otherwise go on sending for a quarter of an hour.
func giveUpOnSilence(network, _ string, conn syscall.RawConn) error {
	const tcpUserTimeout = 18
	if runtime.GOOS != "linux" || network == "unix" {
		return nil
	}
	return conn.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, int(silence.Milliseconds())) // gVisor may lack it
	})
}

// alone runs do, on other connections, while no other replica does.
func (db *DB) alone(ctx context.Context, do func() error) error {
	return db.Write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SELECT set_config($1, '10min', TRUE), pg_advisory_xact_lock($2)`, idleSetting, migrationLock); err != nil {
			return fmt.Errorf("wait for other replicas to migrate: %w", err)
		}
		return do()
	})
}
