package testenv

import (
	"context"
	"os"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/provider/local"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/home"
)

// Home returns a new folder for $AGENTBOX_HOME, which goes when the test ends.
// Its name is short enough to hold Unix sockets.
func Home(t testing.TB) string {
	t.Helper()
	Program(t, "cmd/agentbox-guest")
	return emptyHome(t)
}

func emptyHome(t testing.TB) string {
	t.Helper()
	home, err := os.MkdirTemp("", "agentbox")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := removeHome(home); err != nil {
			t.Error(err)
		}
	})
	return home
}

// Local returns the local provider for a home.
func Local(t testing.TB, home string) agentbox.Provider {
	t.Helper()
	Program(t, "cmd/agentbox-guest")
	provider, err := local.New(local.Config{Home: home})
	if err != nil {
		t.Fatal(err)
	}
	return provider
}

// Pool returns a pool that is closed when the test ends. Unless config says
// otherwise, it has a new home and the local provider.
func Pool(t testing.TB, config agentbox.Config) *agentbox.Pool {
	t.Helper()
	if _, mock := config.Provider.(*Mock); mock && config.Home == "" {
		config.Home = emptyHome(t)
	} else if config.Home == "" {
		config.Home = Home(t)
	}
	if config.Provider == nil {
		config.Provider = Local(t, config.Home)
	}
	pool, err := agentbox.NewPool(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := pool.Close(); err != nil {
			t.Error(err)
		}
	})
	return pool
}

// Acquire leases a sandbox from pool, or if that is nil from a new one.
func Acquire(t testing.TB, pool *agentbox.Pool, request agentbox.Request) *agentbox.Lease {
	t.Helper()
	if pool == nil {
		pool = Pool(t, agentbox.Config{})
	}
	lease, err := pool.Acquire(t.Context(), request)
	if err != nil {
		t.Fatal(err, agentbox.Hints(err))
	}
	return lease
}

// Sh runs a script that must succeed, and returns its stdout.
func Sh(t testing.TB, runner *agentbox.Runner, script string, args ...string) string {
	t.Helper()
	result, err := runner.Run(t.Context(), agentbox.Command{Args: append([]string{"sh", "-ec", script, "sh"}, args...)})
	if err == nil {
		err = result.Err()
	}
	if err != nil {
		t.Fatalf("%s\n%s%v", script, result.Stdout, err)
	}
	return string(result.Stdout)
}

// removeHome deletes a home in which a kept sandbox's other users may own files.
func removeHome(dir string) error {
	program, _ := home.Program("agentbox-guest") // a test without it has no such files
	return owners.Remove(context.Background(), idrange.Helper{Program: program}, dir)
}
