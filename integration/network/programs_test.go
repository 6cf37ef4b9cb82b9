//go:build integration

// Package network_test runs real programs in a real sandbox against servers on
// the host's loopback.
package network_test

import (
	"cmp"
	"compress/gzip"
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/testenv"
)

const key = "the-real-key-0123456789"

var image = agentbox.Image{Packages: []string{"nodejs", "openjdk-21-jdk-headless", "python3-requests", "redis-server"}}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// site serves a git repository that needs the key, and elsewhere says whether it
// got the key, and echoes it.
func site(t *testing.T, repositories string) http.HandlerFunc {
	git := &cgi.Handler{Path: testenv.Need(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + repositories, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}}
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/repo.git/") {
			if _, password, _ := r.BasicAuth(); password == key {
				git.ServeHTTP(w, r)
				return
			}
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		var body io.Writer = w
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			w.Header().Set("Content-Encoding", "gzip")
			z := gzip.NewWriter(w)
			defer z.Close()
			body = z
		}
		fmt.Fprintf(body, "key=%v %s\n", r.Header.Get("X-Key") == key, r.Header.Get("X-Key"))
	}
}

// serveSSH answers any command with a greeting, and returns its port.
func serveSSH(t *testing.T) string {
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))))
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { l.Close() })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			_, sessions, global, err := ssh.NewServerConn(c, config)
			if err != nil {
				continue
			}
			go ssh.DiscardRequests(global)
			for offered := range sessions {
				session, requests, _ := offered.Accept()
				for request := range requests {
					if _ = request.Reply(true, nil); request.Type == "exec" {
						fmt.Fprintln(session, "hello over ssh")
						_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
						session.Close()
					}
				}
			}
		}
	}()
	return origin.Port(l)
}

// serveRedis runs the real server in a sandbox of its own, bound to ::1, and
// returns the port at which the host publishes it.
func serveRedis(t *testing.T, pool *agentbox.Pool) string {
	lease := testenv.Acquire(t, pool, agentbox.Request{Image: image, Network: agentbox.Network{Ports: []string{"6379"}}})
	must(lease.Runner().Start(t.Context(), agentbox.Command{Args: []string{"redis-server", "--bind", "::1", "--save", ""}}))
	testenv.Sh(t, lease.Runner(), "until redis-cli -h ::1 ping; do sleep 0.05; done")
	return fmt.Sprint(must(lease.Ports(t.Context()))[0].Host.Port())
}

// clients print what $url answers to a request with $KEY.
var clients = map[string]string{
	"curl":                 `curl -fsS --compressed -H "X-Key: $KEY" $url`,
	"curl without a proxy": `env -i $(command -v curl) -fsS -H "X-Key: $KEY" $url`,
	"Python's urllib":      `python3 -c 'import os, sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], headers={"X-Key": os.environ["KEY"]})).read())' $url`,
	"Python's requests":    `python3 -c 'import os, sys, requests; print(requests.get(sys.argv[1], headers={"X-Key": os.environ["KEY"]}).text)' $url`,
	"Node's fetch":         `node --use-bundled-ca -e 'fetch(process.argv[1], {headers: {"X-Key": process.env.KEY}}).then(r => r.text()).then(console.log)' $url`,
	"Go":                   `/opt/goget $url`,
	"Go without a proxy":   `env -i KEY=$KEY /opt/goget $url`,
}

// java prints what each URL after it answers to a request with $KEY.
const java = `cat >Get.java <<END
class Get { public static void main(String[] urls) throws Exception { for (var url : urls) {
	var c = java.net.URI.create(url).toURL().openConnection();
	c.setRequestProperty("X-Key", System.getenv("KEY"));
	c.getInputStream().transferTo(System.out);
} } }
END
java -XX:TieredStopAtLevel=1 Get.java `

// serveInside answers "inside" on a port, at every address of the sandbox.
const serveInside = `import http.server as h, socket, sys
class Handler(h.BaseHTTPRequestHandler):
	def do_GET(self):
		self.send_response(200); self.end_headers(); self.wfile.write(b"inside;")
class Server(h.ThreadingHTTPServer):
	address_family = socket.AF_INET6
	def server_bind(self):
		self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0); self.socket.bind(self.server_address)
Server(("::", int(sys.argv[1])), Handler).serve_forever()`

