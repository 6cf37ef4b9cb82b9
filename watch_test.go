package agentbox_test

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestMoveMakeDirAndWatchStayInTheirFolder(t *testing.T) {
	ctx, r := t.Context(), testenv.Acquire(t, nil, agentbox.Request{}).Runner()
	want := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	want(r.MakeDir(ctx, "top/old"), nil)
	want(r.MakeDir(ctx, "top/old"), fs.ErrExist)
	watcher, err := r.Watch(ctx, "top", true)
	want(err, nil)
	defer watcher.Close()
	sees := func(events ...string) {
		t.Helper()
		for _, expected := range events {
			if e, err := watcher.Next(); e.Kind+" "+e.Name != expected {
				t.Fatalf("got %v, %v; want %s", e, err, expected)
			}
		}
	}
	testenv.Sh(t, r, "echo a >top/old/f; chmod 600 top/old/f; ln -s /tmp out")
	sees("create old/f", "write old/f", "chmod old/f")
	want(r.Move(ctx, "top/old", "top/new"), nil)
	sees("rename old", "create new", "create new/f")
	want(r.Move(ctx, "top/new", "made/away"), nil)
	sees("rename new")
	testenv.Sh(t, r, "rm made/away/f; mkdir top/last; rmdir top/last")
	sees("create last", "remove last")

	want(r.Move(ctx, "missing", "x"), fs.ErrNotExist)
	want(r.Move(ctx, "made", "out/x"), agentbox.ErrOutside)
	want(r.Move(ctx, "made", "../x"), agentbox.ErrOutside)
	want(r.MakeDir(ctx, "out/x"), agentbox.ErrOutside)
	_, err = r.Watch(ctx, "out", false)
	want(err, agentbox.ErrOutside)
	if info, err := r.Stat(ctx, "out"); info.Link != "/tmp" {
		t.Errorf("the link is %+v, %v", info, err)
	}

	process, err := r.Start(ctx, agentbox.Command{Args: []string{"sleep", "1234"}})
	want(err, nil)
	if got := testenv.Sh(t, r, fmt.Sprintf("cat /proc/%d/cmdline", process.PID())); !strings.Contains(got, "1234") {
		t.Errorf("the process's PID is that of %q", got)
	}
}
