package gateway

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/agentbox/agentbox/internal/network/secret"
)

// An issuer is an OAuth server whose refresh tokens are good for one use.
type issuer struct {
	mu       sync.Mutex
	issued   int
	lifetime int
}

func (s *issuer) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.Path != "/token" {
		fmt.Fprint(w, r.Header.Get("Authorization") == fmt.Sprint("Bearer real-access-", s.issued), " ", r.Header.Get("Authorization"))
		return
	}
	m := must(readMessage(r.Body))
	if m.isJSON != (r.Header.Get("Content-Type") == "application/json") || m.text("client_id") != "cli" ||
		m.text("code") != "good" && m.text("refresh_token") != fmt.Sprint("real-refresh-", s.issued) {
		http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		return
	}
	s.issued++
	fmt.Fprintf(w, `{"access_token":"real-access-%d","refresh_token":"real-refresh-%[1]d","expires_in":%d,"scope":"all","again":"real-access-%[1]d"}`, s.issued, s.lifetime)
	s.lifetime = 3600
}

func loginKit(inherit bool, resourceHosts ...string) Settings {
	return Settings{Mode: Full, Inherit: inherit, Grants: []Grant{{Kit: "k", Credentials: []Credential{{Service: "ai", Required: true, OAuth: &OAuth{
		TokenHost: "login.test", TokenPath: "/token", ResourceHosts: resourceHosts, AccessSentinel: "fake-access", RefreshSentinel: "fake-refresh",
	}}}}}}
}

const (
	logIn      = "POST https://login.test/token grant_type=authorization_code&code=good&client_id=cli"
	refresh    = "POST https://login.test/token grant_type=refresh_token&refresh_token=fake-refresh&client_id=cli"
	fakeBearer = "Authorization: Bearer fake-access"
	accepted   = "true Bearer *************"
	unchanged  = "false Bearer fake-access"
)

func TestALoginLeavesOnlyPlaceholdersInTheSandbox(t *testing.T) {
	w := newWorld(t)
	w.serveWeb((&issuer{lifetime: 3600}).serve)
	b := w.start("box", loginKit(true, "api.test"))
	equal(w, must(b.control.Credentials(t.Context()))["ai"].Mode, "none")
	equal(w, b.fetch(refresh).status, http.StatusBadRequest)

	const placeholders = `{"access_token":"fake-access","again":"*************","expires_in":3600,"refresh_token":"fake-refresh","scope":"all"}`
	for _, request := range []string{logIn, refresh} {
		equal(w, b.fetch(request).body, placeholders)
		equal(w, b.fetch("GET https://api.test/", fakeBearer).body, accepted)
	}
	for _, url := range []string{"https://other.test/", "http://api.test/", "https://login.test/"} {
		equal(w, b.fetch("GET "+url, fakeBearer).body, unchanged)
	}
	equal(w, b.fetch("POST https://login.test/token grant_type=urn:ietf:params:oauth:grant-type:token-exchange").status, 403)
	equal(w, strings.Contains(fmt.Sprint(b.log()), "real-"), false)

	next := w.start("next", loginKit(true, "api.test"))
	bound := must(next.control.Credentials(t.Context()))["ai"]
	equal(w, bound.Mode+" "+bound.AccessToken+" "+bound.Scope, "oauth fake-access all")
	equal(w, next.fetch("GET https://api.test/", fakeBearer).body, accepted)
}

func TestGatewaysRefreshAnExpiringTokenOnce(t *testing.T) {
	for name, login := range map[string][]string{
		"form": {logIn},
		"JSON": {`POST https://login.test/token {"code":"good","client_id":"cli"}`, "Content-Type: application/json"},
	} {
		t.Run(name, func(t *testing.T) {
			w, server := newWorld(t), &issuer{lifetime: 1}
			w.serveWeb(server.serve)
			boxes := []*box{w.start("a", loginKit(true, "api.test")), w.start("b", loginKit(true, "api.test"))}
			equal(w, boxes[0].fetch(login[0], login[1:]...).status, 200)
			var all sync.WaitGroup
			for i := range 8 {
				all.Go(func() { equal(w, boxes[i%2].fetch("GET https://api.test/", fakeBearer).body, accepted) })
			}
			all.Wait()
			equal(w, server.issued, 2)
		})
	}
}

func TestAnotherKitCannotWidenALogin(t *testing.T) {
	w := newWorld(t)
	w.serveWeb((&issuer{lifetime: 3600}).serve)
	w.start("box", loginKit(true, "api.test")).fetch(logIn)
	greedy := w.start("greedy", loginKit(true, "api.test", "evil.test"))
	equal(w, greedy.fetch(refresh).status, 200)
	equal(w, greedy.fetch("GET https://api.test/", fakeBearer).body, accepted)
	equal(w, greedy.fetch("GET https://evil.test/", fakeBearer).body, unchanged)
}

func TestASandboxThatInheritsNothingKeepsItsLoginToItself(t *testing.T) {
	w := newWorld(t)
	w.serveWeb((&issuer{lifetime: 3600}).serve)
	w.start("heir", loginKit(true, "api.test")).fetch(logIn)
	stranger := w.start("stranger", loginKit(false, "api.test"))
	equal(w, stranger.fetch("GET https://api.test/", fakeBearer).body, unchanged)
	stranger.fetch(logIn)
	equal(w, stranger.fetch("GET https://api.test/", fakeBearer).body, accepted)
	equal(w, must(secret.StoreIn(w.dirs.Config).Login("ai@login.test")).AccessToken, "real-access-1")
}
