package mcpcmd_test

import (
	"bytes"
	"fmt"
	"image/color"
	"image/png"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

// characterX returns the left edge of mover's character.
func characterX(t *testing.T, a answer) int {
	t.Helper()
	screen, err := png.Decode(bytes.NewReader(a.png))
	check(t, err)
	for x := range screen.Bounds().Dx() {
		if screen.At(x, 400) == (color.RGBA{0xff, 0x88, 0, 0xff}) {
			return x
		}
	}
	t.Fatal("the character is not on the screen")
	return 0
}

func TestAClientPlaysAndIsRecorded(t *testing.T) {
	c := newClient(t).overStdio("game:ro", "-e", "KEY=swordfish")
	c.fails("screenshot", `{}`, "call launch")
	start := characterX(t, c.succeeds("launch", `{"path":".","task":"walk"}`, `"title":"Mover"`))

	c.fails("act", `{"actions":[{"type":"press","keys":["Right"]},{"type":"click","x":5000,"y":0}]}`, "action 2 is not valid, so none was sent")
	c.fails("act", `{"actions":[{"type":"type","secret":"HOME"}]}`, "HOME has no value")
	c.fails("launch", `{"path":"mistyped"}`, "no such file")
	if x := characterX(t, c.succeeds("screenshot", `{}`, `"held_keys":[]`)); x != start {
		t.Errorf("refused actions moved the character from %d to %d", start, x)
	}
	c.succeeds("act", `{"actions":[{"type":"key_down","key":"shift"},{"type":"hold","keys":["Right"],"ms":100}],"message":"go right"}`, `"held_keys":["shift"]`)
	if x := characterX(t, c.succeeds("screenshot", `{}`, "")); x <= start {
		t.Errorf("the character went from %d to %d", start, x)
	}

	c.succeeds("write_file", `{"path":"/tmp/a/grüß","content":"#!/bin/sh\ncat; echo $KEY $DISPLAY >&2; exit 3","executable":true}`, "Wrote")
	c.succeeds("run_command", `{"command":"./grüß","dir":"/tmp/a","stdin":"hello"}`, "3\n--- stdout ---\nhello\n--- stderr ---\nswordfish :0")
	c.succeeds("run_command", `{"command":"sleep 100","timeout_seconds":1}`, "timed out")
	c.succeeds("run_command", `{"command":"id -u >/tmp/id; sleep 100","root":true,"background":true}`, "background")
	c.sh(`until [ -s /tmp/id ]; do sleep .05; done; cat /tmp/id`, "---\n0")
	if a := c.sh(`seq 300000 | tee /tmp/long`, "\n300000"); len(a.text) > 40_000 {
		t.Errorf("%d bytes of output were passed on", len(a.text))
	}
	c.succeeds("read_file", `{"path":"/tmp/long"}`, "There is more from offset 1048576")
	c.succeeds("read_file", `{"path":"/tmp/long","offset":1988888}`, "300000\n")
	c.succeeds("write_file", `{"path":"/tmp/bytes","content":"/wD+","base64":true}`, "Wrote 3 bytes")
	c.succeeds("read_file", `{"path":"/tmp/bytes"}`, "base64.\n/wD+")
	c.succeeds("read_file", `{"path":"agentbox.json"}`, `"Mover"`)
	c.fails("read_file", `{"path":"missing"}`, "no such file")

	c.succeeds("release", `{"success":false,"message":"no exit"}`, "recorded as failed")
	c.fails("run_command", `{"command":"true"}`, "no sandbox")
	run, steps := c.recorded()
	if run.Agent != "mcp" || run.Task != "walk" || run.Status != trace.Failed || run.Message != "no exit" {
		t.Errorf("%+v", run)
	}
	for _, want := range []string{`"type":"hold"`, "go right", "$ ./grüß", "Read missing", "Write 3 bytes to /tmp/bytes", "none was sent"} {
		if !strings.Contains(steps, want) {
			t.Errorf("the steps lack %s", want)
		}
	}
	if strings.Contains(steps, "swordfish") {
		t.Error("the steps have the value of -e")
	}
}

func TestACrashIsReportedAndEndsTheRun(t *testing.T) {
	c := newClient(t).overStdio("game")
	c.succeeds("launch", `{"path":"mover"}`, "")
	c.succeeds("run_command", `{"command":"kill -9 $(grep -l mover /proc/*/comm | cut -d/ -f3)","background":true}`, "")
	c.fails("act", `{"actions":[{"type":"wait","ms":60000}]}`, "SIGKILL")
	if run, _ := c.recorded(); run.Status != trace.Failed {
		t.Errorf("%+v", run)
	}
	c.succeeds("launch", `{}`, "has started")
}

func TestOnlyTheGivenFoldersAreReached(t *testing.T) {
	c, outside := newClient(t), newClient(t).dir
	check(t, os.MkdirAll(filepath.Join(c.dir, "a/b/fixed"), 0o755))
	c.overStdio(".", "a/b/fixed:ro").succeeds("launch", `{}`, c.dir)

	c.succeeds("write_file", `{"path":"made","content":"here"}`, "")
	if data, _ := os.ReadFile(filepath.Join(c.dir, "made")); string(data) != "here" {
		t.Errorf("the host has %q", data)
	}
	c.fails("write_file", `{"path":"a/b/fixed/made","content":""}`, "read-only")
	c.fails("read_file", fmt.Sprintf(`{"path":"%s/game/agentbox.json"}`, outside), "no such file")

	t.Log("what the host uses by name cannot be changed or moved")
	c.sh(`mkdir a/free && mv a/free a/moved`, "exit status 0")
	c.sh(`touch .agentbox/runs/new`, "Read-only")
	for _, name := range []string{".agentbox", ".agentbox/runs", "a", "a/b", "a/b/fixed"} {
		c.sh("mv "+name+" "+name+"2", "busy")
	}

	t.Log("links lead no launch outside")
	c.sh(fmt.Sprintf(`ln -s %s/game out; mkdir lure; ln -s %[1]s/game/agentbox.json lure; cp game/mover lure; ln -s game in`, outside), "exit status 0")
	c.fails("launch", fmt.Sprintf(`{"path":"%s/game"}`, outside), "in none of the folders")
	c.fails("launch", `{"path":"game/../../elsewhere"}`, "in none of the folders")
	for _, path := range []string{"out", "out/mover", "lure", "lure/agentbox.json"} {
		c.fails("launch", fmt.Sprintf(`{"path":%q}`, path), "escapes")
	}
	c.succeeds("launch", `{"path":"in"}`, "Mover")
}

func TestAClientGetsNeitherIgnoredFilesNorTheGitFolder(t *testing.T) {
	testenv.Need(t, "git")
	c := newClient(t)
	setUp := exec.Command("sh", "-ec", `cd game; git init -q; git config user.name Test; git config user.email test@localhost
		git config http.extraHeader private; printf '.env\nmover\n' >.gitignore; echo private >.env`)
	setUp.Dir = c.dir
	check(t, setUp.Run())
	c.overStdio("game").succeeds("launch", `{"path":"."}`, "Mover")
	for _, dir := range []string{c.dir + "/game", "/home/agent/app"} {
		if a := c.sh("cat "+dir+"/.env "+dir+"/.git/config", "exit status 0"); strings.Contains(a.text, "private") {
			t.Errorf("%s shows:\n%s", dir, a.text)
		}
	}
	c.sh("cd "+c.dir+"/game; git add .; git commit -qm inside", "exit status 0")
	if subject, err := exec.Command("git", "-C", c.dir+"/game", "log", "--format=%s").Output(); string(subject) != "inside\n" {
		t.Errorf("the user has %q, %v", subject, err)
	}
}

func TestOnlyTheGivenHostsAreReached(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "welcome") }))
	defer site.Close()
	address, _ := url.Parse(site.URL)
	c := newClient(t)
	check(t, c.command("policy", "allow", "global.test").Run())
	c.overStdio("--allow", "given.test", "--add-host", "given.test=127.0.0.1", "--add-host", "global.test=127.0.0.1").succeeds("launch", `{}`, "")
	c.sh("curl -sS given.test:"+address.Port(), "welcome")
	if a := c.sh("curl -sS global.test:"+address.Port(), ""); strings.Contains(a.text, "welcome") {
		t.Error("a host that only the global policy allows was reached")
	}
}

