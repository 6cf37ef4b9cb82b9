//go:build integration

package viewer_test

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/service/task/queue"
	"github.com/agentbox/agentbox/internal/testenv"
)

var pictures = flag.String("pictures", "", "save the dashboard's pages in this `folder`")

const markup = "<img src=x>"

// history answers for the queue, with its own types, so that no forge is needed.
func history(s *server.Server) error {
	var task queue.Task
	delivery := queue.Delivery{Forge: "gitea", Received: time.Now().Add(-5 * time.Minute), Subject: "shop/cart #12", State: "accepted", Task: "k3vq7d2m"}
	ignored := queue.Delivery{Forge: "github", Received: time.Now().Add(-3 * time.Hour), State: "ignored", Detail: "a comment of the bot's own " + markup}
	decoder := json.NewDecoder(strings.NewReader(`{"id": "k3vq7d2m", "repository": "shop/cart", "pull_request": {"number": 12, "head_sha": "4be1c07a"},
		"author": "writer", "state": "failed", "summary": "1 of 2 checks failed ` + markup + `", "attempts": 1, "result": {
			"mode": "fix", "report": "Rounded the total once, at the end.", "changed_files": ["total.go"],
			"patch": "--- a/total.go\n+++ b/total.go\n@@ -7 +7 @@\n-\treturn sum\n+\treturn round(sum)\n",
			"checks": [{"kind": "check", "command": "go vet ./...", "passed": true, "duration": 1200000000},
				{"kind": "check", "command": "go test ./...", "exit_code": 1, "output": "total_test.go:9: got 3, want 4 ` + markup + `", "duration": 3400000000}],
			"replays": [{"run": "runs/checkout", "differences": ["step 4: 312 pixels differ"]}]}}`))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&task)
	task.Created = delivery.Received
	for path, answer := range map[string]any{"tasks": []queue.Task{task}, "tasks/" + task.ID: task, "deliveries": []queue.Delivery{delivery, ignored}} {
		s.Handle("GET /v1/"+path, server.Tasks, func(w http.ResponseWriter, _ *http.Request, _ *server.Token) error {
			return server.Reply(w, answer, nil)
		})
	}
	return err
}

func TestDashboardShowsTheServerToItsToken(t *testing.T) {
	s := servertest.Start(t, server.Options{}, history)
	lease, err := s.Create(t.Context(), s.Token("one"), server.Order{Request: agentbox.Request{Task: "Nightly tests " + markup}, Metadata: map[string]string{"job": "7"}})
	if err != nil {
		t.Fatal(err)
	}
	testenv.Sh(t, lease.Runner(), "! getent hosts refused.test")
	page := open(t, s.URL)
	shows := func(name, selector, text string) {
		t.Helper()
		page.shows(selector, text)
		page.until(`!document.querySelector("img")`)
		if *pictures != "" {
			if err := os.WriteFile(filepath.Join(*pictures, name+".png"), get(page, chromedp.CaptureScreenshot()), 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	page.shows("form", "API token")
	page.press("wrong")
	page.click("button", "Sign in")
	shows("sign-in", ".callout", "does not know that token")
	page.press(servertest.Secret("admin"))
	page.click("button", "Sign in")
	shows("leases", "tr", "Nightly tests "+markup+" · job=7")
	page.click("[role=tab]", "Network denials")
	shows("denials", "tr", "refused.test")
	page.click("[role=tab]", "Tasks")
	shows("tasks", "tr", "shop/cart #12")
	page.click("[role=tab]", "Deliveries")
	shows("deliveries", "tr", "the bot's own "+markup)
	page.click("a", "k3vq7d2m")
	shows("task", "details[open] pre", "got 3, want 4 "+markup)
	page.shows(".patch .good", "round(sum)")
	page.shows("details[open] pre", "312 pixels differ")

	page.click("[role=tab]", "Leases")
	page.click("td button", "Release")
	page.click("dialog button", "Release")
	page.shows(".empty", "No sandbox is leased")
	if lease.Err() == nil {
		t.Error("the lease goes on")
	}
}
