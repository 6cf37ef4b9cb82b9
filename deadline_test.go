package agentbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// hold holds a lease, and then gives it a deadline that passes at once.
func hold(t *testing.T, lease *agentbox.Lease) (letGo func()) {
	t.Helper()
	ctx, letGo := context.WithCancel(t.Context())
	succeed(t, lease.Hold(ctx))
	succeed(t, lease.Renew(ctx, time.Millisecond))
	return letGo
}

func awaitExpiry(t *testing.T, lease *agentbox.Lease) {
	t.Helper()
	select {
	case <-lease.Done():
	case <-time.After(time.Minute):
	}
	if !errors.Is(lease.Err(), agentbox.ErrExpired) {
		t.Fatalf("the lease did not expire: %v", lease.Err())
	}
}

func storeRecord(t *testing.T, home string, info agentbox.LeaseInfo) {
	t.Helper()
	data, err := json.Marshal(info)
	succeed(t, err)
	succeed(t, os.WriteFile(filepath.Join(home, "state", "leases", info.ID+".json"), data, 0o600))
}

// sweepAfterSleep has another pool sweep a record that is five hours older than it was.
func sweepAfterSleep(t *testing.T, config agentbox.Config) {
	t.Helper()
	pool := testenv.Pool(t, config)
	leases, err := pool.Leases(t.Context())
	if err != nil || len(leases) != 1 {
		t.Fatal(leases, err)
	}
	info := leases[0]
	info.Created, info.Deadline = info.Created.Add(-5*time.Hour), info.Deadline.Add(-5*time.Hour)
	storeRecord(t, config.Home, info)
	succeed(t, pool.Sweep(t.Context()))
}

func TestAHeldLeaseOutlastsItsDeadlineAndASweep(t *testing.T) {
	for name, reach := range map[string]func(*testing.T, *agentbox.Lease) *agentbox.Lease{
		"owned":  func(_ *testing.T, lease *agentbox.Lease) *agentbox.Lease { return lease },
		"joined": join,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := agentbox.Config{Home: testenv.Home(t)}
			lease := reach(t, testenv.Acquire(t, testenv.Pool(t, config), agentbox.Request{}))
			letGo := hold(t, lease)
			sweepAfterSleep(t, config)
			hold(t, lease)()                           // the end of one hold leaves the other
			testenv.Sh(t, lease.Runner(), "sleep 1.5") // longer than the guest adds to a deadline
			letGo()
			awaitExpiry(t, lease)
		})
	}
}

func TestASweepStopsALiveOwnersLeaseOnceItHasExpired(t *testing.T) {
	for name, quota := range map[string]time.Duration{"not held": 0, "held past the quota": 2 * time.Hour} {
		t.Run(name, func(t *testing.T) {
			mock := &testenv.Mock{Handlers: wire.Handlers{wire.OpRenew: answer(silence, struct{}{})}}
			config := agentbox.Config{Home: testenv.Home(t), Provider: mock, Quota: agentbox.Quota{Lease: quota}}
			lease := testenv.Acquire(t, testenv.Pool(t, config), agentbox.Request{Image: agentbox.Image{Base: agentbox.Scratch}})
			if quota > 0 {
				succeed(t, lease.Hold(t.Context()))
			}
			if sweepAfterSleep(t, config); mock.Running.Load() != 0 {
				t.Error("the sandbox was not stopped")
			}
		})
	}
}

func TestTheQuotaEndsAHeldLeaseAfterANotice(t *testing.T) {
	t.Parallel()
	mock := &testenv.Mock{Handlers: wire.Handlers{wire.OpRenew: answer(silence, struct{}{})}}
	pool := testenv.Pool(t, agentbox.Config{Provider: mock, Quota: agentbox.Quota{Lease: 3 * time.Second}})
	lease := testenv.Acquire(t, pool, agentbox.Request{Image: agentbox.Image{Base: agentbox.Scratch}})
	succeed(t, lease.Hold(t.Context()))
	succeed(t, private.Of(lease).WaitExpiring(t.Context(), 2*time.Second))
	awaitExpiry(t, lease)
	if info := lease.Info(); info.Deadline.Sub(info.Created) > 3*time.Second {
		t.Errorf("the deadline went past the quota: %+v", info)
	}
}

func TestTheNoticeOfExpiryFollowsAnothersRenewal(t *testing.T) {
	lease := testenv.Acquire(t, nil, agentbox.Request{})
	joined, noticed := join(t, lease), make(chan error, 1)
	go func() { noticed <- private.Of(joined).WaitExpiring(t.Context(), 30*time.Minute) }()
	if testenv.Sh(t, joined.Runner(), "true"); len(noticed) > 0 {
		t.Fatalf("the notice came with an hour left: %v", <-noticed)
	}
	succeed(t, lease.Renew(t.Context(), 10*time.Minute))
	succeed(t, <-noticed)
}