func TestTheRunEndsWithTheServer(t *testing.T) {
	for status, end := range map[trace.Status]func(*client){
		trace.Succeeded:   func(c *client) { _ = c.hangUp() },
		trace.Interrupted: func(c *client) { _ = c.server.Process.Signal(syscall.SIGTERM) },
	} {
		t.Run(string(status), func(t *testing.T) {
			c := newClient(t).overStdio(".")
			c.succeeds("launch", `{}`, "")
			go c.try(t.Context(), "run_command", `{"command":"touch begun; sleep 1000","timeout_seconds":1000}`) //nolint:errcheck // it is cut off
			c.sh(`until [ -e begun ]; do sleep .05; done`, "")
			end(c)
			defer time.AfterFunc(time.Minute, func() { _ = c.server.Process.Kill() }).Stop()
			_ = c.server.Wait()
			if run, _ := c.recorded(); run.Status != status {
				t.Errorf("%+v", run)
			}
		})
	}
}

func TestHTTPNeedsTheTokenAndLoopback(t *testing.T) {
	c := newClient(t)
	endpoint, token := c.listen()
	for _, test := range []struct {
		token, host, origin string
		status              int
	}{
		{token, "", "", http.StatusOK},
		{"", "", "", http.StatusUnauthorized},
		{token + "x", "", "", http.StatusUnauthorized},
		{token, "rebound.test", "", http.StatusForbidden},
		{token, "", "http://site.test", http.StatusForbidden},
	} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`))
		check(t, err)
		r.Host, r.Header = test.host, http.Header{
			"Authorization": {test.token}, "Origin": {test.origin}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		}
		response, err := http.DefaultClient.Do(r)
		check(t, err)
		if response.Body.Close(); response.StatusCode != test.status {
			t.Errorf("%+v: status %d", test, response.StatusCode)
		}
	}
	c.connect(&sdk.StreamableClientTransport{Endpoint: endpoint, HTTPClient: &http.Client{Transport: authorized(token)}})
	c.succeeds("launch", `{}`, `"width":1280`)
	c.sh("whoami", "agent")
	c.succeeds("release", `{}`, "recorded as succeeded")
}

func TestTheDefaultLeaseOutlastsALongCall(t *testing.T) {
	newClient(t).overStdio().succeeds("launch", `{}`, "") // which unpacks the image, as a short lease has no time to
	t.Setenv("AGENTBOX_LEASE", "3s")
	c := newClient(t).overStdio()
	c.succeeds("launch", `{}`, "")
	c.sh("sleep 3.5; echo alive", "alive")
}

func TestAWriteThatFailsLeavesTheOldFile(t *testing.T) {
	c := newClient(t).overStdio("--disk", "1m")
	c.succeeds("launch", `{}`, "")
	c.sh(`mkdir /tmp/d; echo old >/tmp/d/file; cat /dev/zero >/tmp/rest`, "No space left")
	c.fails("write_file", `{"path":"/tmp/d/file","content":"`+strings.Repeat("new", 100_000)+`"}`, "no space left")
	c.sh(`ls -A /tmp/d; cat /tmp/d/file`, "---\nfile\nold\n")
}
