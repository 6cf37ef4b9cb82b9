package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

// isolated reports whether the test is in a network namespace of its own, and if
// not runs it again in one.
func isolated(t *testing.T) bool {
	if os.Getenv("ISOLATED_TEST") == t.Name() {
		if err := create(unix.RTM_SETLINK, unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP}); err != nil {
			t.Fatal(err)
		}
		return true
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "ISOLATED_TEST="+t.Name())
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET, UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// withGateway returns a network whose gateway allows every name on port 5432, and
// answers a connection with where it was going.
func withGateway(t *testing.T, notices chan<- string) *network {
	near, far := net.Pipe()
	guest := wire.Server(far)
	t.Cleanup(func() { guest.Close() })
	go wire.Client(near).Serve(wire.Handlers{
		wire.OpLookup: wire.Unary(func(context.Context, wire.Endpoint) (wire.Lookup, error) {
			return wire.Lookup{Ports: []uint16{5432}}, nil
		}),
		wire.OpNoRedirect: wire.Unary(func(_ context.Context, reason string) (any, error) { notices <- reason; return nil, nil }),
		wire.OpOutbound: func(_ context.Context, call *wire.Call) error {
			var to wire.Endpoint
			err := call.Receive(&to)
			fmt.Fprint(call.Conn(), to.Host, ":", to.Port)
			return err
		},
	})
	n := &network{Guest: Guest{Host: func() *wire.Session { return guest }}, listening: map[netip.Addr]map[uint16]bool{}}
	n.redirecting = sync.OnceValue(n.redirect)
	if err := n.start(); err != nil {
		t.Fatal(err)
	}
	return n
}

func hear(address string) string {
	guestDNS := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", "127.0.0.1:53") }}
	c, err := (&net.Dialer{Resolver: guestDNS}).Dial("tcp", address)
	if err != nil {
		return err.Error()
	}
	defer c.Close()
	heard, _ := io.ReadAll(c)
	return string(heard)
}

func TestTheRedirectCatchesAnyTCPAndDropsTheRest(t *testing.T) {
	if !isolated(t) {
		return
	}
	n := withGateway(t, make(chan string, 1))
	for address, want := range map[string]string{"a.test.:22": "a.test:22", "b.test.:60000": "b.test:60000"} {
		if got := hear(address); got != want {
			t.Errorf("%s: got %q", address, got)
		}
	}
	madeUp, _ := n.names.known("a.test")
	for protocol, port := range map[string]string{"udp": ":443", "ip4:icmp": ""} {
		for host, want := range map[string]error{"127.0.0.1": nil, madeUp.String(): syscall.EPERM} {
			c, err := net.Dial(protocol, host+port)
			if err == nil {
				_, err = c.Write([]byte{8, 0, 0xf7, 0xff, 0, 0, 0, 0}) // an echo request
			}
			if !errors.Is(err, want) {
				t.Errorf("%s to %s: got %v, want %v", protocol, host, err, want)
			}
		}
	}
}

func TestWithoutTheRedirectTheRulesPortsAreListenedOnAndTheHostIsTold(t *testing.T) {
	if !isolated(t) {
		return
	}
	notices := make(chan string, 1)
	withGateway(t, notices).addressErr = errors.New("no privilege")
	for _, port := range []string{"80", "443", "5432", "22"} {
		for _, name := range []string{"a.test", "b.test"} {
			if got := hear(name + ".:" + port); (got == name+":"+port) != (port != "22") {
				t.Errorf("%s:%s: got %q", name, port, got)
			}
		}
	}
	if got := <-notices; got != "no privilege" {
		t.Errorf("the host was told %q", got)
	}
}
