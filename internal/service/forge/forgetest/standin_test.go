package forgetest

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/service/forge"
)

const token, secret = "the-token", "the-secret"

type object = map[string]any

type pull struct {
	number                  int
	user, branch, title     string
	base, head, headProject string
}

type note struct {
	id, number, version, line int
	user, body, path          string
}

func (n *note) time() time.Time { return time.Unix(1_700_000_000+int64(n.id), 0) }

// A standIn is what the hosted forges have in common. Each one's file adds its
// routes and payloads. It turns away every fifth request, as a rate limit would.
type standIn struct {
	Subject
	url string
	mux *http.ServeMux

	// What differs between forges:
	authorized func(*http.Request) bool
	throttle   func(http.ResponseWriter)
	changed    func(p *pull, opened bool)
	said       func(*pull, *note)

	mu         sync.Mutex
	requests   int
	pulls      []*pull
	notes      []*note
	statuses   map[string][2]string
	deliveries chan Delivery
}

func newStandIn(t *testing.T, repository string, connect func(forge.Account) forge.Forge) *standIn {
	s := &standIn{mux: http.NewServeMux(), statuses: map[string][2]string{}, deliveries: make(chan Delivery, 100)}
	s.authorized = func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+token }
	s.throttle = func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) }
	server := httptest.NewServer(s.mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	s.Subject = Subject{Site: s, Deliveries: s.deliveries, Repository: repository, Self: "agentbox", Writer: "writer", Reader: "reader",
		Connect: func(wrong bool) forge.Forge {
			if wrong {
				return connect(forge.Account{URL: s.url, Token: WrongCredential, Secret: WrongCredential})
			}
			return connect(forge.Account{URL: s.url, Token: token, Secret: secret})
		}}
	return s
}

// A call is a request, with the pull request {n} and the note {id} of its path.
type call struct {
	*http.Request
	header http.Header // of the answer
	in     object
	pull   *pull
	note   *note
}

func (c call) text(name string) string { text, _ := c.in[name].(string); return text }

// route serves what answer returns: a status, a refusal, or a value as JSON.
func (s *standIn) route(pattern string, answer func(call) any) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.requests++; s.requests%5 == 0 {
			w.Header().Set("Retry-After", "0")
			s.throttle(w)
			return
		}
		c := call{Request: r, header: w.Header(), pull: find(s.pulls, r.PathValue("n")), note: find(s.notes, r.PathValue("id"))}
		var value any
		switch {
		case !s.authorized(r):
			value = refusal{http.StatusUnauthorized, "bad credential " + r.Header.Get("Authorization")}
		case r.PathValue("n") != "" && c.pull == nil, r.PathValue("id") != "" && c.note == nil:
			value = http.StatusNotFound
		case r.Method != http.MethodGet && (r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&c.in) != nil):
			value = http.StatusUnsupportedMediaType
		default:
			value = answer(c)
		}
		switch value := value.(type) {
		case int:
			w.WriteHeader(value)
		case refusal:
			http.Error(w, value.message, value.status)
		default:
			_ = json.NewEncoder(w).Encode(value)
		}
	})
}

type refusal struct {
	status  int
	message string
}

func find[T any](list []*T, number string) *T {
	if n, _ := strconv.Atoi(number); n >= 1 && n <= len(list) {
		return list[n-1]
	}
	return nil
}

// git advertises the refs of a repository.
func (s *standIn) git(path string, authorization func() string, ref func(*pull) string) {
	s.mux.HandleFunc("GET "+path+".git/info/refs", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range s.pulls {
			if r.Header.Get("Authorization") == authorization() {
				_, _ = fmt.Fprintf(w, "%s %s\n", p.head, ref(p))
			}
		}
	})
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// page renders the wanted notes from start on, and says whether there are more.
func (s *standIn) page(c call, start int, render func(*note) object) (page []object, more bool) {
	page = []object{}
	for _, n := range s.notes {
		if rendered := render(n); n.number == c.pull.number && rendered != nil {
			page = append(page, rendered)
		}
	}
	page = page[min(start, len(page)):]
	return page[:min(PageSize, len(page))], len(page) > PageSize
}

// numbered is page for forges that count pages, and link to the next.
func (s *standIn) numbered(c call, render func(*note) object) (page []object, next string) {
	number, _ := strconv.Atoi(c.FormValue("page"))
	page, more := s.page(c, max(number-1, 0)*PageSize, render)
	if more {
		next = fmt.Sprintf("%s%s?page=%d", s.url, c.URL.EscapedPath(), max(number, 1)+1)
	}
	return page, next
}

func (s *standIn) linked(render func(*note) object) func(call) any {
	return func(c call) any {
		page, next := s.numbered(c, render)
		if next != "" {
			c.header.Set("Link", fmt.Sprintf(`<%s>; rel="first", <%s>; rel="next"`, s.url, next))
		}
		return page
	}
}

// write makes the bot's comment, or changes the one in the path.
func (s *standIn) write(c call, body string) any {
	switch {
	case body == "" || len(body) > 32768:
		return http.StatusUnprocessableEntity
	case c.note == nil:
		s.add(&note{number: c.pull.number, user: s.Self, body: body})
	default:
		c.note.body, c.note.version = body, c.note.version+1
	}
	return object{}
}

// setStatus takes the forge's names for pending, success and failure.
func (s *standIn) setStatus(c call, key string, names ...string) any {
	for i, state := range []string{"pending", "success", "failure"} {
		if c.text("state") == names[i] && c.text(key) == "agentbox" && len([]rune(c.text("description"))) <= 140 {
			s.statuses[c.PathValue("sha")] = [2]string{state, c.text("description")}
			return object{}
		}
	}
	return http.StatusUnprocessableEntity
}

// deliver sends a payload. In the headers, {id} and {mac} are filled in.
func (s *standIn) deliver(payload object, headers ...string) {
	body, _ := json.Marshal(payload)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	fill, header := strings.NewReplacer("{id}", rand.Text(), "{mac}", fmt.Sprintf("%x", mac.Sum(nil))), http.Header{}
	for _, line := range headers {
		name, value, _ := strings.Cut(fill.Replace(line), ": ")
		header.Set(name, value)
	}
	s.deliveries <- Delivery{header, body}
}

func commit() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))[:40] }

func (s *standIn) Open(user, branch, title string) (int, string, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &pull{len(s.pulls) + 1, user, branch, title, commit(), commit(), s.Repository}
	if user == s.Reader {
		p.headProject = "outsider/demo"
	}
	s.pulls = append(s.pulls, p)
	s.changed(p, true)
	return p.number, p.base, p.head
}

func (s *standIn) Push(string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pulls[0].head = commit()
	s.changed(s.pulls[0], false)
	return s.pulls[0].head
}

func (s *standIn) Say(user string, number int, body string) { s.Review(user, number, "", 0, body) }

func (s *standIn) Review(user string, number int, path string, line int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(&note{number: number, user: user, body: body, path: path, line: line})
}

func (s *standIn) add(n *note) {
	s.notes = append(s.notes, n)
	n.id = len(s.notes)
	s.said(s.pulls[n.number-1], n)
}

func (s *standIn) Comments(user string, number int) (bodies []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.notes {
		if n.user == user && n.number == number && n.path == "" {
			bodies = append(bodies, n.body)
		}
	}
	return bodies
}

func (s *standIn) Status(commit string) (string, string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.statuses[commit][0], s.statuses[commit][1]
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
