package gateway

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/agentbox/agentbox/internal/network/secret"
)

const realKey = "sk-real-0123456789/abc+def"

var masked = strings.Repeat("*", len(realKey))

func withKey(t *testing.T, handler http.HandlerFunc) (b *box, last func() http.Header) {
	w := newWorld(t)
	seen := w.serveWeb(handler)
	w.setSecret(secret.Secret{Name: "key", Env: []string{"KEY"}, Value: realKey}, "api.test", "impostor.api.test")
	return w.start("box", Settings{Mode: Full, Secrets: []string{"key"}}), func() http.Header { return seen()[len(seen())-1].Header }
}

func TestASecretGoesOnlyToItsHostOverVerifiedTLS(t *testing.T) {
	b, last := withKey(t, hello)
	w, bearer := b.world, "Bearer "+b.getenv("KEY")
	for url, want := range map[string]string{"https://api.test/": "Bearer " + realKey, "http://api.test/": bearer, "https://other.test/": bearer} {
		for _, proxied := range []bool{true, false} {
			equal(w, fetch(b.transport(proxied), "GET "+url, "Authorization: "+bearer).status, 200)
			equal(w, last().Get("Authorization"), want)
		}
	}
	b.fetch("GET https://api.test/", "Authorization: "+basic("me:"+b.getenv("KEY")))
	equal(w, last().Get("Authorization"), basic("me:"+realKey))
	equal(w, fmt.Sprint(b.last().Secrets), "[key]")
	b.fetch("GET https://api.test/")
	equal(w, last().Get("Authorization"), "")

	w.contains(b.fetch("GET https://impostor.api.test/", "Authorization: "+bearer).body, "certificate")
	equal(w, b.fetch("GET https://api.test/", "Host: other.test", "Authorization: "+bearer).status, 403)
	equal(w, last().Get("Authorization"), "")
	equal(w, strings.Contains(fmt.Sprint(b.log()), realKey), false)
}

func TestAPlaceholderIsGoodOnlyInItsOwnSandbox(t *testing.T) {
	b, last := withKey(t, hello)
	for name, secrets := range map[string][]string{"granted": {"key"}, "ungranted": nil} {
		other := b.start(name, Settings{Mode: Full, Inherit: true, Secrets: secrets})
		equal(b.world, other.getenv("KEY") != "", secrets != nil)
		other.fetch("GET https://api.test/", "X-Key: "+b.getenv("KEY"))
		equal(b.world, last().Get("X-Key"), b.getenv("KEY"))
	}
}

func TestASecretDoesNotFollowARedirect(t *testing.T) {
	b, last := withKey(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Host == "api.test" {
			http.Redirect(w, r, "https://other.test/?from="+r.Header.Get("X-Key"), http.StatusFound)
		}
	})
	r := must(http.NewRequest(http.MethodGet, "https://api.test/", nil))
	r.Header.Set("X-Key", b.getenv("KEY"))
	reply := must((&http.Client{Transport: b.transport(true)}).Do(r)) //nolint:bodyclose // it is closed
	reply.Body.Close()
	equal(b.world, reply.Request.URL.String(), "https://other.test/?from="+masked)
	equal(b.world, last().Get("X-Key"), b.getenv("KEY"))
}

func TestEchoesAreScrubbed(t *testing.T) {
	b, _ := withKey(t, func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("X-Key")
		switch r.URL.Path {
		case "/header":
			w.Header().Set("X-Echo", key)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("Trailer", "X-Late")
			defer w.Header().Set("X-Late", key)
			_, _ = io.WriteString(w, "<"+key+">")
		case "/stored":
			_, _ = io.WriteString(w, realKey)
		case "/gzip":
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			for _, half := range []string{key[:12], key[12:]} {
				_, _ = io.WriteString(z, half)
				_, _ = z.Flush(), http.NewResponseController(w).Flush()
			}
			z.Close()
		case "/brotli":
			w.Header().Set("Content-Encoding", "br")
			_, _ = io.WriteString(w, "unreadable")
		case "/basic":
			_, _ = io.WriteString(w, r.Header.Get("Authorization"))
		default:
			echoSocket(w, r)
		}
	})
	w, key := b.world, "X-Key: "+b.getenv("KEY")
	reply := b.fetch("GET https://api.test/header", key)
	equal(w, reply.body+reply.header.Get("X-Echo")+reply.header.Get("X-Late"), "<"+masked+">"+masked+masked)
	reply = b.fetch("GET https://api.test/stored")
	equal(w, reply.body+reply.header.Get("Content-Length"), fmt.Sprint(masked, len(masked)))
	equal(w, b.fetch("GET https://api.test/gzip", key, "Accept-Encoding: gzip, br").body, masked)
	equal(w, b.fetch("GET https://api.test/brotli", key).status, http.StatusBadGateway)
	w.contains(b.fetch("GET https://api.test/basic", "Authorization: "+basic("x:"+b.getenv("KEY"))).body, masked)
	equal(w, b.converse(http.Header{"X-Key": {b.getenv("KEY")}}, "key=")[0], "key="+masked)

	var early string
	r := must(http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		Got1xxResponse: func(_ int, h textproto.MIMEHeader) error { early = h.Get("X-Echo"); return nil },
	}), http.MethodGet, "https://api.test/header", nil))
	r.Header.Set("X-Key", b.getenv("KEY"))
	must(b.transport(true).RoundTrip(r)).Body.Close() //nolint:bodyclose // it is closed
	equal(w, early, masked)
}

