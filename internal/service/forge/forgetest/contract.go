// Package forgetest is the contract that every adapter must pass. Its own tests
// run it against a stand-in for each hosted forge.
package forgetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
)

// PageSize is how many items a forge under test lists at a time.
const PageSize = 5

// A Delivery is one webhook request.
type Delivery struct {
	Header http.Header
	Body   []byte
}

// A Site is a private repository on a forge, as its users act on it and see it.
type Site interface {
	// Open has the Writer open a pull request for main, or the Reader one from a fork.
	Open(user, branch, title string) (number int, base, head string)
	// Push has the Writer commit to a branch, whose a.txt has at least two lines.
	Push(branch string) (head string)
	Say(user string, number int, body string)
	Review(user string, number int, path string, line int, body string)
	// Comments returns what a user has said in the conversation.
	Comments(user string, number int) []string
	// Status returns how a commit shows: pending, success or failure.
	Status(commit string) (state, description string)
}

// A Subject is an adapter and the forge behind it.
type Subject struct {
	Site
	// Connect makes an adapter. With wrong set, its token and secret are not the forge's.
	Connect    func(wrong bool) forge.Forge
	Deliveries <-chan Delivery
	// Repository is OWNER/REPO.
	Repository string
	// The users, as authors. Self is the adapter's.
	Self, Writer, Reader string
}

type suite struct {
	Subject
	forge forge.Forge
	ref   forge.PullRequestRef
	ids   map[string]bool
}

