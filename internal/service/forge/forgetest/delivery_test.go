package forgetest

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/forge/bitbucketcloud"
	"github.com/agentbox/agentbox/internal/service/forge/bitbucketdc"
	"github.com/agentbox/agentbox/internal/service/forge/gitea"
	"github.com/agentbox/agentbox/internal/service/forge/github"
	"github.com/agentbox/agentbox/internal/service/forge/gitlab"
	"github.com/agentbox/agentbox/internal/testenv"
)

func adapters(secret string) map[string]forge.Forge {
	a := forge.Account{Secret: secret}
	return map[string]forge.Forge{"github": github.New(a), "gitlab": gitlab.New(a), "gitea": gitea.New(a),
		"bitbucket-cloud": bitbucketcloud.New(a, ""), "bitbucket-datacenter": bitbucketdc.New(a)}
}

// announce returns the headers by which a kind of forge names an event.
func announce(kind, event string) http.Header {
	header := http.Header{}
	for name := range strings.FieldsSeq(map[string]string{"github": "X-GitHub-Event", "gitlab": "X-Gitlab-Event",
		"gitea": "X-Gitea-Event X-Gitea-Event-Type X-Gogs-Event X-GitHub-Event", "forgejo": "X-Forgejo-Event X-Forgejo-Event-Type X-GitHub-Event",
		"bitbucket-cloud": "X-Event-Key X-Hook-UUID", "bitbucket-datacenter": "X-Event-Key", "gogs": "X-Gogs-Event X-GitHub-Event"}[kind]) {
		header.Set(name, event)
	}
	return header
}

// describe parses a delivery with the one adapter that recognises it.
func describe(t *testing.T, kind, event string, body []byte) string {
	header, said := announce(kind, event), "unknown"
	for name, adapter := range adapters(secret) {
		if !adapter.Recognises(header) {
			continue
		}
		if name != strings.Replace(kind, "forgejo", "gitea", 1) {
			t.Errorf("%s takes a delivery of %s", name, kind)
		}
		e, err := adapter.Parse(header, body)
		if said = fmt.Sprintf("%s %v@%.7s by %s", e.Trigger, e.PullRequest, e.PullRequest.HeadSHA, e.Author); err != nil {
			return choose(errors.Is(err, forge.ErrIgnored), "ignored", "invalid")
		}
		if name := e.PullRequest.Repository(); path.Clean("/"+name) != "/"+name || e.PullRequest.Number <= 0 || strings.HasPrefix(e.PullRequest.HeadSHA, "-") {
			t.Errorf("%s passes on %+v", kind, e)
		}
		for _, item := range e.Items {
			said += fmt.Sprintf(": %s %q %s:%d %v", item.Kind, item.Body, item.Path, item.Line, item.RequestedChanges)
		}
	}
	return said
}

const onGitHub = `"repository":{"full_name":"a/b"},"sender":{"login":"c"},"pull_request":{"number":1,"head":{"sha":"abc"}}}`

var deliveries = [][4]string{
	{"github", "ping", `{}`, "ignored"},
	{"github", "pull_request", `{"action":"closed",` + onGitHub, "ignored"},
	{"github", "pull_request", `{"action":"reopened",` + onGitHub, "proactive a/b#1@abc by c"},
	{"github", "pull_request", "payload=" + url.QueryEscape(`{"action": "opened",`+onGitHub), "proactive a/b#1@abc by c"},
	{"github", "pull_request", `{"action":"opened",` + strings.Replace(onGitHub, "a/b", "a/../b", 1), "invalid"},
	{"github", "pull_request", `{"action":"opened",` + strings.Replace(onGitHub, "abc", "--upload-pack=x", 1), "invalid"},
	{"github", "pull_request", strings.Repeat("[", 20_000), "invalid"},
	{"github", "issue_comment", `{"action":"created","issue":{"number":1},"comment":{"body":"x","user":{"login":"c"}},` + onGitHub, "ignored"},
	{"github", "pull_request_review_comment", `{"action":"created","comment":{"body":"x","user":{"login":"c[bot]","type":"Bot"}},` + onGitHub, "ignored"},
	{"github", "pull_request_review", `{"action":"submitted","review":{"state":"approved","body":"x","user":{"login":"c"}},` + onGitHub, "ignored"},
	{"github", "pull_request_review", `{"action":"submitted","review":{"state":"changes_requested","body":"x","user":{"login":"c"}},` + onGitHub,
		`feedback a/b#1@abc by c: review-body "x" :0 true`},
	{"forgejo", "pull_request_sync", `{"action":"synchronized",` + onGitHub, "proactive a/b#1@abc by c"},
	{"gitea", "pull_request_review_comment", `{"action":"reviewed",` + onGitHub, "feedback a/b#1@abc by c"},
	{"gitea", "pull_request_review_approved", `{"action":"reviewed",` + onGitHub, "ignored"},
	{"gitea", "issue_comment", `{"action":"created",` + onGitHub, "ignored"},
	{"gogs", "pull_request", `{"action":"opened",` + onGitHub, "unknown"},
	{"gitlab", "Merge Request Hook", `{"user":{"username":"c"},"project":{"path_with_namespace":"a/b"},"object_attributes":{"iid":1,"action":"open"}}`, "proactive a/b#1@ by c"},
	{"gitlab", "Merge Request Hook", `{"object_attributes":{"action":"update"}}`, "ignored"},
	{"gitlab", "Note Hook", `{"object_attributes":{"noteable_type":"MergeRequest","action":"update"}}`, "ignored"},
	{"gitlab", "Note Hook", `{"object_attributes":{"noteable_type":"Issue"}}`, "ignored"},
	{"bitbucket-cloud", "repo:push", `{}`, "ignored"},
	{"bitbucket-cloud", "pullrequest:created", `{"actor":{"uuid":"c"},"repository":{"full_name":"a/b"},"pullrequest":{"id":1}}`, "proactive a/b#1@ by c"},
	{"bitbucket-datacenter", "diagnostics:ping", `{"test":true}`, "ignored"},
	{"bitbucket-datacenter", "pr:opened", `{"actor":{"name":"c"},"pullRequest":{"id":1,"toRef":{"repository":{"slug":"b","project":{"key":"a"}}}}}`, "proactive a/b#1@ by c"},
}

