package live_test

import (
	"context"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/live"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

// start shows a real mover that crashes when it is told to quit, and connects to it.
func start(t *testing.T) (*session.Session, *live.Desktop, client) {
	dir := t.TempDir()
	mover, err := os.ReadFile(testenv.Program(t, "examples/mover"))
	if err = errors.Join(err,
		os.WriteFile(filepath.Join(dir, "mover"), mover, 0o755),
		os.WriteFile(filepath.Join(dir, "start"), []byte("#!/bin/sh\n./mover\nexit 3\n"), 0o755),
		os.WriteFile(filepath.Join(dir, "agentbox.json"), []byte(`{"command":"start","gl":false}`), 0o644),
	); err != nil {
		t.Fatal(err)
	}
	game, err := session.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	sess, err := session.Start(t.Context(), session.Options{App: game, Sandbox: session.Sandbox{Pool: testenv.Pool(t, agentbox.Config{})}, Root: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	desktop := live.New(sess)
	server := httptest.NewServer(desktop)
	t.Cleanup(func() { desktop.Close(); server.Close(); _ = sess.Close(trace.Succeeded, "") })
	conn, _, err := websocket.Dial(t.Context(), server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return sess, desktop, client{t, conn}
}

type client struct {
	t *testing.T
	*websocket.Conn
}

// ask sends requests, and waits for a notice with the given text.
func (c client) ask(notice string, requests ...string) {
	c.t.Helper()
	for _, request := range requests {
		if err := c.Write(c.t.Context(), websocket.MessageText, []byte(request)); err != nil {
			c.t.Fatal(err)
		}
	}
	for got := []byte(nil); !strings.Contains(string(got), notice); {
		var err error
		if _, got, err = c.Read(c.t.Context()); err != nil {
			c.t.Fatalf("waiting for %s: %v", notice, err)
		}
	}
}

const take = `{"take":true}`

func keyDown(key string) string { return `{"input":{"type":"key_down","key":"` + key + `"}}` }

func TestInputNeedsTheDesktopAndEndsWithThePage(t *testing.T) {
	sess, _, page := start(t)
	page.ask("take over the desktop first", keyDown("q"))
	page.ask("not an elementary action", take, `{"input":{"type":"wait","ms":600000}}`)
	page.ask("off the 1280x800 screen", `{"input":{"type":"move","x":1280,"y":0}}`)
	page.ask(`"control":true`, keyDown("ArrowRight"), take) // answered in order, so the key is down
	_ = page.CloseNow()

	in, err := sess.Turn(t.Context()) // waits until the desktop is handed back
	if err != nil || len(in.History) != 1 || !strings.HasPrefix(in.History[0].Action.String(), "hold Right") {
		t.Fatalf("got %v, %v", in.Actions(), err)
	}
	if len(in.Observation.HeldKeys) != 0 || in.Observation.Exited {
		t.Errorf("the page left the desktop as %+v", in.Observation)
	}
}

func TestInputThatCrashesTheApplicationIsRecorded(t *testing.T) {
	sess, desktop, page := start(t)
	page.ask(`"control":true`, take, keyDown("Escape"))
	<-sess.Context().Done()
	desktop.Close()
	steps := sess.History()
	if !errors.Is(context.Cause(sess.Context()), session.ErrCrashed) || len(steps) != 1 || !strings.Contains(steps[0].Action.String(), "Escape") {
		t.Errorf("the run ended with %v and the steps %+v", context.Cause(sess.Context()), steps)
	}
}
