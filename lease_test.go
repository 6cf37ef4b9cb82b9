package agentbox_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

func TestABadRequestIsRefusedByName(t *testing.T) {
	home, work := testenv.Home(t), t.TempDir()
	pool := testenv.Pool(t, agentbox.Config{Home: home})
	if err := errors.Join(os.Symlink("/etc/hostname", work+"/link"), os.Mkdir(work+"/sub", 0o755)); err != nil {
		t.Fatal(err)
	}
	nested := func(name string) []agentbox.Mount {
		return []agentbox.Mount{{Source: work, Target: "/w", Access: agentbox.ReadWrite}, {Source: work + "/" + name, Target: "/w/" + name}}
	}
	for want, request := range map[string]agentbox.Request{
		`mode "god"`:          {Mode: "god"},
		"cpus NaN":            {Limits: agentbox.Limits{CPUs: math.NaN()}},
		"memory of 5 bytes":   {Limits: agentbox.Limits{Memory: 5}},
		"cannot be negative":  {Duration: -1},
		`name "../x"`:         {Keep: "../x"},
		"names no repository": {Commit: "main"},
		"cannot start with":   {Repository: ".", Commit: "--upload-pack=x"},
		"a credential":        {Repository: "https://hunter2@example.com/r.git"},
		"not in a git":        {Repository: work},
		"agentbox's state":    {Mounts: []agentbox.Mount{{Source: home, Target: "/h"}}},
		"want an absolute":    {Mounts: []agentbox.Mount{{Source: work, Target: "w"}}},
		"behind a link":       {Mounts: nested("link")},
	} {
		_, err := pool.Acquire(t.Context(), request)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || fault.Status(err) != fault.StatusInput {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	testenv.Acquire(t, pool, agentbox.Request{Mounts: nested("sub")})
}

func join(t *testing.T, lease *agentbox.Lease) *agentbox.Lease {
	near, far := net.Pipe()
	go lease.Share(context.Background(), far)
	t.Cleanup(func() { near.Close() })
	joined, err := agentbox.Join(t.Context(), near)
	if err != nil {
		t.Fatal(err)
	}
	return joined
}

func TestAJoinedLeaseIsTheSameLease(t *testing.T) {
	pool := testenv.Pool(t, agentbox.Config{Quota: agentbox.Quota{Lease: 3 * time.Hour}})
	lease := testenv.Acquire(t, pool, agentbox.Request{})
	first, second := join(t, lease), join(t, lease)
	testenv.Sh(t, first.Runner(), "echo shared > note")
	if got, err := lease.Runner().ReadFile(t.Context(), "note"); string(got) != "shared\n" {
		t.Errorf("read %q, %v", got, err)
	}
	if err := first.Renew(t.Context(), 2*time.Hour); err != nil || time.Until(lease.Info().Deadline) < 90*time.Minute {
		t.Errorf("the deadline is %v after %v", lease.Info().Deadline, err)
	}
	if err := first.Renew(t.Context(), 4*time.Hour); err == nil {
		t.Error("a joined lease was renewed past the quota")
	}
	if err := errors.Join(first.Release(t.Context()), first.Release(t.Context())); err != nil {
		t.Fatal(err)
	}
	<-second.Done()
	if left, _ := pool.Leases(t.Context()); len(left) != 0 || !errors.Is(second.Err(), agentbox.ErrReleased) {
		t.Errorf("%d leases are left, and the other holder was told %v", len(left), second.Err())
	}
}

func TestAJoinedLeaseLearnsOfExpiry(t *testing.T) {
	lease := testenv.Acquire(t, nil, agentbox.Request{})
	joined := join(t, lease)
	_ = lease.Renew(t.Context(), time.Millisecond) // it may expire before the guest has answered
	if <-joined.Done(); !errors.Is(joined.Err(), agentbox.ErrExpired) {
		t.Errorf("got %v", joined.Err())
	}
}

// A flakyLine is a provider whose streams can be cut, in front of a real one.
type flakyLine struct {
	agentbox.Provider
	guest *wire.Session
	lines chan io.Closer
}

func (f *flakyLine) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	sandbox, err := f.Provider.Create(ctx, spec)
	if err != nil {
		return sandbox, err
	}
	f.guest, sandbox.Linger = wire.Client(sandbox.Stream), time.Minute
	sandbox.Stream, err = f.Connect(ctx, spec.ID)
	return sandbox, err
}

func (f *flakyLine) Connect(context.Context, string) (io.ReadWriteCloser, error) {
	near, far := net.Pipe()
	go wire.Server(far).Serve(wire.Handlers{"": f.guest.Forward})
	f.lines <- far
	return near, nil
}

func TestALostStreamFailsItsCallsAndIsReplaced(t *testing.T) {
	home := testenv.Home(t)
	provider := &flakyLine{Provider: testenv.Local(t, home), lines: make(chan io.Closer, 8)}
	prepared, err := testenv.Pool(t, agentbox.Config{Home: home}).Prepare(t.Context(), agentbox.Image{})
	if err != nil {
		t.Fatal(err)
	}
	lease := testenv.Acquire(t, testenv.Pool(t, agentbox.Config{Home: home, Provider: provider}), agentbox.Request{Image: prepared})
	runner := lease.Runner()
	process, err := runner.Start(t.Context(), agentbox.Command{
		Args: []string{"sh", "-c", "echo >>runs; until [ -e go ]; do sleep 0.01; done; wc -l <runs"}, Background: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	(<-provider.lines).Close()
	if _, err := process.Wait(); !errors.Is(err, agentbox.ErrClosed) {
		t.Fatalf("the call in flight gave %v", err)
	}
	id := process.ID()
	for process, err = nil, agentbox.ErrClosed; errors.Is(err, agentbox.ErrClosed) && lease.Err() == nil; time.Sleep(time.Millisecond) {
		process, err = runner.Attach(t.Context(), id, agentbox.Streams{})
	}
	if err != nil {
		t.Fatal(err)
	}
	testenv.Sh(t, runner, "touch go")
	if result, err := process.Wait(); err != nil || string(result.Stdout) != "1\n" {
		t.Errorf("the command ran %q times, %v", result.Stdout, err)
	}
}

func TestLeasesOfFormat1AreReadAndSwept(t *testing.T) {
	home := testenv.Home(t)
	if err := os.CopyFS(filepath.Join(home, "state", "leases"), os.DirFS("testdata/leases-v1")); err != nil {
		t.Fatal(err)
	}
	pool := testenv.Pool(t, agentbox.Config{Home: home})
	got, err := pool.Leases(t.Context())
	created := time.Date(2026, 12, 1, 9, 0, 0, 0, time.UTC)
	if diff := cmp.Diff([]agentbox.LeaseInfo{{
		ID: "c5n7p2d4f6h3j2k4", Provider: "local", State: agentbox.Active, Task: "Review the change",
		Repository: "https://example.com/team/api.git", Commit: "3f786850e387550fdab836ed7e6dc881de23001b",
		Mode: agentbox.Suggest, Dir: agentbox.DefaultDir, Keep: "review", NotApplied: []string{"processes"},
		Limits:  agentbox.Limits{CPUs: 1.5, Memory: 1 << 30, Command: time.Minute, Output: 1 << 20},
		Created: created, Deadline: created.Add(time.Hour),
	}}, got); diff != "" || err != nil {
		t.Fatal(diff, err)
	}
	torn := filepath.Join(home, "state", "leases", "aaaaaaaaaaaaaaaa.json")
	if err := errors.Join(os.WriteFile(torn, nil, 0o600), pool.Sweep(t.Context())); err != nil {
		t.Fatal(err)
	}
	if left, err := pool.Leases(t.Context()); len(left) != 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
}
