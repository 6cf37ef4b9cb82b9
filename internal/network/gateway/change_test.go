package gateway

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/netlog"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
)

func alive(c net.Conn) bool {
	_, _ = c.Write([]byte{0})
	_, err := c.Read(make([]byte, 1))
	return err == nil
}

func TestAChangeCutsWhatItForbidsAndNothingElse(t *testing.T) {
	for name, change := range map[string]func(*box){
		"global deny":  func(b *box) { b.setGlobal(policy.Deny, "a.test") },
		"address deny": func(b *box) { b.setGlobal(policy.Deny, "203.0.113.1") },
		"HTTP deny":    func(b *box) { b.setGlobal(policy.Deny, "POST a.test") },
		"allow gone":   func(b *box) { check(b.T, b.control.Replace(b.Context(), Settings{Allow: []string{"b.test"}})) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.serveTCP(7, echo)
			w.dns["a.test"] = []string{"203.0.113.1"}
			b := w.start("box", Settings{Allow: []string{"a.test", "b.test"}})
			cut, kept := b.connect("a.test:7"), b.connect("b.test:7")
			equal(w, alive(cut) && alive(kept), true)
			change(b)
			equal(w, alive(cut), false)
			equal(w, alive(kept), true)
			equal(w, b.last().Kind+" "+b.last().Target(), netlog.Cut+" a.test:7")
		})
	}
}

func TestTheEndOfAnExtraCutsWhatOnlyItAllowed(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(7, echo)
	w.dns["a.test"] = []string{"203.0.113.1"}
	b := w.start("box", Settings{Allow: []string{"b.test"}})
	remove := must(b.control.AddExtra(b.Context(), Settings{Allow: []string{"a.test", "b.test"}}))
	check(b.T, b.control.Replace(b.Context(), Settings{Allow: []string{"b.test"}, Deny: []string{"c.test"}}))
	cut, kept := b.connect("a.test:7"), b.connect("b.test:7")
	equal(w, alive(cut) && alive(kept), true)
	remove()
	equal(w, alive(cut), false)
	equal(w, alive(kept), true)
}

func TestARemovedSecretKeepsNoOtherChangeFromBeingMade(t *testing.T) {
	w := newWorld(t)
	store := secret.StoreIn(w.dirs.Config)
	acme, _ := secret.Service("github")
	acme.Value = "the-real-value"
	check(t, store.Set(acme))
	b := w.start("box", Settings{Secrets: []string{"github"}})
	check(t, store.Remove("github"))
	check(t, b.control.Replace(b.Context(), Settings{Secrets: []string{"github"}, Deny: []string{"a.test"}}))
	if err := b.control.Replace(b.Context(), Settings{Secrets: []string{"github", "typo"}}); err == nil || !strings.Contains(err.Error(), "typo") {
		t.Errorf("a secret that was never there: got %v", err)
	}
}

func TestAChangeCutsARequestInFlight(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	b := w.start("box", Settings{Allow: []string{"GET a.test"}})
	reply := must(b.transport(true).RoundTrip(must(http.NewRequest(http.MethodGet, "https://a.test/events", nil)))) //nolint:bodyclose // it is closed
	defer reply.Body.Close()
	w.setGlobal(policy.Deny, "GET a.test/events")
	if _, err := io.ReadAll(reply.Body); err == nil {
		t.Error("the reply ended as if it were whole")
	}
}

func TestOnlyASandboxThatInheritsGetsGlobalAllows(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(7, echo)
	heir, stranger := w.start("heir", Settings{Inherit: true}), w.start("stranger", Settings{})
	equal(w, heir.say("a.test:7", "hi") == "hi", false)
	w.setGlobal(policy.Allow, "a.test")
	equal(w, heir.say("a.test:7", "hi"), "hi")
	equal(w, stranger.say("a.test:7", "hi") == "hi", false)
}

func TestAnEditByHandAppliesAndABrokenFileAllowsNothing(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(7, echo)
	b := w.start("box", Settings{Allow: []string{"a.test"}})
	for _, step := range [][2]string{{"deny a.test\n", "forbids"}, {"# none\n", "ping"}, {"dney a.test, b.test\n", "cannot be read"}} {
		check(t, os.WriteFile(string(policy.FileIn(w.dirs.Config)), []byte(step[0]), 0o600))
		w.contains(b.say("a.test:7", "ping"), step[1])
	}
	_, err := Open(w.config("next", Settings{}))
	w.contains(err.Error(), "policy.txt line 1")
}

