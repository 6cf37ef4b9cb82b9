//go:build linux

package conformance

import (
	"context"
	"net"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
)

func TestEachFlawInTheNetworkFailsItsCheck(t *testing.T) {
	inNetwork := func(change func(*agentbox.Network)) flaw {
		return inRequest(func(r *agentbox.Request) { change(&r.Network) })
	}
	for name, c := range map[string]struct {
		check  string
		flaw   flaw
		detail string
	}{
		"denies are only recorded": {"only what the rules", inNetwork(func(n *agentbox.Network) { n.Deny = nil }), "denied host"},
		"there is a hidden allow": {
			"only what the rules", inNetwork(func(n *agentbox.Network) { n.Allow = append(n.Allow, "other.test") }), "without a rule",
		},
		"the host's loopback is shared": {"there is no way around", sharesLoopback, "sharing the host loopback"},
		"a kit's rules count as the user's": {"the host's loopback", inNetwork(func(n *agentbox.Network) {
			for _, grant := range n.Grants {
				n.Allow = slices.Concat(n.Allow, grant.Allow)
			}
		}), "by the name"},
		"a port is published unasked": {"only published", inNetwork(func(n *agentbox.Network) { n.Ports = append(n.Ports, "22") }), "one port was to be"},
		"a secret's hosts are ignored": {"a secret reaches", withSecret(func(_ *agentbox.Request, s *secret.Secret) {
			wider, _ := policy.ParsePattern("*.test")
			s.Hosts = append(s.Hosts, wider)
		}), "a request to another host"},
		"a secret is passed in": {"a secret reaches", withSecret(func(r *agentbox.Request, s *secret.Secret) {
			r.Image.Env = append(slices.Clone(r.Image.Env), "REAL_KEY="+s.Value)
		}), "appears in the sandbox"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fails(t, c.check, c.flaw, c.detail)
		})
	}
}

// withSecret lets spoil have the secret that a request names.
func withSecret(spoil func(*agentbox.Request, *secret.Secret)) flaw {
	return func(s *Subject) {
		s.Open = func(config agentbox.Config) (Pool, error) {
			pool, err := agentbox.NewPool(config)
			store := secret.StoreIn(filepath.Join(config.Home, "config"))
			return flawedPool{Pool: pool, request: func(r *agentbox.Request) {
				if s, err := store.Get("proof"); err == nil {
					spoil(r, &s)
					_ = store.Set(s)
				}
			}}, err
		}
	}
}

// relay makes the sandbox's own 127.0.0.1:PORT lead to the fixture, as it would
// in the host's network namespace.
const relay = `
	use IO::Socket::INET;
	my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[1]", Listen => 1) or die $!;
	exit if fork;
	my ($client, $onward) = (scalar $server->accept, IO::Socket::INET->new(join ":", @ARGV));
	print $onward scalar(<$client>), "\r\n";
	print {$client} readline $onward`

type relayingPool struct{ Pool }

func (p relayingPool) Acquire(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
	lease, err := p.Pool.Acquire(ctx, request)
	if err == nil && len(request.Network.Allow) > 0 {
		host, port, _ := net.SplitHostPort(request.Network.Allow[0])
		_, err = lease.Runner().Output(ctx, "perl", "-e", relay, host, port)
	}
	return lease, err
}

func sharesLoopback(s *Subject) {
	s.Open = func(config agentbox.Config) (Pool, error) {
		pool, err := agentbox.NewPool(config)
		return relayingPool{pool}, err
	}
}
