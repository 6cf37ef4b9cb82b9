package forgetest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/gitlab"
)

func TestGitLab(t *testing.T) {
	s := newStandIn(t, "acme/platform/demo", gitlab.New)
	deliver := func(event, user string, payload object) {
		payload["user"], payload["project"] = object{"username": user}, object{"path_with_namespace": s.Repository}
		s.deliver(payload, "X-Gitlab-Event: "+event, "Idempotency-Key: {id}", "X-Gitlab-Event-UUID: shared", "X-Gitlab-Token: "+secret)
	}
	position := func(n *note) object {
		return choose(n.path != "", object{"new_path": n.path, "new_line": n.line, "old_line": nil}, nil)
	}
	s.changed = func(p *pull, opened bool) {
		deliver("Merge Request Hook", p.user, object{"object_attributes": object{"id": 900, "iid": p.number,
			"action": choose(opened, "open", "update"), "oldrev": choose(opened, "", commit()), "last_commit": object{"id": p.head}}})
	}
	s.said = func(p *pull, n *note) {
		deliver("Note Hook", n.user, object{"merge_request": object{"iid": p.number, "last_commit": object{"id": p.head}},
			"object_attributes": object{"id": n.id, "note": n.body, "noteable_type": "MergeRequest", "action": "create", "position": position(n)}})
	}
	const project = " /api/v4/projects/acme%2Fplatform%2Fdemo"
	s.route("GET /api/v4/user", func(call) any { return object{"username": s.Self} })
	s.route("GET /api/v4/users", func(c call) any {
		id := map[string]int{s.Writer: 30, s.Reader: 20, "nobody": 1}[c.FormValue("username")]
		return choose(id > 0, []object{{"id": id, "username": c.FormValue("username")}}, []object{})
	})
	for _, level := range []int{20, 30} {
		s.route(fmt.Sprint("GET", project, "/members/all/", level), func(call) any { return object{"state": "active", "access_level": level} })
	}
	s.route("GET"+project+"/merge_requests/{n}", func(c call) any {
		p := c.pull
		return object{"title": p.title, "state": "opened", "sha": p.head, "author": object{"username": p.user}, "source_branch": p.branch, "target_branch": "main",
			"source_project_id": choose(p.headProject == s.Repository, 1, 2), "target_project_id": 1, "diff_refs": object{"base_sha": commit(), "start_sha": p.base}}
	})
	s.route("GET"+project+"/merge_requests/{n}/notes", s.linked(func(n *note) object {
		return object{"id": n.id, "body": n.body, "author": object{"username": n.user}, "created_at": n.time(), "position": position(n),
			"system": n.body == "added 1 commit", "internal": n.body == "between us"}
	}))
	write := func(c call) any {
		if strings.Contains(strings.ReplaceAll(c.text("body"), "\r", ""), "\n/merge") {
			t.Error("the comment would merge the request")
		}
		return s.write(c, c.text("body"))
	}
	s.route("POST"+project+"/merge_requests/{n}/notes", write)
	s.route("PUT"+project+"/merge_requests/{n}/notes/{id}", write)
	s.route("POST"+project+"/statuses/{sha}", func(c call) any {
		switch sha := c.PathValue("sha"); {
		case sha != s.pulls[0].head && c.text("ref") == "":
			return refusal{http.StatusNotFound, "404 References for commit Not Found"}
		case s.statuses[sha][0] == "pending" && c.text("state") == "running":
			return refusal{http.StatusBadRequest, "Cannot transition status via :run from :running"}
		}
		return s.setStatus(c, "name", "running", "success", "failed")
	})
	s.git("/acme/platform/demo", func() string { return basic("oauth2", token) }, func(p *pull) string { return fmt.Sprintf("refs/merge-requests/%d/head", p.number) })
	Contract(t, s.Subject)

	ref := forge.PullRequestRef{Owner: "acme/platform", Repo: "demo", Number: 2}
	if err := s.Connect(false).Comment(t.Context(), ref, "output:\n/merge\n\r/merge"); err != nil {
		t.Error(err)
	}
	for body, user := range map[string]string{"added 1 commit": s.Writer, "between us": s.Writer, "coverage fell": "project_12_bot_4ffc", "heard": "project_lead"} {
		s.Say(user, 2, body)
	}
	if items, err := s.Connect(false).Feedback(t.Context(), ref); len(items) != 1 || items[0].Body != "heard" {
		t.Errorf("got %+v, %v", items, err)
	}
}

func TestGitLabSigningTokenCoversIDTimeAndBody(t *testing.T) {
	signing := "whsec_" + base64.StdEncoding.EncodeToString([]byte(secret))
	sign := func(age time.Duration) http.Header {
		stamp, mac := fmt.Sprint(time.Now().Add(-age).Unix()), hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte("one." + stamp + ".{}"))
		return http.Header{"Webhook-Id": {"one"}, "Webhook-Timestamp": {stamp}, "Webhook-Signature": {"v1,b2xk v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))}}
	}
	adapter, renamed := gitlab.New(forge.Account{Secret: signing}), sign(0)
	if id, err := adapter.Verify(sign(0), []byte("{}")); id != "one" || err != nil {
		t.Fatal(id, err)
	}
	renamed.Set("Webhook-Id", "two")
	for name, d := range map[string]Delivery{"old": {sign(time.Hour), []byte("{}")}, "early": {sign(-time.Hour), []byte("{}")}, "changed": {sign(0), []byte("[]")},
		"under another id": {renamed, []byte("{}")}, "with the key in clear": {http.Header{"X-Gitlab-Token": {signing}}, []byte("{}")}} {
		if _, err := adapter.Verify(d.Header, d.Body); err == nil {
			t.Errorf("a delivery that is %s verifies", name)
		}
	}
}