func TestInstallGrantsHoldOnlyWhileInstalling(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(7, echo)
	b := w.start("box", Settings{Grants: []Grant{{Kit: "k", Install: true, Allow: []string{"mirror.test"}}, {Kit: "k", Allow: []string{"api.test"}}}})
	equal(w, b.say("mirror.test:7", "hi") == "hi", false)
	var download net.Conn
	failure := errors.New("the hook failed")
	equal(w, b.control.Installing(t.Context(), func() error {
		download = b.connect("mirror.test:7")
		equal(w, alive(download), true)
		equal(w, b.say("api.test:7", "hi") == "hi", false)
		return failure
	}), failure)
	equal(w, alive(download), false)
	equal(w, b.say("api.test:7", "hi"), "hi")
}

func TestTheGuestCannotCallTheControlOperations(t *testing.T) {
	b := newWorld(t).start("box", Settings{})
	if err := (Control{b.guest}).Replace(t.Context(), Settings{Mode: Full}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v, want it unsupported", err)
	}
}

func TestWhatCannotBeLoggedIsNotAllowed(t *testing.T) {
	w := newWorld(t)
	w.serveTCP(7, echo)
	seen := w.serveWeb(hello)
	b := w.start("box", Settings{Allow: []string{"a.test"}})
	check(t, os.WriteFile(string(netlog.DirIn(w.dirs.State)), nil, 0o600))
	equal(w, b.say("a.test:7", "hi"), "")
	equal(w, b.fetch("GET http://a.test/").status, http.StatusBadGateway)
	equal(w, len(seen()), 0)
}

func TestAGatewayIsReachedUnderALongHome(t *testing.T) {
	w := newWorld(t)
	w.dirs.State = filepath.Join(w.dirs.State, strings.Repeat("long", 40))
	status := must(w.start("box", Settings{Mode: Full}).control.Status(t.Context()))
	equal(w, status.Settings.Mode, Full)
	_, err := Dial(w.dirs, "other")
	equal(w, err, ErrNotRunning)
}

func TestBadSettingsAreRefusedAsInput(t *testing.T) {
	w := newWorld(t)
	taken := w.listen(1).Addr().String()
	credential := func(c Credential) Settings {
		return Settings{Inherit: true, Grants: []Grant{{Kit: "k", Credentials: []Credential{c}}}}
	}
	for want, settings := range map[string]Settings{
		"want none, restricted":  {Mode: "open"},
		"mode is none":           {Mode: None, Allow: []string{"a.test"}},
		"not a URL":              {Allow: []string{"https://a.test"}},
		"kit k: rule":            {Grants: []Grant{{Kit: "k", Install: true, Deny: []string{"a b c d"}}}},
		"NAME=ADDRESS":           {Hosts: []string{"a.test:127.0.0.1"}},
		"no such secret: absent": {Secrets: []string{"absent"}},
		"a secret's name":        {Secrets: []string{"../x"}},
		"only TCP":               {Ports: []string{"53/udp"}},
		"address already in use": {Ports: []string{"3000", taken + ":80"}},
		"kit k: no such secret":  credential(Credential{Service: "absent", Required: true}),
		"exactly one %s":         credential(Credential{Service: "s", Inject: []Injection{{Domain: "a.test", Format: "x"}}}),
		"for every host":         credential(Credential{Service: "s", OAuth: &OAuth{TokenHost: "a.test", TokenPath: "/", ResourceHosts: []string{"**"}}}),
	} {
		if _, err := Open(w.config("box", settings)); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want bad input that says %q", err, want)
		}
	}
}

func TestPortSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"3000": "127.0.0.1:0:3000", "8080:80/tcp": "127.0.0.1:8080:80", "[::1]:8080:80": "[::1]:8080:80", "127.0.0.2::80": "127.0.0.2:0:80",
		"": "", "0": "", "x:80": "", "70000": "", "localhost:1:2": "", "1:2:3:4": "",
	} {
		p, err := ParsePort(text)
		if err != nil && want != "" || err == nil && (p.String() != want || must(ParsePort(want)) != p) {
			t.Errorf("%q: got %v, %v; want %q", text, p, err, want)
		}
	}
}
