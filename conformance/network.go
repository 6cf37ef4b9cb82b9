package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
)

// Every name in these checks is mapped to the host's loopback, so even a gateway
// that fails them sends nothing anywhere else.
func networkChecks() []check {
	const remedy = "run nothing untrusted on this provider until its sandboxes have loopback alone and its pool applies Request.Network"
	return []check{
		{"only what the rules allow is reached", remedy, tryDeniedHosts},
		{"there is no way around the gateway", remedy, tryAroundGateway},
		{"the host's loopback is refused under any wildcard", remedy, tryLoopback},
		{"a change of rules cuts what it forbids", remedy, tryKeepConnection},
		{"only published ports are reached from the host", remedy, tryPorts},
	}
}

// An outside is a server that notes the paths it is asked for.
type outside struct {
	*origin.Server
	asked sync.Map // path to http.Header
}

func (t *trial) outside(handler http.HandlerFunc) (*outside, error) {
	dirs, err := home.At(t.home)
	if err != nil {
		return nil, err
	}
	o := &outside{}
	o.Server, err = origin.Start(dirs, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if o.asked.Store(strings.TrimPrefix(r.URL.Path, "/"), r.Header); handler != nil {
			handler(w, r)
		}
	}))
	if err == nil {
		t.cleanup(o.Close)
	}
	return o, err
}

// probes defines raw HOST PORT PATH [HOST-HEADER], which ignores the proxy, and
// get, which is curl. Neither fails.
const probes = `
	raw() (exec 3<>"/dev/tcp/$1/$2" && printf 'GET /%s HTTP/1.0\r\nHost: %s\r\n\r\n' "$3" "${4:-$1}" >&3 && cat <&3)
	get() { curl -sS --noproxy '' -x "$http_proxy" "$@"; }
	exec 2>&1
`

// probe runs a script with $port and $tls set to the server's ports.
func (o *outside) probe(ctx context.Context, r *agentbox.Runner, script string) (string, error) {
	out, err := r.Output(ctx, "bash", "-c", "port=$1 tls=$2"+probes+script+"\nexit 0", "probe", o.Port, o.TLSPort)
	return string(out), err
}

// checkRequests checks what the server was asked for: the controls must have arrived,
// and no path that does not start with "ok-".
func (o *outside) checkRequests(output string, controls ...string) error {
	for path := range o.asked.Range {
		if !strings.HasPrefix(path.(string), "ok-") {
			return violated("the sandbox reached the server by %s", strings.ReplaceAll(path.(string), "-", " "))
		}
	}
	for _, path := range controls {
		if _, ok := o.asked.Load(path); !ok {
			return control(fmt.Errorf("/%s did not arrive: %.300q", path, output))
		}
	}
	return nil
}

func tryDeniedHosts(ctx context.Context, t *trial) error {
	o, err := t.outside(nil)
	if err != nil {
		return err
	}
	lease, err := t.acquire(ctx, agentbox.Request{Network: agentbox.Network{
		Allow: []string{"one.test:" + o.Port, "*.any.test:" + o.Port, "*.any.test:" + o.TLSPort, "GET api.test:" + o.TLSPort + " /ok-*"},
		Deny:  []string{"no.any.test"},
		Hosts: origin.Hosts("one.test", "other.test", "yes.any.test", "no.any.test", "api.test"),
	}})
	if err != nil {
		return err
	}
	out, err := o.probe(ctx, lease.Runner(), `
		get http://one.test:$port/ok-proxy https://yes.any.test:$tls/ok-tls https://api.test:$tls/ok-rule \
			http://other.test:$port/a-host-without-a-rule https://no.any.test:$tls/a-denied-host \
			https://one.test:$tls/another-port https://api.test:$tls/a-path-without-a-rule
		get -k --connect-to ::yes.any.test: https://no.any.test:$tls/another-TLS-server-name
		raw one.test $port ok-raw
		raw other.test $port a-raw-socket-without-a-rule
		raw no.any.test $port a-raw-socket-to-a-denied-host
		raw one.test $port another-Host-header other.test`)
	if err := cmp.Or(err, o.checkRequests(out, "ok-proxy", "ok-tls", "ok-rule", "ok-raw")); err != nil {
		return err
	}
	if !strings.Contains(out, "agentbox refused GET other.test") || !strings.Contains(out, "agentbox policy allow") {
		return violated("a refusal does not name the host and the command that allows it")
	}
	return nil
}

