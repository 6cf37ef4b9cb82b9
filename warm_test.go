package agentbox_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

// spares waits until count sandboxes are in the warm pool, none of them gone, and returns their ids.
func spares(t *testing.T, pool *agentbox.Pool, count int, gone ...string) (ids []string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		leases, err := pool.Leases(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		ids = nil
		for _, l := range leases {
			if l.Auxiliary && l.State == agentbox.Active && !slices.Contains(gone, l.ID) {
				ids = append(ids, l.ID)
			}
		}
		if len(ids) == count {
			return ids
		}
	}
	t.Fatalf("the warm pool has %q, want %d", ids, count)
	return nil
}

func warmPool(t *testing.T, config agentbox.Config, count int) *agentbox.Pool {
	t.Helper()
	pool := testenv.Pool(t, config)
	if err := pool.Warm(t.Context(), agentbox.Request{}, count); err != nil {
		t.Fatal(err)
	}
	return pool
}

// acquireSpare leases the pool's only spare. Its record is stored a moment before
// it is on offer, and until then a request gets a new sandbox.
func acquireSpare(t *testing.T, pool *agentbox.Pool, request agentbox.Request) *agentbox.Lease {
	t.Helper()
	waiting := spares(t, pool, 1)[0]
	for range 20 {
		lease := testenv.Acquire(t, pool, request)
		if lease.ID() == waiting {
			return lease
		} else if err := lease.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	t.Fatal("the spare is never handed out")
	return nil
}

func TestAWarmSandboxServesOneLeaseOnThatLeasesTerms(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	defer origin.Close()
	fetch := "curl -sf http://origin.test" + origin.URL[strings.LastIndex(origin.URL, ":"):] + " || echo refused"
	hosts := []string{"origin.test=127.0.0.1"}
	pool := warmPool(t, agentbox.Config{}, 1)

	first := acquireSpare(t, pool, agentbox.Request{Task: "first", Duration: 3 * time.Hour, Network: agentbox.Network{Hosts: hosts, Allow: []string{"origin.test"}}})
	if info := first.Info(); info.Task != "first" || info.Auxiliary || info.Deadline.Sub(info.Created) != 3*time.Hour {
		t.Errorf("the lease is %+v", info)
	}
	if got := testenv.Sh(t, first.Runner(), "touch /tmp/used; "+fetch); got != "reached" {
		t.Errorf("with a rule: %q", got)
	}
	if err := first.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	second := acquireSpare(t, pool, agentbox.Request{Network: agentbox.Network{Hosts: hosts}})
	if got := testenv.Sh(t, second.Runner(), "ls /tmp; "+fetch); got != "refused\n" || second.ID() == first.ID() {
		t.Errorf("the next lease, without a rule: %q", got)
	}
	short := acquireSpare(t, pool, agentbox.Request{Duration: 50 * time.Millisecond})
	if <-short.Done(); !errors.Is(short.Err(), agentbox.ErrExpired) {
		t.Errorf("a short lease ended with %v", short.Err())
	}
}

func TestARequestOfAnotherShapeLeavesTheWarmPoolAlone(t *testing.T) {
	pool := warmPool(t, agentbox.Config{}, 1)
	waiting := spares(t, pool, 1)[0]
	for _, request := range []agentbox.Request{
		{Image: agentbox.Image{Env: []string{"A=b"}}}, {Limits: agentbox.Limits{Command: time.Hour}}, {Mode: agentbox.Observe}, {Dir: "/work"},
		{Mounts: []agentbox.Mount{{Source: t.TempDir(), Target: "/data"}}}, {Keep: "kept"},
	} {
		if testenv.Acquire(t, pool, request).ID() == waiting {
			t.Fatalf("%+v got a sandbox that was started for another request", request)
		}
	}
	acquireSpare(t, pool, agentbox.Request{})
	if err := pool.Warm(t.Context(), agentbox.Request{Keep: "kept"}, 1); err == nil || !strings.Contains(err.Error(), "cannot be started ahead") {
		t.Errorf("warming a kept sandbox: %v", err)
	}
}

func TestTheQuotaHoldsForWarmSandboxesAndCostsNone(t *testing.T) {
	pool := warmPool(t, agentbox.Config{Quota: agentbox.Quota{Active: 1}}, 1)
	held := acquireSpare(t, pool, agentbox.Request{})
	waiting := spares(t, pool, 1)[0]
	for range 20 {
		if _, err := pool.Acquire(t.Context(), agentbox.Request{}); !errors.Is(err, agentbox.ErrQuota) {
			t.Fatalf("over the quota: %v", err)
		}
	}
	if err := held.Release(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := acquireSpare(t, pool, agentbox.Request{}).ID(); got != waiting {
		t.Errorf("the refusals cost the spare %s", waiting)
	}
}

func TestTheWarmPoolReplacesItsDeadAndEndsWithThePool(t *testing.T) {
	home := testenv.Home(t)
	provider := testenv.Local(t, home)
	pool := warmPool(t, agentbox.Config{Home: home, Provider: provider}, 2)
	dead := spares(t, pool, 2)[0]
	if err := testenv.Local(t, home).Stop(t.Context(), dead); err != nil {
		t.Fatal(err)
	}
	spares(t, pool, 2, dead)
	if err := pool.Close(); err != nil {
		t.Fatal(err)
	}
	if left, err := pool.Leases(t.Context()); len(left) > 0 || err != nil {
		t.Errorf("after Close: %+v, %v", left, err)
	}
}