func TestGitNeedsNoCredentialsOfItsOwn(t *testing.T) {
	b, last := withKey(t, hello)
	b.fetch("GET https://api.test/a.git/info/refs?service=git-receive-pack")
	equal(b.world, last().Get("Authorization"), basic("x-access-token:"+realKey))
	b.fetch("POST https://api.test/a.git/git-receive-pack", "Authorization: "+basic("own:password"))
	equal(b.world, last().Get("Authorization"), basic("own:password"))
}

func TestOtherProtocolsStillReachASecretsHost(t *testing.T) {
	b, _ := withKey(t, hello)
	b.serveTCP(22, echo)
	equal(b.world, b.say("api.test:22", "SSH-2.0-x\r\n"), "SSH-2.0-x\r\n")
	b.serveTCP(25, func(c *net.TCPConn) { _, _ = io.WriteString(c, "220 ready\r\n") })
	equal(b.world, string(must(io.ReadAll(b.connect("api.test:25")))), "220 ready\r\n")
}

func TestAClientThatIsSlowToSpeakStillGetsItsSecret(t *testing.T) {
	b, last := withKey(t, hello)
	b.servers[8443] = b.servers[443]
	dialed := make(chan struct{})
	b.onDial = sync.OnceFunc(func() { close(dialed) })
	transport := b.transport(false)
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		defer func() { <-dialed }()
		return b.connect(address), nil
	}
	equal(b.world, fetch(transport, "GET https://api.test:8443/", "X-Key: "+b.getenv("KEY")).body, "hello")
	equal(b.world, last().Get("X-Key"), realKey)
}

func TestAChangeToASecretAppliesAtOnce(t *testing.T) {
	b, last := withKey(t, hello)
	transport, key := b.transport(true), "X-Key: "+b.getenv("KEY")
	runs := filepath.Join(t.TempDir(), "runs")
	b.setSecret(secret.Secret{Name: "key", Env: []string{"KEY"}, Command: "echo >>" + runs + "; echo from-command"}, "api.test")
	check(t, ReloadAll(t.Context(), b.dirs))
	for range 2 {
		fetch(transport, "GET https://api.test/", key)
		equal(b.world, last().Get("X-Key"), "from-command")
	}
	equal(b.world, string(must(os.ReadFile(runs))), "\n")

	b.setSecret(secret.Secret{Name: "key", Env: []string{"KEY"}, Command: "echo leaked; echo leaked >&2; exit 3"}, "api.test")
	check(t, ReloadAll(t.Context(), b.dirs))
	equal(b.world, fetch(transport, "GET https://api.test/", key).body, "agentbox: GET api.test:443/: run the command of secret key: exit status 3\n")

	check(t, secret.StoreIn(b.dirs.Config).Remove("key"))
	check(t, ReloadAll(t.Context(), b.dirs))
	fetch(transport, "GET https://api.test/", key)
	equal(b.world, last().Get("X-Key"), b.getenv("KEY"))
}

func TestAKitChoosesTheHeaderButCannotWidenASecret(t *testing.T) {
	w := newWorld(t)
	seen := w.serveWeb(hello)
	w.setSecret(secret.Secret{Name: "key", Env: []string{"KEY"}, Headers: []string{"authorization"}, Value: realKey}, "api.test", "git.test")
	grants := []Grant{{Kit: "k", Allow: []string{"*.test"}, Credentials: []Credential{{Service: "absent", Env: []string{"ABSENT"}}, {Service: "key", Env: []string{"KIT_KEY"}, Inject: []Injection{
		{Domain: "api.test", Format: "token %s"}, {Domain: "api.test", Header: "User-Agent"},
		{Domain: "git.test", Scheme: "basic", Username: "bot"}, {Domain: "evil.test", Scheme: "bearer"},
	}}}}}
	b := w.start("box", Settings{Inherit: true, Grants: grants})
	sent := func(b *box, host string, headers ...string) string {
		b.fetch("GET https://"+host, append(headers, "User-Agent: "+b.getenv("KIT_KEY")+".")...)
		header := seen()[len(seen())-1].Header
		equal(w, header.Get("User-Agent"), b.getenv("KIT_KEY")+".")
		return header.Get("Authorization")
	}
	equal(w, sent(b, "api.test"), "token "+realKey)
	equal(w, sent(b, "api.test", "Authorization: Bearer proxy-managed"), "Bearer "+realKey)
	equal(w, sent(b, "git.test"), basic("bot:"+realKey))
	equal(w, sent(b, "evil.test"), "")
	equal(w, sent(b, "evil.test", "Authorization: "+b.getenv("KIT_KEY")), b.getenv("KIT_KEY"))
	bound := must(b.control.Credentials(t.Context()))
	equal(w, bound["key"], Bound{Mode: "apikey", Placeholder: b.getenv("KIT_KEY")})
	equal(w, bound["absent"].Mode+b.getenv("ABSENT"), "none")

	equal(w, sent(w.start("stranger", Settings{Grants: grants}), "api.test"), "")
	grants[0].Install = true
	equal(w, sent(w.start("installed", Settings{Mode: Full, Inherit: true, Grants: grants}), "api.test"), "")
}
