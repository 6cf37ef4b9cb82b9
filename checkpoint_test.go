package agentbox_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/testenv"
)

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func failure[T any](_ T, err error) error { return err }

// inSandbox runs a script in a lease of its own.
func inSandbox(t *testing.T, pool *agentbox.Pool, request agentbox.Request, script string) string {
	t.Helper()
	lease := testenv.Acquire(t, pool, request)
	out := testenv.Sh(t, lease.Runner(), script)
	is(t, lease.Release(t.Context()), nil)
	return out
}

func checkpoint(t *testing.T, pool *agentbox.Pool, keep, label string) agentbox.Checkpoint {
	t.Helper()
	c, err := pool.Checkpoint(t.Context(), keep, label)
	is(t, err, nil)
	return c
}

func checkpointIDs(t *testing.T, pool *agentbox.Pool, keep string) (ids []string) {
	t.Helper()
	all, err := pool.Checkpoints(t.Context(), keep)
	is(t, err, nil)
	for _, c := range all {
		ids = append(ids, c.ID)
	}
	return ids
}

// savedFiles lists all that a home has for checkpoints.
func savedFiles(home string) []string {
	histories, _ := filepath.Glob(home + "/state/saved/*")
	copies, _ := filepath.Glob(home + "/state/local-saved/*")
	return append(histories, copies...)
}

func TestAForkHasEveryKindOfFileAsItWas(t *testing.T) {
	pool, ctx := testenv.Pool(t, agentbox.Config{}), t.Context()
	lease := testenv.Acquire(t, pool, agentbox.Request{Keep: "dev"})
	testenv.Sh(t, lease.Runner(), `
		mkdir -p made/shut/inner; cd made
		echo secret >unreadable; echo deep >shut/inner/file; ln shut/inner/file twin; chmod 0 unreadable shut
		ln -s /etc/passwd link; mkfifo pipe; : >empty; echo odd >"$(printf 'new\nline\377')"
		truncate -s 1T huge; echo end >>huge; truncate -s 3M holes; head -c 5M /dev/urandom >large
		touch -d '1999-01-02 03:04:05.123456789' empty; touch -h -d 2001-01-01 link; chmod 1750 .
		sudo rm -r /etc/debian_version /usr/share/common-licenses; sudo mkdir /usr/share/common-licenses`)
	const describe = `sudo sh -ec 'find made /usr/share/common-licenses ! -type d -printf "%p %M %n %s %T@ %l\n" -o -printf "%p %M %T@\n" | sort
		cd made; cat unreadable shut/inner/file; cksum large holes; tail -c 4 huge; ls /etc; test $(du -sm . | cut -f1) -lt 7'`
	want := testenv.Sh(t, lease.Runner(), describe)
	is(t, pool.Fork(ctx, "dev", "", "fork"), nil)
	is(t, lease.Release(ctx), nil)
	is(t, pool.Remove(ctx, "dev"), nil)

	fork := testenv.Acquire(t, pool, agentbox.Request{Keep: "fork"}).Runner()
	if diff := cmp.Diff(want, testenv.Sh(t, fork, describe)); diff != "" {
		t.Error(diff)
	}
	// Neither would work if the files were a lower layer of the overlay.
	got := testenv.Sh(t, fork, `perl -e 'rename "made", "moved" or die $!'; echo more >>moved/twin; sudo cat moved/shut/inner/file`)
	if got != "deep\nmore\n" {
		t.Errorf("the other name of a hard link has %q", got)
	}
}

func TestACheckpointSeesOneInstantAndTheWorkloadDoesNotNotice(t *testing.T) {
	home := testenv.Home(t)
	pool, other, ctx := testenv.Pool(t, agentbox.Config{Home: home}), testenv.Pool(t, agentbox.Config{Home: home}), t.Context()
	runner := testenv.Acquire(t, pool, agentbox.Request{Keep: "dev"}).Runner()
	// The counter in a is never behind the one in z, and many files lie between them.
	testenv.Sh(t, runner, `seq -f m%g 300 | xargs touch
		perl -e 'if ($job = fork) { waitpid $job, 2; open F, ">noticed"; exit }
			open A, ">a"; open Z, ">z"; for (;;) { $n++; for $f (A, Z) { sysseek $f, 0, 0; syswrite $f, sprintf "%012d", $n } }' >/dev/null 2>&1 &
		sleep 600 >/dev/null 2>&1 & kill -STOP $!; echo $! >stopped
		until test -s z; do sleep 0.01; done`)
	for i := range 4 {
		name := fmt.Sprint("fork", i)
		is(t, other.Fork(ctx, "dev", checkpoint(t, other, "dev", "").ID, name), nil)
		inSandbox(t, pool, agentbox.Request{Keep: name}, `d=$(expr $(cat a) - $(cat z) || :); test $d = 0 -o $d = 1`)
	}
	testenv.Sh(t, runner, `was=$(cat z); while test $(cat z) = $was; do sleep 0.01; done
		test ! -e noticed; grep -q '^State:.T' /proc/$(cat stopped)/status`)
}

