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
	// networkTimeout is how long the server may go without answering at the network level.
	networkTimeout = 10 * time.Second
	// A replica that stalls in a transaction loses its locks after this long.
	idleSetting, idleTime = "idle_in_transaction_session_timeout", "5s"
	migrationLock         = 0x6167656e74626f78 // "agentbox"
)

func openPostgres(location string) (db *sql.DB, name string, err error) {
	config, err := parsePostgres(strings.TrimSpace(location))
	if err != nil {
		return nil, "", fault.Hint(fault.Inputf("read the database's URL: %v", err),
			"write postgres://USER:PASSWORD@HOST/NAME, with / ? # @ % & in a password percent-encoded, or give the password in PGPASSWORD")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, networkTimeout)
	config.RuntimeParams[idleSetting] = cmp.Or(config.RuntimeParams[idleSetting], idleTime)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "agentbox")
	config.DialFunc = (&net.Dialer{KeepAlive: networkTimeout / 2, Control: setUserTimeout}).DialContext
	return stdlib.OpenDB(*config), fmt.Sprintf("%q at %s", config.Database, config.Host), nil
}

// parsePostgres parses a URL. Its errors quote nothing of it, as the password could be
// anywhere in it.
func parsePostgres(location string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(location, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("it does not start with postgres://")
	}
	// After an unescaped / or ? the rest of a password would be taken for a name, and shown in
	// errors.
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

// setUserTimeout makes a connection fail when its packets are lost. Linux would otherwise
// retransmit them for a quarter of an hour.
func setUserTimeout(network, _ string, conn syscall.RawConn) error {
	const tcpUserTimeout = 18
	if runtime.GOOS != "linux" || network == "unix" {
		return nil
	}
	return conn.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, int(networkTimeout.Milliseconds())) // gVisor may lack it
	})
}

// withMigrationLock runs do while holding a lock that excludes other replicas. do must use
// other connections.
func (db *DB) withMigrationLock(ctx context.Context, do func() error) error {
	return db.Write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `SELECT set_config($1, '10min', TRUE), pg_advisory_xact_lock($2)`, idleSetting, migrationLock); err != nil {
			return fmt.Errorf("wait for other replicas to migrate: %w", err)
		}
		return do()
	})
}
