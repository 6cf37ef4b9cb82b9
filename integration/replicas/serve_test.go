//go:build integration

package replicas

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
	"github.com/agentbox/agentbox/internal/testenv"
)

const token, quota = "a-token-for-testing-replicas", 5

func connect(r *replica) *client.Client {
	r.await()
	c, err := client.New(client.Config{URL: "http://" + r.address, Token: token})
	check(r.t, err)
	r.t.Cleanup(func() { c.Close() })
	return c
}

// works reports whether a command runs in a lease.
func works(ctx context.Context, c *client.Client, lease string) bool {
	var result struct{ Stdout string }
	err := c.Do(ctx, "POST", "/v1/leases/"+lease+"/commands", map[string]any{"args": []string{"echo", lease}}, &result)
	return err == nil && result.Stdout == lease+"\n"
}

// running reports whether a process of this machine has these arguments.
func running(args string) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); string(line) == args {
			return true
		}
	}
	return false
}

func TestServersKeepQuotasAndTakeLeasesOver(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "cmd/agentbox-guest")
	// With one home, each replica is able to destroy the other's sandboxes.
	d, home, config := postgres(t), testenv.Home(t), filepath.Join(t.TempDir(), "server.yaml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, "takeover: 3s\ndrain: 1s\nquota: {leases: %d, memory: 100g}\n", quota), 0o600))
	a, b := start(t, d, home, "serve", "--config", config), start(t, d, home, "serve", "--config", config)
	atA, atB, db := connect(a), connect(b), sqldbtest.Open(t, d.URL)
	count := func(where string, args ...any) (n int) {
		if db.QueryRow(`SELECT COUNT(*) FROM server_leases `+where, args...).Scan(&n) != nil {
			return -1
		}
		return n
	}
	race := func(clients ...*client.Client) {
		t.Helper()
		var racers sync.WaitGroup
		var won sync.Map
		var granted atomic.Int32
		for i := range 4 * quota {
			racers.Go(func() {
				if lease, err := clients[i%len(clients)].Create(t.Context(), client.Order{}); err == nil {
					won.Store(lease.ID, granted.Add(1))
				} else if !errors.Is(err, agentbox.ErrQuota) {
					t.Error(err)
				}
			})
		}
		if racers.Wait(); granted.Load() != quota {
			t.Errorf("%d leases were granted under a quota of %d", granted.Load(), quota)
		}
		for id := range won.Range {
			check(t, clients[0].Release(t.Context(), id.(string)))
		}
	}
	race(atA, atB)

	// hold returns a lease with a process that is known by its arguments.
	hold := func(c *client.Client) (id, process string) {
		eventually(t, "a lease", func() bool {
			lease, err := c.Create(t.Context(), client.Order{})
			id = lease.ID
			return err == nil
		})
		seconds := fmt.Sprint(time.Now().UnixMicro())
		process = "sleep\x00" + seconds + "\x00"
		lease, err := c.Open(t.Context(), id)
		check(t, err)
		_, err = lease.Runner().Spawn(t.Context(), agentbox.Command{Args: []string{"sleep", seconds}})
		check(t, err)
		eventually(t, "its process", func() bool { return running(process) })
		return id, process
	}
	takenOver := func(id, process string) {
		t.Helper()
		eventually(t, "b to end a's lease", func() bool { return count(`WHERE id = $1`, id) == 0 && !running(process) })
	}
	churn := func(c *client.Client) *load {
		return repeat(t, 2, 100*time.Millisecond, func(ctx context.Context) bool {
			lease, err := c.Create(ctx, client.Order{Request: agentbox.Request{Duration: 10 * time.Second}})
			return err == nil && works(ctx, c, lease.ID) && c.Release(ctx, lease.ID) == nil
		})
	}
	kept, keptProcess := hold(atB)
	id, process := hold(atA)
	fenced, fencedProcess := hold(atA)
	onA, onB := churn(atA), churn(atB)
	repeat(t, 1, 20*time.Millisecond, func(context.Context) bool {
		if n := count(""); n > quota {
			t.Errorf("%d leases under a quota of %d", n, quota)
		}
		return true
	})
	survives := func(what string) {
		t.Helper()
		onB.goesOn("after " + what)
		if !running(keptProcess) {
			t.Fatalf("b's sandbox did not survive %s", what)
		}
	}
	onA.goesOn("at first")

	// An outage longer than the time-out deposes nobody.
	d.Stop()
	time.Sleep(4 * time.Second)
	if err := atA.Release(t.Context(), fenced); err == nil || !strings.Contains(err.Error(), "confirm that this replica is alive") {
		t.Errorf("a replica with no database was asked to destroy a sandbox, and said: %v", err)
	}
	check(t, d.Start(t.Context()))
	onA.goesOn("after the database's crash")
	survives("the database's crash")
	if !running(process) {
		t.Fatal("a's sandbox did not survive the database's crash")
	}

	a.signal(syscall.SIGSTOP)
	takenOver(id, process)
	takenOver(fenced, fencedProcess)
	a.signal(syscall.SIGCONT)
	onA.goesOn("after the pause")
	survives("a's pause")

	id, process = hold(atA)
	mend := a.cutOff()
	takenOver(id, process)
	mend()
	onA.goesOn("after the cut")
	survives("a's cut")
	if !works(t.Context(), atA, kept) {
		t.Error("a does not relay to b's lease")
	}

	id, process = hold(atA)
	a.signal(syscall.SIGKILL)
	takenOver(id, process)
	survives("a's death")

	onA.stop()
	onB.stop()
	check(t, atB.Release(t.Context(), kept))
	eventually(t, "the whole quota to be free", func() bool { return count("") == 0 })
	race(atB)
}