// A stalling provider calls during in the place of saving.
type stalling struct {
	agentbox.Checkpointer
	during func() error
}

func (s stalling) Save(context.Context, string, string, string) (agentbox.Saved, error) {
	return agentbox.Saved{}, s.during()
}

func TestTheWorkloadGoesOnWhenTheAskerHasGone(t *testing.T) {
	home := testenv.Home(t)
	runner := testenv.Acquire(t, testenv.Pool(t, agentbox.Config{Home: home}), agentbox.Request{Keep: "dev"}).Runner()
	testenv.Sh(t, runner, `mkfifo ask; (cat ask >/dev/null; echo alive >ask) >/dev/null 2>&1 &`)
	provider := lesser{Provider: testenv.Local(t, home)}
	provider.can = provider.Provider.Capabilities()
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	provider.can.Checkpoints = stalling{provider.can.Checkpoints, func() error {
		leave() // which aborts the call, as the asker's death does
		testenv.Sh(t, runner, `echo >ask; test "$(cat ask)" = alive`)
		return nil
	}}
	asker := testenv.Pool(t, agentbox.Config{Home: home, Provider: provider})
	is(t, failure(asker.Checkpoint(ctx, "dev", "")), context.Canceled)
	if ids := checkpointIDs(t, asker, "dev"); len(ids) > 0 {
		t.Errorf("a checkpoint that was not paused to its end is listed: %v", ids)
	}
}

// A failing provider starts sandboxes, and then says that it could not.
type failing struct{ agentbox.Provider }

func (f failing) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	if made, err := f.Provider.Create(ctx, spec); err == nil {
		made.Stream.Close()
	}
	return agentbox.Sandbox{}, agentbox.ErrUnavailable
}

func TestARestoreIsWholeAfterAStartThatFailed(t *testing.T) {
	home := testenv.Home(t)
	pool, ctx := testenv.Pool(t, agentbox.Config{Home: home}), t.Context()
	dev := agentbox.Request{Keep: "dev", Repository: repository(t, pool) + "/main", Mode: agentbox.Fix}
	inSandbox(t, pool, dev, "echo 1 | tee in-checkout >/tmp/own")
	first := checkpoint(t, pool, "dev", "")
	inSandbox(t, pool, dev, "echo 2 | tee in-checkout >/tmp/own")
	is(t, pool.Restore(ctx, "dev", first.ID), nil)

	is(t, failure(testenv.Pool(t, agentbox.Config{Home: home, Provider: failing{testenv.Local(t, home)}}).Acquire(ctx, dev)), agentbox.ErrUnavailable)
	half, _ := filepath.Glob(home + "/state/local/*/files/root/tmp/own")
	if len(half) != 1 || os.Remove(half[0]) != nil {
		t.Fatal("could not spoil", half)
	}
	is(t, pool.RemoveCheckpoint(ctx, first.ID), nil)
	if got := inSandbox(t, pool, dev, "cat in-checkout /tmp/own; echo 3 >/tmp/own"); got != "1\n1\n" {
		t.Errorf("after the restore the files have %q", got)
	}
	if got := inSandbox(t, pool, dev, "cat /tmp/own"); got != "3\n" {
		t.Errorf("the restore was done again: the file has %q", got)
	}
	is(t, pool.Remove(ctx, "dev"), nil)
	if left := savedFiles(home); len(left) > 0 {
		t.Errorf("Remove left %q", left)
	}
}