func TestASilentGuestCannotProlongAHold(t *testing.T) {
	asked := make(chan struct{}, 8)
	mock := &testenv.Mock{Handlers: wire.Handlers{wire.OpRenew: func(ctx context.Context, c *wire.Call) error {
		asked <- struct{}{}
		return silence(ctx, c)
	}}}
	lease := mustLease(t, mock)
	ctx, letGo := context.WithCancel(t.Context())
	go lease.Hold(ctx) //nolint:errcheck // the guest never answers
	<-asked
	go lease.Renew(t.Context(), time.Millisecond) //nolint:errcheck // nor this
	for time.Until(lease.Info().Deadline) > time.Minute {
		time.Sleep(time.Millisecond)
	}
	letGo()
	awaitExpiry(t, lease)
}

// A remoteMock is reached over a network, and reports each time to live that its guest is given.
type remoteMock struct {
	*testenv.Mock
	told chan time.Duration
}

func newRemoteMock() remoteMock {
	m := remoteMock{told: make(chan time.Duration, 100)}
	note := wire.Unary(func(_ context.Context, r wire.Renew) (struct{}, error) {
		m.told <- r.Remaining
		return struct{}{}, nil
	})
	m.Mock = &testenv.Mock{Handlers: wire.Handlers{wire.OpHello: note, wire.OpRenew: note}}
	return m
}

func (m remoteMock) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	sandbox, err := m.Mock.Create(ctx, spec)
	sandbox.Linger = time.Minute
	return sandbox, err
}

func (m remoteMock) Connect(ctx context.Context, _ string) (io.ReadWriteCloser, error) {
	sandbox, err := m.Mock.Create(ctx, agentbox.Spec{})
	return sandbox.Stream, err
}

func TestAHeldRemoteGuestIsGivenADayAtATime(t *testing.T) {
	mock := newRemoteMock()
	lease := testenv.Acquire(t, testenv.Pool(t, agentbox.Config{Provider: mock}), agentbox.Request{Image: agentbox.Image{Base: agentbox.Scratch}})
	<-mock.told
	expectADay := func(when string) {
		t.Helper()
		select {
		case left := <-mock.told:
			if left.Round(time.Hour) != 24*time.Hour {
				t.Errorf("%s, the guest was given %v", when, left)
			}
		case <-lease.Done():
			t.Fatalf("%s: %v", when, lease.Err())
		}
	}
	hold(t, lease)
	expectADay("on the hold")
	expectADay("on a renewal")
	time.Sleep(time.Until(lease.Info().Deadline))
	mock.Session.Load().Close()
	expectADay("on reconnecting after the deadline")
	succeed(t, lease.Hold(t.Context()))
	expectADay("on a second hold")
	expectADay("as that hold goes on")
}

func TestAnAdoptedLeaseIsNotHeld(t *testing.T) {
	mock, home := newRemoteMock(), testenv.Home(t)
	pool := testenv.Pool(t, agentbox.Config{Home: home, Provider: mock})
	info := agentbox.LeaseInfo{
		ID: "aaaaaaaaaaaaaaaa", Provider: mock.Name(), State: agentbox.Active, Held: true, Linger: time.Minute,
		Created: time.Now(), Deadline: time.Now().Add(time.Hour),
	}
	storeRecord(t, home, info)
	lease, err := private.Of(pool).Adopt(t.Context(), info.ID, agentbox.Network{})
	succeed(t, err)
	if stored, _ := pool.Leases(t.Context()); lease.Info().Held || stored[0].Held || <-mock.told > 2*time.Hour {
		t.Errorf("the dead owner's hold goes on: %+v", stored)
	}
}

// A destroyWatcher calls before ahead of each Destroy.
type destroyWatcher struct {
	agentbox.Provider
	before func()
}

func (w destroyWatcher) Destroy(ctx context.Context, id string) error {
	w.before()
	return w.Provider.Destroy(ctx, id)
}

func TestASandboxThatPreparesAnotherIsHeldWhateverTheQuota(t *testing.T) {
	home := testenv.Home(t)
	observer := testenv.Pool(t, agentbox.Config{Home: home})
	source, seen := repository(t, observer)+"/main", make(chan agentbox.LeaseInfo, 8)
	provider := destroyWatcher{testenv.Local(t, home), func() {
		leases, _ := observer.Leases(context.Background())
		for _, info := range leases {
			if info.Auxiliary {
				seen <- info
			}
		}
	}}
	pool := testenv.Pool(t, agentbox.Config{Home: home, Provider: provider, Quota: agentbox.Quota{Lease: 10 * time.Minute}})
	testenv.Acquire(t, pool, agentbox.Request{Repository: source})
	if info := <-seen; !info.Held || info.Deadline.Sub(info.Created) < time.Hour {
		t.Errorf("its record is %+v", info)
	}
}
