package agentbox_test

import (
	"errors"
	"net"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestWhyASandboxWasStoppedReachesThoseWhoJoined(t *testing.T) {
	ctx := t.Context()
	owned := testenv.Acquire(t, nil, agentbox.Request{Keep: "dev", Limits: agentbox.Limits{Disk: 4 << 20}})
	join := func() *agentbox.Lease {
		near, far := net.Pipe()
		go owned.Share(ctx, far)
		joined, err := agentbox.Join(ctx, near)
		if err != nil {
			t.Fatal(err)
		}
		return joined
	}
	busy, idle := join(), join()
	_, ran := busy.Runner().Output(ctx, "sh", "-c", "head -c 8M /dev/zero >big; sleep 60")
	<-busy.Done()
	<-idle.Done()
	for what, err := range map[string]error{"the command": ran, "the owner": owned.Err(), "the busy one": busy.Err(), "the idle one": idle.Err()} {
		if !errors.Is(err, agentbox.ErrDiskLimit) || !errors.Is(err, agentbox.ErrClosed) || len(agentbox.Hints(err)) == 0 {
			t.Errorf("%s got %v, with hints %q", what, err, agentbox.Hints(err))
		}
	}
	if err := idle.Release(ctx); err != nil {
		t.Error(err)
	}
}

func TestAKeptCheckoutKeepsItsWorkWhenItsDiskLimitComesAndGoes(t *testing.T) {
	pool := testenv.Pool(t, agentbox.Config{})
	request := agentbox.Request{Repository: repository(t, pool) + "/main", Mode: agentbox.Fix, Keep: "dev"}
	var got string
	for _, limit := range []int64{0, 1 << 30, 0} {
		request.Limits.Disk = limit
		lease := testenv.Acquire(t, pool, request)
		got = testenv.Sh(t, lease.Runner(), "printf x >>work; cat work")
		if err := lease.Release(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	if got != "xxx" {
		t.Errorf("after three boots the file has %q", got)
	}
}