func TestCheckpointsAndForksShareWhatHasNotChanged(t *testing.T) {
	pool, ctx := testenv.Pool(t, agentbox.Config{}), t.Context()
	inSandbox(t, pool, agentbox.Request{Keep: "dev"}, "head -c 5M /dev/urandom >large; head -c 3M /dev/urandom >small")
	checkpoint(t, pool, "dev", "")
	is(t, pool.Fork(ctx, "dev", checkpoint(t, pool, "dev", "").ID, "fork"), nil)
	inSandbox(t, pool, agentbox.Request{Keep: "fork"}, "echo >new")
	checkpoint(t, pool, "fork", "")
	for _, name := range []string{"dev", "fork"} {
		if bytes, _, err := pool.DiskUsage(ctx, name); err != nil || bytes>>20 != 16 {
			t.Errorf("%s takes %d MiB, want 8 for its files and 8 for its checkpoints: %v", name, bytes>>20, err)
		}
	}
}

func TestCheckpointsStayWithinTwiceTheDiskLimit(t *testing.T) {
	pool, ctx := testenv.Pool(t, agentbox.Config{}), t.Context()
	fill := func() {
		inSandbox(t, pool, agentbox.Request{Keep: "dev", Limits: agentbox.Limits{Disk: 4 << 20}}, "head -c 3M /dev/urandom >file")
	}
	var taken []string
	for _, label := range []string{"first", "", "second"} {
		fill()
		taken = append(taken, checkpoint(t, pool, "dev", label).ID)
	}
	fill()
	is(t, failure(pool.Checkpoint(ctx, "dev", "")), agentbox.ErrQuota)
	if got := checkpointIDs(t, pool, "dev"); !slices.Equal(got, []string{taken[0], taken[2]}) {
		t.Errorf("of %v there are %v, want the two with labels", taken, got)
	}
	if bytes, _, _ := pool.DiskUsage(ctx, "dev"); bytes>>20 != 9 {
		t.Errorf("it takes %d MiB, want 9", bytes>>20)
	}
	_, err := pool.Acquire(ctx, agentbox.Request{From: taken[0], Limits: agentbox.Limits{Disk: 2 << 20}})
	if err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("starting with more than the limit gave %v", err)
	}
	is(t, pool.Restore(ctx, "dev", taken[0]), nil)
}

func TestOnlyCheckpointsWithoutALabelMakeRoomOrExpire(t *testing.T) {
	home := testenv.Home(t)
	pool, ctx := testenv.Pool(t, agentbox.Config{Home: home}), t.Context()
	inSandbox(t, pool, agentbox.Request{Keep: "dev"}, "true")
	labelled, oldest := checkpoint(t, pool, "dev", "set up"), checkpoint(t, pool, "dev", "")
	is(t, pool.Restore(ctx, "dev", labelled.ID), nil) // so that the rest have nothing to copy
	for range 49 {
		checkpoint(t, pool, "dev", "")
	}
	if ids := checkpointIDs(t, pool, "dev"); len(ids) != 51 || ids[0] != labelled.ID || slices.Contains(ids, oldest.ID) {
		t.Errorf("there are %d: %v", len(ids), ids)
	}
	lease := testenv.Acquire(t, pool, agentbox.Request{})
	is(t, failure(lease.Checkpoint(ctx, "of a lease")), nil)
	is(t, lease.Release(ctx), nil)

	histories, _ := filepath.Glob(home + "/state/saved/*.json")
	for _, name := range histories {
		text, err := os.ReadFile(name)
		is(t, err, nil)
		is(t, os.WriteFile(name, regexp.MustCompile(`"expires":"\d{4}`).ReplaceAll(text, []byte(`"expires":"2000`)), 0o600), nil)
	}
	is(t, pool.Sweep(ctx), nil)
	if ids := append(checkpointIDs(t, pool, "dev"), checkpointIDs(t, pool, "")...); !slices.Equal(ids, []string{labelled.ID}) {
		t.Errorf("after their time there are %v", ids)
	}
	if left := savedFiles(home); len(left) != 2 {
		t.Errorf("the sweep left %q, want the kept sandbox's history and copies", left)
	}
}