func TestRealPrograms(t *testing.T) {
	root, repositories := testenv.Home(t), t.TempDir()
	dirs := must(home.At(root))
	web := must(origin.Start(dirs, site(t, repositories)))
	t.Cleanup(web.Close)
	repository := filepath.Join(repositories, "repo.git")
	must(exec.Command("git", "init", "--bare", repository).Output())
	if err := secret.StoreIn(dirs.Config).Set(secret.Secret{Name: "key", Hosts: []policy.Pattern{must(policy.ParsePattern("api.test"))}, Env: []string{"KEY"}, Value: key}); err != nil {
		t.Fatal(err)
	}
	pool := testenv.Pool(t, agentbox.Config{Home: root})
	lease := testenv.Acquire(t, pool, agentbox.Request{
		Image:  image,
		Mounts: []agentbox.Mount{{Source: testenv.Program(t, "integration/network/testdata/goget"), Target: "/opt/goget"}},
		Network: agentbox.Network{
			Allow: []string{"api.test", "site.test"}, Hosts: origin.Hosts("api.test", "site.test", "denied.test"), Secrets: []string{"key"},
		},
	})
	expect := func(name, script, want string, succeeds bool) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, err := lease.Runner().Run(t.Context(), agentbox.Command{Args: []string{"bash", "-ec", "exec 2>&1; cd $(mktemp -d); " + script}, Timeout: 3 * time.Minute})
			if out := string(result.Stdout); err != nil || (result.Err() == nil) != succeeds || !strings.Contains(out, want) || strings.Contains(out, key) {
				t.Errorf("%s\ngot %v: %s\nwant %q", script, cmp.Or(err, result.Err()), out, want)
			}
		})
	}

	for name, script := range clients {
		refusal := "denied.test"
		if name == "curl" {
			refusal = "403" // all that it shows of a proxy's answer
		}
		expect(name+" sends the secret", "url=https://api.test:"+web.TLSPort+"; "+script, "key=true "+strings.Repeat("*", len(key)), true)
		expect(name+" gets a tunnel", "url=https://site.test:"+web.TLSPort+"; "+script, "key=false agentbox-placeholder", true)
		expect(name+" is refused", "url=https://denied.test:"+web.TLSPort+"; "+script, refusal, false)
	}
	hidden, api := "key=true "+strings.Repeat("*", len(key)), "https://api.test:"+web.TLSPort
	expect("the JVM sends the secret, and gets a tunnel", java+api+" https://site.test:"+web.TLSPort, hidden+"\nkey=false", true)
	expect("the JVM without the proxy", `export JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS -Dhttps.proxyHost="; `+java+api, hidden, true)
	expect("the JVM is refused", java+"https://denied.test:"+web.TLSPort, "agentbox policy allow", false)
	expect("keytool reads the keystore", "keytool -list -storepass changeit -keystore /etc/agentbox/cacerts", "trustedCertEntry", true)

	// The host's loopback has a server on the same port, which must not be the one that answers.
	must(lease.Runner().Start(t.Context(), agentbox.Command{Args: []string{"python3", "-c", serveInside, web.Port}}))
	testenv.Sh(t, lease.Runner(), "until curl -s localhost:$1; do sleep 0.05; done", web.Port)
	const local = "$(hostname) 127.0.1.1 127.9.8.7 '[::1]' app.localhost"
	urls := "urls=$(for host in " + local + "; do echo http://$host:" + web.Port + "; done); set -f; "
	for name, script := range map[string]string{
		"curl":               "curl -fsSg $urls",
		"curl with a tunnel": "curl -fsSg --noproxy '' --proxytunnel $urls",
		"wget":               "wget -qO- $urls",
		"Python's urllib":    `python3 -c 'import sys, urllib.request as u; [print(u.urlopen(url).read().decode(), end="") for url in sys.argv[1:]]' $urls`,
		"Python's requests":  `python3 -c 'import sys, requests; [print(requests.get(url).text, end="") for url in sys.argv[1:]]' $urls`,
		"Node's fetch":       `node -e '(async () => { for (const url of process.argv.slice(1)) process.stdout.write(await (await fetch(url)).text()) })()' $urls`,
		"Go":                 "for url in $urls; do /opt/goget $url; done",
		"the JVM":            java + "$urls",
	} {
		expect(name+" stays in the sandbox", urls+script, strings.Repeat("inside;", len(strings.Fields(local))), true)
	}

	const ssh = "ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -p "
	sshPort, redisPort := serveSSH(t), serveRedis(t, pool)
	expect("ssh", ssh+sshPort+" site.test greet", "hello over ssh", true)
	expect("ssh to a secret's host", ssh+sshPort+" api.test greet", "hello over ssh", true)
	expect("ssh is refused", ssh+sshPort+" denied.test greet", "denied.test", false)
	expect("a database client", "redis-cli -h site.test -p "+redisPort+" ping", "PONG", true)
	expect("a database client is refused", "redis-cli -h denied.test -p "+redisPort+" ping", "denied.test", false)
	expect("UDP fails at once", "echo >/dev/udp/site.test/"+web.Port, "not permitted", false)

	const commit = "git init -q; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m pushed; export GIT_TERMINAL_PROMPT=0; "
	remote := ".test:" + web.TLSPort + "/repo.git"
	expect("git pushes unaided", commit+"git push https://api"+remote+" HEAD:refs/heads/a; git clone -qb a https://api"+remote+" again; git -C again log", "pushed", true)
	expect("git pushes with the placeholder", commit+"git push https://me:$KEY@api"+remote+" HEAD:refs/heads/b", "new branch", true)
	expect("git cannot push it elsewhere", commit+"git push https://me:$KEY@site"+remote+" HEAD:refs/heads/c", "Authentication failed", false)
}
