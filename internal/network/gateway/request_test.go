package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/agentbox/agentbox/internal/network/secret"
)

func TestHTTPRulesDecideEachRequest(t *testing.T) {
	w := newWorld(t)
	seen := w.serveWeb(hello)
	w.serveTCP(22, echo)
	b := w.start("box", Settings{Allow: []string{"GET,DELETE api.test /repos/**"}, Deny: []string{"DELETE api.test /repos/*"}})
	for _, scheme := range []string{"http", "https"} {
		for _, transport := range []*http.Transport{b.transport(true), b.transport(false)} {
			base := " " + scheme + "://api.test"
			equal(w, fetch(transport, "GET"+base+"/repos/a?token=private;x").status, 200)
			equal(w, fetch(transport, "DELETE"+base+"/repos/a").status, 403)
			equal(w, fetch(transport, "GET"+base+"/repos/a", "X-HTTP-Method-Override: DELETE").status, 403)
			equal(w, fetch(transport, "GET"+base+"/repos/../admin").status, 403)
			w.contains(fetch(transport, "POST"+base+"/repos/a").body, "agentbox policy allow --sandbox box 'POST api.test:")
		}
	}
	equal(w, len(seen()), 4)
	equal(w, seen()[0].RequestURI, "/repos/a?token=private;x")
	equal(w, b.log()[0].Target(), "GET api.test:80/repos/a")
	equal(w, len(b.log()), 20)
	w.contains(b.say("api.test:22", "SSH-2.0-x\r\n"), "lets only HTTP")
}

func TestOnlyWebSocketsUpgradeAnInspectedConnection(t *testing.T) {
	w := newWorld(t)
	seen := w.serveWeb(hello)
	b := w.start("box", Settings{Allow: []string{"GET api.test"}})
	equal(w, b.fetch("GET http://api.test/", "Connection: Upgrade", "Upgrade: h2c").status, 200)
	equal(w, seen()[0].Header.Get("Upgrade"), "")
}

// eachWay runs a test three times: through a tunnel, with an HTTP rule, and with a secret.
func eachWay(t *testing.T, handler http.HandlerFunc, test func(*box)) {
	for name, settings := range map[string]Settings{
		"tunnel": {Allow: []string{"api.test"}},
		"rule":   {Allow: []string{"ANY api.test"}},
		"secret": {Allow: []string{"api.test"}, Secrets: []string{"key"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.serveWeb(handler)
			w.setSecret(secret.Secret{Name: "key", Env: []string{"KEY"}, Value: realKey}, "api.test")
			test(w.start("box", settings))
		})
	}
}

func TestBodiesStreamInBothDirections(t *testing.T) {
	eachWay(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_, _ = control.EnableFullDuplex(), control.Flush()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
			fmt.Fprintf(w, "%s\n", lines.Text())
		}
	}, func(b *box) {
		for _, url := range []string{"https://api.test/", "http://api.test/"} {
			body, feed := io.Pipe()
			reply := must(b.transport(true).RoundTrip(must(http.NewRequest(http.MethodPost, url, body)))) //nolint:bodyclose // it is closed
			equal(b.world, reply.ProtoMajor == 2, url[4] == 's')
			lines := bufio.NewReader(reply.Body)
			for _, line := range []string{"one\n", "two\n"} {
				must(io.WriteString(feed, line))
				equal(b.world, must(lines.ReadString('\n')), line)
			}
			feed.Close()
			reply.Body.Close()
		}
	})
}

func echoSocket(w http.ResponseWriter, r *http.Request) {
	c := must(websocket.Accept(w, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1}))
	defer c.CloseNow() //nolint:errcheck // the test is over
	for {
		kind, message, err := c.Read(r.Context())
		if err != nil || c.Write(r.Context(), kind, append(message, r.Header.Get("X-Key")...)) != nil {
			return
		}
	}
}

func (b *box) converse(header http.Header, messages ...string) (replies []string) {
	c, _, err := websocket.Dial(b.Context(), "wss://api.test/", &websocket.DialOptions{ //nolint:bodyclose // the socket
		HTTPClient: &http.Client{Transport: b.transport(true)}, HTTPHeader: header, CompressionMode: websocket.CompressionContextTakeover})
	check(b.T, err)
	defer c.CloseNow() //nolint:errcheck // the test is over
	for _, message := range messages {
		check(b.T, c.Write(b.Context(), websocket.MessageText, []byte(message)))
		_, reply, err := c.Read(b.Context())
		check(b.T, err)
		replies = append(replies, string(reply))
	}
	return replies
}

func TestWebSocketsPass(t *testing.T) {
	eachWay(t, echoSocket, func(b *box) {
		// The second message ends with the start of the secret, and must still arrive.
		equal(b.world, fmt.Sprint(b.converse(nil, "one", realKey[:10])), "[one "+realKey[:10]+"]")
	})
}