func TestALeaseStartsFromTheCheckpointOfOneThatHasEnded(t *testing.T) {
	home := testenv.Home(t)
	pool, ctx := testenv.Pool(t, agentbox.Config{Home: home}), t.Context()
	host, err := policy.ParsePattern("example.com")
	is(t, err, nil)
	is(t, secret.StoreIn(home+"/config").Set(secret.Secret{Name: "api", Value: "hunter2", Hosts: []policy.Pattern{host}, Env: []string{"KEY"}}), nil)
	source := repository(t, pool)
	for _, disk := range []int64{0, 8 << 20} { // with a limit, the files are in memory
		request := agentbox.Request{Limits: agentbox.Limits{Disk: disk}, Network: agentbox.Network{Allow: []string{"example.com"}, Secrets: []string{"api"}}}
		first := request
		first.Repository, first.Mode, first.Dir, first.Image.Env = source+"/main", agentbox.Fix, "/work", []string{"FROM_IMAGE=yes"}
		lease := testenv.Acquire(t, pool, first)
		testenv.Sh(t, lease.Runner(), "echo $KEY >key")
		c, err := lease.Checkpoint(ctx, "")
		is(t, err, nil)

		const show = `test $(cat key) = $KEY && echo same || echo new; pwd; echo $FROM_IMAGE; git status --porcelain; echo >key`
		request.From, request.Resume = c.ID, true
		is(t, failure(pool.Acquire(ctx, request)), agentbox.ErrInUse)
		is(t, lease.Release(ctx), nil)
		is(t, failure(lease.Checkpoint(ctx, "")), agentbox.ErrReleased)
		for _, want := range []string{"same", "new"} {
			request.Resume = want == "same"
			if got := inSandbox(t, pool, request, show); got != want+"\n/work\nyes\n?? key\n" {
				t.Errorf("%+v: got %q", request, got)
			}
		}
		is(t, pool.RemoveCheckpoint(ctx, c.ID), nil)
		is(t, failure(pool.Acquire(ctx, request)), fs.ErrNotExist)
		if left := savedFiles(home); len(left) > 0 {
			t.Errorf("with no lease and no checkpoint there is %q", left)
		}
	}
}

func TestBadCallsAboutCheckpointsAreRefused(t *testing.T) {
	home := testenv.Home(t)
	pool, ctx := testenv.Pool(t, agentbox.Config{Home: home}), t.Context()
	is(t, failure(pool.Checkpoint(ctx, "missing", "")), fs.ErrNotExist)
	is(t, pool.Fork(ctx, "missing", "", "fork"), fs.ErrNotExist)
	is(t, pool.RemoveCheckpoint(ctx, "../x"), fs.ErrNotExist)
	if left := savedFiles(home); len(left) > 0 {
		t.Errorf("refusals left %q", left)
	}
	inSandbox(t, pool, agentbox.Request{Keep: "other"}, "true")
	testenv.Acquire(t, pool, agentbox.Request{Keep: "dev"})
	c := checkpoint(t, pool, "dev", "")
	is(t, pool.Restore(ctx, "dev", c.ID), agentbox.ErrInUse)
	is(t, pool.Restore(ctx, "other", c.ID), fs.ErrNotExist)
	is(t, pool.Fork(ctx, "dev", c.ID, "other"), fs.ErrExist)
	is(t, pool.Fork(ctx, "dev", c.ID, "new"), nil)
	is(t, pool.Fork(ctx, "dev", c.ID, "new"), fs.ErrExist)
	for want, err := range map[string]error{
		"label":         failure(pool.Checkpoint(ctx, "dev", "\x1b[2J")),
		`name "../x"`:   pool.Fork(ctx, "dev", "", "../x"),
		"by a fork":     failure(pool.Acquire(ctx, agentbox.Request{From: c.ID, Keep: "other"})),
		"restore that":  failure(pool.Acquire(ctx, agentbox.Request{From: c.ID, Resume: true})),
		"mock provider": failure(testenv.Pool(t, agentbox.Config{Provider: new(testenv.Mock)}).Checkpoint(ctx, "dev", "")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAStoredHistoryOpensAndADamagedOneCanBeRemoved(t *testing.T) {
	home, ctx := testenv.Home(t), t.Context()
	is(t, os.CopyFS(home+"/state", os.DirFS("testdata/saved-v1")), nil)
	pool := testenv.Pool(t, agentbox.Config{Home: home})
	all, err := pool.Checkpoints(ctx, "dev")
	if err != nil || len(all) != 1 || all[0].Label != "ready" || all[0].Size == 0 {
		t.Fatalf("got %+v: %v", all, err)
	}
	if pending, err := pool.Keeps(ctx, "dev"); err != nil || !pending {
		t.Errorf("the restore that it records is not pending: %v", err)
	}
	is(t, os.WriteFile(savedFiles(home)[0], []byte("{"), 0o600), nil)
	if _, err := pool.Acquire(ctx, agentbox.Request{Keep: "dev"}); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a start that may have missed a restore gave %v", err)
	}
	is(t, pool.Remove(ctx, "dev"), nil)
	if left := savedFiles(home); len(left) > 0 {
		t.Errorf("Remove left %q", left)
	}
}
