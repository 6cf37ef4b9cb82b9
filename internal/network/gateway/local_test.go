package gateway

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/agentbox/agentbox/internal/wire"
)

// serveInside plays a web server on the sandbox's port 80, which answers with the host that it was reached at.
func serveInside(_ context.Context, call *wire.Call) error {
	var to wire.Endpoint
	if err := call.Receive(&to); err != nil || to.Port != 80 {
		return errors.New("nothing listens")
	}
	if err := call.Send(struct{}{}); err != nil {
		return err
	}
	c := call.Conn()
	if _, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
		fmt.Fprintf(c, "HTTP/1.0 200 OK\r\n\r\ninside %s", to.Host)
	}
	_ = c.CloseWrite()
	_, _ = io.Copy(io.Discard, c)
	return nil
}

func TestTheProxyLeadsTheSandboxsOwnAddressesBackIn(t *testing.T) {
	for name, settings := range map[string]Settings{
		"nothing else is allowed": {Allow: []string{"site.test"}},
		"all is allowed":          {Mode: Full},
		"a kit names loopback":    {Allow: []string{"site.test"}, Grants: []Grant{{Kit: "k", Allow: []string{"127.0.0.0/8", "box"}}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.serveWeb(hello)
			b := w.start("box", settings)
			transport := b.transport(true) // which uses one connection for every host
			for host, want := range map[string]string{
				"BOX": "box", "127.0.1.1": "127.0.1.1", "127.255.0.3": "127.255.0.3", "[::1]": "::1", "0.0.0.0": "0.0.0.0", "app.localhost": "app.localhost",
			} {
				equal(w, fetch(transport, "GET http://site.test/").body, "hello")
				equal(w, fetch(transport, "GET http://"+host+"/").body, "inside "+want)
				w.contains(b.say("", "CONNECT "+host+":80 HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n"), "inside "+want)
			}
			closed := b.fetch("GET http://127.0.0.2:443/")
			equal(w, closed.status, http.StatusBadGateway)
			w.contains(closed.body, "nothing listens")
			_, dialed := w.traffic()
			for _, address := range dialed {
				equal(w, address, publicAddress+":80")
			}
		})
	}
}

func TestDockersAddressesAreLocalOnlyWithDocker(t *testing.T) {
	w := newWorld(t)
	settings := Settings{Allow: []string{"site.test"}}
	equal(w, w.start("plain", settings).fetch("GET http://172.17.0.2/").status, http.StatusForbidden)
	w.containers = true
	b := w.start("engine", settings)
	equal(w, b.fetch("GET http://172.17.0.2/").body, "inside 172.17.0.2")
	equal(w, b.fetch("GET http://10.0.0.2/").status, http.StatusForbidden)
	if _, dialed := w.traffic(); len(dialed) > 0 {
		t.Errorf("the gateway dialed %v", dialed)
	}
}

func TestLookingUpTheSandboxsOwnNameIsNotLoggedAsRefused(t *testing.T) {
	w := newWorld(t)
	b := w.start("box", Settings{Allow: []string{"site.test"}})
	for _, name := range []string{"box", "other.test"} {
		check(t, b.guest.Do(t.Context(), wire.OpLookup, wire.Endpoint{Host: name}, &wire.Lookup{}))
	}
	if log := b.log(); len(log) != 1 || log[0].Host != "other.test" {
		t.Errorf("the log has %+v", log)
	}
}

func TestTheUsersRuleForLoopbackStillMeansTheHost(t *testing.T) {
	w := newWorld(t)
	w.serveWeb(hello)
	b := w.start("box", Settings{Allow: []string{"127.0.0.9:80", "box"}, Hosts: []string{"box=127.0.0.1"}})
	equal(w, b.fetch("GET http://127.0.0.9/").body, "hello")
	equal(w, b.fetch("GET http://box/").body, "hello")
	equal(w, b.fetch("GET http://127.0.0.8/").body, "inside 127.0.0.8")
}