// Contract takes one pull request through its life.
func Contract(t *testing.T, subject Subject) {
	s := &suite{Subject: subject, forge: subject.Connect(false), ids: map[string]bool{}}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a new pull request and a push are events", s.changes},
		{"feedback is delivered, and listed over several pages", s.feedback},
		{"one comment is kept up to date, and is no event", s.comment},
		{"only success is green", s.status},
		{"only writers can write", s.access},
		{"a fork is known as one", s.fork},
		{"refusals are final and hold no credential", s.refusals},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// await checks the deliveries until one is wanted. An ignored one has no event.
func (s *suite) await(t *testing.T, wanted func(Delivery, forge.Event) bool) forge.Event {
	t.Helper()
	for {
		var d Delivery
		select {
		case d = <-s.Deliveries:
		case <-time.After(2 * time.Minute):
			t.Fatal("the delivery did not come")
		}
		id, err := s.forge.Verify(d.Header, d.Body)
		if !s.forge.Recognises(d.Header) || err != nil || id == "" || s.ids[id] {
			t.Fatalf("the delivery %q is unknown, unverified (%v) or not new: %v", id, err, d.Header)
		}
		s.ids[id] = true
		if _, err := s.Connect(true).Verify(d.Header, d.Body); err == nil {
			t.Error("another secret verifies the delivery")
		}
		if _, err := s.forge.Verify(http.Header{}, d.Body); err == nil {
			t.Error("the delivery verifies without its headers")
		}
		if _, err := s.forge.Verify(d.Header, append(slices.Clone(d.Body), ' ')); err == nil && d.Header.Get("X-Gitlab-Token") == "" {
			t.Error("a changed body verifies")
		}
		event, err := s.forge.Parse(d.Header, d.Body)
		if err != nil && !errors.Is(err, forge.ErrIgnored) || err == nil && event.PullRequest.Repository() != s.Repository {
			t.Fatalf("%+v, %v from %s", event, err, d.Body)
		}
		if wanted(d, event) {
			return event
		}
	}
}

// changed awaits the event for a head, and checks that the host's git can find that commit.
func (s *suite) changed(t *testing.T, number int, head string) forge.PullRequest {
	t.Helper()
	event := s.await(t, func(_ Delivery, e forge.Event) bool {
		return e.Trigger == forge.Proactive && e.PullRequest.Number == number && e.PullRequest.HeadSHA != "" && strings.HasPrefix(head, e.PullRequest.HeadSHA)
	})
	pull := must[forge.PullRequest](t)(s.forge.PullRequest(t.Context(), event.PullRequest))
	if pull.HeadSHA != head || event.Author != pull.Author {
		t.Errorf("%+v after %+v, want the head %s", pull, event, head)
	}
	remote := must[forge.Remote](t)(s.forge.Remote(t.Context(), pull))
	for _, authorization := range []string{remote.Authorization, ""} {
		request := must[*http.Request](t)(http.NewRequestWithContext(t.Context(), http.MethodGet, cmp.Or(remote.HeadURL, remote.URL)+"/info/refs?service=git-upload-pack", nil))
		request.Header.Set("Authorization", authorization)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		refs, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if bytes.Contains(refs, []byte(head+" "+remote.HeadRef+"\n")) != (authorization != "") {
			t.Errorf("with the credential %q, git looks for %s in: %s", authorization, remote.HeadRef, refs)
		}
	}
	return pull
}

func (s *suite) changes(t *testing.T) {
	const title = `Ajouter "été" <b> & 夏`
	number, base, head := s.Open(s.Writer, "topic/one", title)
	p := s.changed(t, number, head)
	if p.BaseSHA != base || p.Title != title || p.Author != s.Writer || !p.Open || p.Fork || p.HeadBranch != "topic/one" || p.BaseBranch != "main" {
		t.Errorf("got %+v, want the base %s", p, base)
	}
	s.ref = s.changed(t, number, s.Push("topic/one")).PullRequestRef
}

func (s *suite) feedback(t *testing.T) {
	heard := func(author string) forge.Event {
		return s.await(t, func(_ Delivery, e forge.Event) bool {
			return e.Trigger == forge.Feedback && e.Author == author && e.PullRequest.Number == s.ref.Number
		})
	}
	s.Say(s.Writer, s.ref.Number, "/agentbox fix")
	first := heard(s.Writer)
	want := []string{s.Writer + " /agentbox fix :0"}
	for i := range PageSize + 1 {
		s.Review(s.Reader, s.ref.Number, "a.txt", 2, fmt.Sprint("remark ", i))
		want = append(want, fmt.Sprintf("%s remark %d a.txt:2", s.Reader, i))
	}
	heard(s.Reader)
	s.Say(s.Self, s.ref.Number, "typed by hand into the bot's account")
	items := must[[]forge.FeedbackItem](t)(s.forge.Feedback(t.Context(), s.ref))
	var got []string
	for _, item := range items {
		got = append(got, fmt.Sprintf("%s %s %s:%d", item.Author, item.Body, item.Path, item.Line))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
	if !slices.Equal(first.Items, items[:1]) {
		t.Errorf("delivered as %+v, but listed as %+v", first.Items, items[0])
	}
}

func (s *suite) comment(t *testing.T) {
	decoy := forge.Marker + "\n\nnot the bot's"
	s.Say(s.Reader, s.ref.Number, decoy)
	for _, text := range []string{"first report", strings.Repeat("a long line\n", 9000), "third report", "last `report` & 夏"} {
		// A new adapter each time, as after a restart.
		if err := s.Connect(false).Comment(t.Context(), s.ref, forge.Marker+"\n\n"+text); err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"typed by hand into the bot's account", forge.Marker + "\n\nlast `report` & 夏"}
	if got := s.Comments(s.Self, s.ref.Number); !slices.Equal(got, want) {
		t.Fatalf("got %.80q, want %q", got, want)
	}
	if got := s.Comments(s.Reader, s.ref.Number); !slices.Equal(got, []string{decoy}) {
		t.Errorf("someone else's comment became %.80q", got)
	}
	if event := s.await(t, func(d Delivery, _ forge.Event) bool { return bytes.Contains(d.Body, []byte("first report")) }); event.Trigger != "" {
		t.Errorf("the bot would answer itself: %+v", event)
	}
}

func (s *suite) status(t *testing.T) {
	for _, state := range []forge.State{forge.Pending, forge.Pending, forge.Failure, forge.Success, forge.NeedsHuman} {
		if err := s.forge.SetStatus(t.Context(), s.ref, state, "two\nlines "+strings.Repeat("é", 300)); err != nil {
			t.Fatal(state, ": ", err)
		}
		want := strings.Replace(string(state), "needs-human", "failure", 1)
		if got, description := s.Status(s.ref.HeadSHA); got != want || !strings.HasPrefix(description, "two lines éé") {
			t.Errorf("%s shows as %s: %q", state, got, description)
		}
	}
}

func (s *suite) access(t *testing.T) {
	if self := must[string](t)(s.forge.Self(t.Context())); self != s.Self {
		t.Errorf("it is %q, want %q", self, s.Self)
	}
	for _, author := range []string{s.Writer, s.Reader, "nobody", s.Writer[:2], s.Writer + "/permission?", s.Writer + "&x=", `" OR ""="`} {
		if can, err := s.forge.CanWrite(t.Context(), s.ref, author); can != (author == s.Writer) || err != nil {
			t.Errorf("%s: %v, %v", author, can, err)
		}
	}
}

func (s *suite) fork(t *testing.T) {
	number, _, head := s.Open(s.Reader, "outside", "From a fork")
	if pull := s.changed(t, number, head); !pull.Fork || pull.Author != s.Reader {
		t.Errorf("got %+v", pull)
	} else if err := s.forge.SetStatus(t.Context(), pull.PullRequestRef, forge.Success, "passed"); err != nil {
		t.Error(err)
	}
}

func (s *suite) refusals(t *testing.T) {
	missing := s.ref
	missing.Number = 999
	if _, err := s.forge.PullRequest(t.Context(), missing); !errors.Is(err, forge.ErrRefused) {
		t.Errorf("a missing pull request: %v", err)
	}
	err := s.Connect(true).Comment(t.Context(), s.ref, forge.Marker)
	if !errors.Is(err, forge.ErrRefused) || strings.Contains(err.Error(), WrongCredential) {
		t.Errorf("a wrong token: %v", err)
	}
}

// WrongCredential is the token and the secret of an adapter that the forge does not know.
const WrongCredential = "0123456789abcdef0123456789abcdef01234567"
