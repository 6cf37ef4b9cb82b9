package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/sys/sqldb/sqldbtest"
	"github.com/agentbox/agentbox/internal/testenv"
)

const credential = "token the-forges-own"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain for " + what)
		}
	}
}

// A site is a real server and a forge with one pull request, whose repository
// real git serves. Its user "writer" has write access.
type site struct {
	t        *testing.T
	server   *server.Server
	client   *client.Client
	dir, url string
	sent     int

	sync.Mutex
	fork     bool
	items    []forge.FeedbackItem
	statuses map[string]forge.State
	comment  string
	looks    int
	onLook   func(n int) // runs at the nth look at the pull request
	losePush bool        // the next push succeeds, and its answer is lost
}

func newSite(t *testing.T, settings string, config Section) *site {
	git := testenv.Need(t, "git")
	s := &site{t: t, dir: t.TempDir(), statuses: map[string]forge.State{}}
	s.git("init", "-qb", "main")
	s.git("config", "http.receivepack", "true")
	s.commit(".agentbox.yml", settings)
	s.git("branch", "topic")
	s.push(".agentbox.yml", "mode: autonomous\nchecks: ['false']") // which must not count
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1"}}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.Lock()
		lose := s.losePush && strings.HasSuffix(r.URL.Path, "git-receive-pack")
		s.losePush = s.losePush && !lose
		s.Unlock()
		switch {
		case r.Header.Get("Authorization") != credential:
			w.WriteHeader(http.StatusForbidden)
		case lose:
			backend.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(web.Close)
	s.url, config.Tasks.Retry = web.URL+"/.git", time.Millisecond
	home := testenv.Home(t)
	t.Setenv("AGENTBOX_HOME", home)
	s.server = servertest.Start(t, server.Options{Home: home, Log: slog.New(slog.NewTextHandler(t.Output(), nil)), Config: server.Config{Database: sqldbtest.Location(t)}},
		func(on *server.Server) error {
			return Mount(t.Context(), on, config, map[string]forge.Forge{"site": s})
		})
	var err error
	s.client, err = client.New(client.Config{URL: s.server.URL, Token: servertest.Secret("admin")})
	check(t, err)
	t.Cleanup(func() { s.client.Close() })
	return s
}

func (s *site) git(args ...string) string {
	out, err := exec.Command("git", append([]string{"-C", s.dir, "-c", "user.name=t", "-c", "user.email=t@localhost"}, args...)...).CombinedOutput()
	if err != nil {
		s.t.Errorf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *site) commit(name, content string) {
	check(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644))
	s.git("add", name)
	s.git("commit", "-qm", "change")
}

func (s *site) push(name, content string) {
	s.git("checkout", "-q", "topic")
	s.commit(name, content)
	s.git("checkout", "-q", "main")
}

func (s *site) post(id, signature, body string) (status int, d Delivery) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.server.URL+"/webhooks", strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Id", id)
	request.Header.Set("Signature", signature)
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	check(s.t, json.NewDecoder(response.Body).Decode(&d))
	return response.StatusCode, d
}

// deliver sends a comment, or without words a push, and returns what became of that.
func (s *site) deliver(author, words string) (d Delivery) {
	event := forge.Event{Trigger: forge.Proactive, Author: author, PullRequest: forge.PullRequestRef{Owner: "o", Repo: "r", Number: 1}}
	if words != "" {
		event.Trigger, event.Items = forge.Feedback, []forge.FeedbackItem{{Author: author, Body: words}}
		s.Lock()
		s.items = append(s.items, event.Items...)
		s.Unlock()
	}
	s.sent++
	_, sent := s.post(fmt.Sprint(s.sent), "right", encode(event)+strings.Repeat(" ", s.sent))
	eventually(s.t, "the delivery", func() bool {
		var all []Delivery
		check(s.t, s.client.Do(s.t.Context(), "GET", "/v1/deliveries", nil, &all))
		d = all[slices.IndexFunc(all, func(d Delivery) bool { return d.ID == sent.ID })]
		return d.State != pending
	})
	return d
}

// end waits until the forge has been told of a task's end.
func (s *site) end(id string) (t Task) {
	eventually(s.t, "the task's end", func() bool {
		n, err := number(s.t.Context(), s.server.DB, `SELECT reported FROM tasks WHERE id = $1`, id)
		check(s.t, err)
		return n == 1
	})
	check(s.t, s.client.Do(s.t.Context(), "GET", "/v1/tasks/"+id[:8], nil, &t))
	return t
}

func (s *site) Recognises(h http.Header) bool { return h.Get("Signature") != "" }

func (s *site) Verify(h http.Header, _ []byte) (string, error) {
	if h.Get("Signature") != "right" {
		return "", errors.New("wrong")
	}
	return h.Get("Id"), nil
}

func (s *site) Parse(_ http.Header, body []byte) (event forge.Event, err error) {
	if json.Unmarshal(body, &event) != nil {
		err = forge.ErrIgnored
	}
	return event, err
}

func (s *site) PullRequest(_ context.Context, ref forge.PullRequestRef) (forge.PullRequest, error) {
	s.Lock()
	defer s.Unlock()
	if s.looks++; s.onLook != nil {
		s.onLook(s.looks)
	}
	ref.HeadSHA = s.git("rev-parse", "topic")
	return forge.PullRequest{PullRequestRef: ref, Open: true, Fork: s.fork, Author: "writer", HeadBranch: "topic", BaseBranch: "main"}, nil
}

func (s *site) Feedback(context.Context, forge.PullRequestRef) ([]forge.FeedbackItem, error) {
	s.Lock()
	defer s.Unlock()
	return slices.Clone(s.items), nil
}

func (s *site) CanWrite(_ context.Context, _ forge.PullRequestRef, author string) (bool, error) {
	return author == "writer" || author == "bot", nil
}

func (s *site) Self(context.Context) (string, error) { return "bot", nil }

func (s *site) SetStatus(_ context.Context, ref forge.PullRequestRef, state forge.State, _ string) error {
	s.Lock()
	defer s.Unlock()
	s.statuses[ref.HeadSHA] = state
	return nil
}

func (s *site) Comment(_ context.Context, _ forge.PullRequestRef, text string) error {
	s.Lock()
	defer s.Unlock()
	s.comment = text
	return nil
}

func (s *site) Remote(context.Context, forge.PullRequest) (forge.Remote, error) {
	return forge.Remote{URL: s.url, HeadRef: "refs/heads/topic", Authorization: credential}, nil
}
