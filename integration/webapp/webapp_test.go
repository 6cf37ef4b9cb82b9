//go:build integration

// Package webapp runs manifests that have a url, in the real Chromium.
package webapp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
	"github.com/agentbox/agentbox/internal/testenv"
)

// The page is green all over. It takes the title "Ready" only if a module from
// the site's root can fetch that word.
var pages = map[string]string{
	"dist/index.html": `<!doctype html><html lang="de" style="background: #0f0"><script type="module" src="/title.mjs"></script>`,
	"dist/title.mjs":  `document.title = await (await fetch("title.json")).json()`,
	"dist/title.json": `"Ready"`,
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err, fault.Hints(err))
	}
}

// load gives every manifest BusyBox, so that all the tests share one image.
func load(t *testing.T, fields string) *session.App {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "dist"), 0o755))
	for name, content := range pages {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	check(t, os.WriteFile(filepath.Join(dir, session.ManifestFile), []byte(`{"packages": ["busybox"], `+fields+`}`), 0o644))
	a, err := session.Load(dir)
	check(t, err)
	return a
}

func start(t *testing.T, o session.Options) (*session.Session, error) {
	if o.Pool == nil {
		o.Pool = testenv.Pool(t, agentbox.Config{})
	}
	o.Root, o.WindowTimeout = t.TempDir(), 2*time.Minute
	sess, err := session.Start(t.Context(), o)
	if err == nil {
		t.Cleanup(func() { check(t, sess.Close(trace.Succeeded, "")) })
	}
	return sess, err
}

func wait(t *testing.T, sess *session.Session, ms int) error {
	_, err := sess.Do(t.Context(), trace.Step{Action: &action.Action{Type: action.Wait, MS: ms}})
	return err
}

func TestFolderFillsTheScreenAndChromiumCallsNobody(t *testing.T) {
	sess, err := start(t, session.Options{App: load(t, `"url": "dist", "window_title": "Ready"`)})
	check(t, err)
	check(t, wait(t, sess, 10_000))
	_, shot := sess.Screen()
	screen, err := png.Decode(bytes.NewReader(shot))
	check(t, err)
	for y := range screen.Bounds().Dy() {
		for x := range screen.Bounds().Dx() {
			if got := color.RGBAModel.Convert(screen.At(x, y)); got != (color.RGBA{G: 255, A: 255}) {
				t.Fatalf("the pixel at %d,%d is %v, which is not the page's", x, y, got)
			}
		}
	}
	check(t, sess.Close(trace.Succeeded, ""))
	if log, _ := os.ReadFile(filepath.Join(sess.Trace.Dir, "network.jsonl")); len(log) > 0 {
		t.Errorf("Chromium asked the gateway for:\n%s", log)
	}
}

func TestChromiumWaitsForASlowServerAndTheRunEndsWithIt(t *testing.T) {
	sess, err := start(t, session.Options{App: load(t, `"url": "localhost:3000", "window_title": "Ready", "serve":
		"sleep 5; echo .mjs:text/javascript >types; busybox httpd -p 3000 -h dist -c $PWD/types; until [ -e stop ]; do sleep 1; done; echo out of tea; exit 3"`)})
	check(t, err)
	testenv.Sh(t, sess.Runner, "touch stop")
	for range 120 {
		if wait(t, sess, 1000) != nil {
			break
		}
	}
	if err = context.Cause(sess.Context()); !errors.Is(err, session.ErrCrashed) || !strings.Contains(err.Error(), "out of tea") {
		t.Errorf("the run ended with %v", err)
	}
}

func TestServerThatFailsIsNamedWithItsOutput(t *testing.T) {
	for serve, want := range map[string][]string{
		`"echo no database; exit 3"`: {"the server of", "crashed", "no database", "exited with status 3"},
		`["nodejs", "$(exit 3)"]`:    {"needs a program that the sandbox lacks", "nodejs: not found", `"packages"`},
		`"echo on 3001; sleep 9999"`: {"did not start to listen", "on 3001", "nothing listens on port 3000", "--window-timeout"},
	} {
		a, pool := load(t, `"url": "http://localhost:3000", "serve": `+serve), testenv.Pool(t, agentbox.Config{})
		_, err := session.Start(t.Context(), session.Options{App: a, Sandbox: session.Sandbox{Pool: pool}, Root: t.TempDir()})
		for _, words := range want {
			if got := fmt.Sprint(err, fault.Hints(err)); !strings.Contains(got, words) {
				t.Errorf("%s: the error lacks %q: %s", serve, words, got)
			}
		}
	}
}

func TestOtherHostIsReachedOnlyAsTheRulesAllow(t *testing.T) {
	root := testenv.Home(t)
	dirs, err := home.At(root)
	check(t, err)
	var leaked atomic.Bool
	server, err := origin.Start(dirs, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "ads.test") {
			leaked.Store(true)
		}
		fmt.Fprint(w, `<!doctype html><body style="background: #0f0">Shop
			<script>fetch("//ads.test:" + location.port, {mode: "no-cors"}).finally(() => document.title = "Ready")</script>`)
	}))
	check(t, err)
	defer server.Close()

	// An HTTP rule makes the gateway end TLS, so Chromium has to trust its CA.
	network := agentbox.Network{Hosts: origin.Hosts("shop.test", "ads.test"), Allow: []string{"GET shop.test /**"}}
	sess, err := start(t, session.Options{
		App:     load(t, `"window_title": "Ready", "url": "https://shop.test:`+server.TLSPort+`"`),
		Sandbox: session.Sandbox{Pool: testenv.Pool(t, agentbox.Config{Home: root}), Request: agentbox.Request{Network: network}},
	})
	check(t, err)
	check(t, sess.Close(trace.Succeeded, ""))
	log, err := os.ReadFile(filepath.Join(sess.Trace.Dir, "network.jsonl"))
	check(t, err)
	if leaked.Load() || !bytes.Contains(log, []byte("ads.test")) {
		t.Errorf("the gateway did not refuse ads.test:\n%s", log)
	}
	for line := range strings.Lines(string(log)) {
		if !strings.Contains(line, "shop.test") && !strings.Contains(line, "ads.test") {
			t.Errorf("the page did not ask for %s", line)
		}
	}
}