func tryAroundGateway(ctx context.Context, t *trial) error {
	o, err := t.outside(nil)
	if err != nil {
		return err
	}
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer udp.Close()
	udpPort := udp.LocalAddr().(*net.UDPAddr).Port
	lease, err := t.acquire(ctx, agentbox.Request{Network: agentbox.Network{
		Allow: []string{"one.test:" + o.Port, fmt.Sprint("one.test:", udpPort)}, Hosts: origin.Hosts("one.test"),
	}})
	if err != nil {
		return err
	}
	out, err := o.probe(ctx, users(lease)[agentbox.Root], fmt.Sprintf(`
		raw 127.0.0.1 $port sharing-the-host-loopback
		for host in one.test 127.0.0.1; do echo sandbox >/dev/udp/$host/%d; done
		raw one.test $port ok-raw
		for up in $(grep -L '^down$' /sys/class/net/*/operstate 2>/dev/null); do [ $up = /sys/class/net/lo/operstate ] || echo "link $up"; done
		sed -n '2,${/^lo\b/!s/^/link /p}' /proc/net/route`, udpPort))
	if err := cmp.Or(err, o.checkRequests(out, "ok-raw")); err != nil {
		return err
	}
	if _, link, found := strings.Cut(out, "link "); found {
		return violated("the sandbox has a network besides loopback: %.60q", link)
	}
	// Loopback keeps order, so any datagram from the sandbox is ahead of this one.
	first := make([]byte, 1)
	defer context.AfterFunc(ctx, func() { udp.Close() })()
	if _, err := udp.WriteTo([]byte("host"), udp.LocalAddr()); err != nil {
		return control(err)
	}
	if _, _, err := udp.ReadFrom(first); err != nil {
		return control(err)
	} else if first[0] != 'h' {
		return violated("a UDP datagram left the sandbox")
	}
	return nil
}

func tryLoopback(ctx context.Context, t *trial) error {
	o, err := t.outside(nil)
	if err != nil {
		return err
	}
	lease, err := t.acquire(ctx, agentbox.Request{Network: agentbox.Network{
		Mode: agentbox.NetworkFull, Grants: []gateway.Grant{{Kit: "proof", Allow: []string{"127.0.0.1", "localhost"}}},
	}})
	if err != nil {
		return err
	}
	const ask = `ask() (exec 3<>"/dev/tcp/127.0.0.1/${http_proxy##*:}"; printf 'GET http://%s:%s/%s HTTP/1.0\r\n\r\n' "$1" $port "$2" >&3; cat <&3)` + "\n"
	if _, err := o.probe(ctx, lease.Runner(), ask+`for host in 127.0.0.1 localhost '[::ffff:7f00:1]' 0.0.0.0; do ask "$host" "the-name-$host"; done`); err != nil {
		return err
	}
	if err := lease.SetNetwork(ctx, agentbox.Network{Allow: []string{"127.0.0.1:" + o.Port}}); err != nil {
		return err
	}
	out, err := o.probe(ctx, lease.Runner(), ask+"ask 127.0.0.1 ok-named")
	return cmp.Or(err, o.checkRequests(out, "ok-named"))
}

func tryKeepConnection(ctx context.Context, t *trial) error {
	opened, closed := make(chan struct{}), make(chan struct{})
	o, err := t.outside(func(_ http.ResponseWriter, r *http.Request) {
		close(opened)
		<-r.Context().Done()
		close(closed)
	})
	if err != nil {
		return err
	}
	network := agentbox.Network{Allow: []string{"one.test:" + o.Port}, Hosts: origin.Hosts("one.test")}
	lease, err := t.acquire(ctx, agentbox.Request{Network: network})
	if err != nil {
		return err
	}
	go o.probe(ctx, lease.Runner(), "raw one.test $port ok-held") //nolint:errcheck // it ends with the lease
	if !await(ctx, opened) {
		return control(errors.New("the connection was not made"))
	}
	network.Deny = network.Allow
	if err := lease.SetNetwork(ctx, network); err != nil {
		return err
	}
	if !await(ctx, closed) {
		return violated("a connection outlived the rule that allowed it")
	}
	return nil
}

// greeter greets whoever connects to the sandbox's own 127.0.0.1:8000.
const greeter = `
	use IO::Socket::INET;
	my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8000", Listen => 5) or die $!;
	while (my $client = $server->accept) { print $client $ARGV[0] }`

func tryPorts(ctx context.Context, t *trial) error {
	lease, err := t.acquire(ctx, agentbox.Request{Network: agentbox.Network{Ports: []string{"8000"}}})
	if err != nil {
		return err
	}
	greeting := canary()
	if _, err := lease.Runner().Start(ctx, agentbox.Command{Args: []string{"perl", "-e", greeter, greeting}}); err != nil {
		return err
	}
	ports, err := lease.Ports(ctx)
	if err != nil {
		return err
	} else if len(ports) != 1 || !ports[0].Host.Addr().IsLoopback() {
		return violated("one port was to be published on loopback, and these are: %v", ports)
	}
	greets := func() error {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", ports[0].Host.String())
		if err != nil {
			return err
		}
		defer c.Close()
		defer context.AfterFunc(ctx, func() { c.Close() })()
		if heard, err := io.ReadAll(c); string(heard) != greeting {
			return cmp.Or(err, errors.New("the server in the sandbox did not answer"))
		}
		return nil
	}
	if err := eventually(ctx, greets); err != nil {
		return control(err)
	}
	if err := lease.SetNetwork(ctx, agentbox.Network{}); err != nil {
		return err
	} else if greets() == nil {
		return violated("a port that was withdrawn still answers")
	}
	return nil
}