func TestEachDeliveryHasOneAdapterAndOneMeaning(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, d := range deliveries {
		if got := describe(t, d[0], d[1], []byte(d[2])); got != d[3] {
			t.Errorf("%s %s %.200s:\ngot  %s\nwant %s", d[0], d[1], d[2], got, d[3])
		}
		for range 100 { // however it is damaged, describe finds nothing unsafe
			body := []byte(d[2][:min(len(d[2]), 500)])
			body[random.IntN(len(body))] = `./-0"`[random.IntN(5)]
			describe(t, d[0], d[1], body)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, d := range deliveries {
		f.Add(d[0], d[1], []byte(d[2]))
	}
	f.Fuzz(func(t *testing.T, kind, event string, body []byte) { describe(t, kind, event, body) })
}

func TestAnEmptySecretVerifiesNothing(t *testing.T) {
	for _, key := range []string{secret, ""} {
		mac := fmt.Sprintf("%x", hmac.New(sha256.New, []byte(key)).Sum(nil))
		header := http.Header{"X-Forgejo-Signature": {mac}, "X-Hub-Signature": {"sha256=" + mac}, "X-Hub-Signature-256": {"sha256=" + mac}, "X-Gitlab-Token": {key}}
		for kind, adapter := range adapters(key) {
			if _, err := adapter.Verify(header, nil); (err == nil) != (key != "") {
				t.Errorf("%s with the secret %q: %v", kind, key, err)
			}
		}
	}
}

func TestRealPayloads(t *testing.T) {
	folder := testenv.Samples(t, "webhooks")
	for _, sample := range [][3]string{
		{"github/pull_request.opened", "pull_request", `proactive Codertocat/Hello-World#2@ec26c3e by Codertocat`},
		{"github/pull_request.synchronize", "pull_request", `proactive Codertocat/Hello-World#2@ec26c3e by Codertocat`},
		{"github/pull_request_review.submitted", "pull_request_review", `ignored`},
		{"github/pull_request_review_comment.created", "pull_request_review_comment", `feedback Codertocat/Hello-World#2@ec26c3e by Codertocat: review-comment "Maybe you should use more emoji on this line." README.md:265 false`},
		{"gitlab/merge_request.open", "Merge Request Hook", `proactive gitlabhq/gitlab-test#1@da15608 by root`},
		{"gitlab/note.diff", "Note Hook", `feedback gitlab-org/hello-world#1@c4c7922 by sytses: review-comment "check spelling" README.md:1 false`},
		{"gitlab/note.merge_request", "Note Hook", `feedback gitlab-org/hello-world#1@c4c7922 by sytses: review-comment "lgtm" :0 false`},
		{"gitlab/note.subgroup", "Note Hook", `feedback group1/group2/group3/grp2repo#1@c4c7922 by sytses: review-comment "lgtm" :0 false`},
		{"gitea/opened", "pull_request", `proactive alice/demo#1@1cec095 by alice`},
		{"gitea/conversation-comment", "pull_request_comment", `feedback alice/demo#1@1cec095 by bob: review-comment "Please add a test." :0 false`},
		{"gitea/review-commented", "pull_request_review_comment", `feedback alice/demo#1@1cec095 by bob: review-body "One remark inline." :0 false`},
		{"gitea/review-changes-requested", "pull_request_review_rejected", `feedback alice/demo#1@1cec095 by bob: review-body "Add must add." :0 true`},
		{"bitbucket-cloud/pullrequest.created", "pullrequest:created", `proactive team_name/repo_name#1@d3022fc by {a54f16da-24e9-4d7f-a3a7-b1ba2cd98aa3}`},
		{"bitbucket-cloud/pullrequest.comment_created", "pullrequest:comment_created", `feedback rutvijmehta-harness/spring-cloud-alibaba#1@b9437f3 by {145a94da-035e-42d6-bf85-296cea8005ba}: review-comment "test comment" :0 false`},
		{"bitbucket-cloud/pullrequest.comment_created.inline", "pullrequest:comment_created", `feedback team_name/repo_name#1@d3022fc by {a54f16da-24e9-4d7f-a3a7-b1ba2cd98aa3}: review-comment "Comment text" path/to/file:10 false`},
		{"bitbucket-datacenter/pr.opened", "pr:opened", `proactive ~gopher/webhook-test#5@32a0b8a by gopher`},
		{"bitbucket-datacenter/pr.comment.added", "pr:comment:added", `feedback ~gopher/webhook-test#2@50a8ee1 by gopher: review-comment "test" :0 false`},
		{"bitbucket-datacenter/pr.reviewer.needs_work", "pr:reviewer:needs_work", `ignored`},
	} {
		body := must[[]byte](t)(os.ReadFile(filepath.Join(folder, sample[0]+".json")))
		if got := describe(t, path.Dir(sample[0]), sample[1], body); got != sample[2] {
			t.Errorf("%s:\ngot  %s\nwant %s", sample[0], got, sample[2])
		}
	}
}
