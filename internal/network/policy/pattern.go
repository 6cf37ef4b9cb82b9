package policy

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
)

// A Pattern is a set of targets: the host and port part of a rule.
type Pattern struct {
	stars     int          // 0: exactly name or prefix; 1: one label below name; 2: any depth
	name      string       // empty with two stars: everything
	prefix    netip.Prefix // valid in the place of a name
	low, high uint16
}

// ParsePattern reads a name, *.name, **.name, **, an address or a CIDR block,
// followed by :PORT, :LOW-HIGH, :* or nothing. The last two mean any port.
func ParsePattern(s string) (Pattern, error) {
	p := Pattern{low: 1, high: math.MaxUint16}
	host, ports, hasPort := cutPort(s)
	if hasPort && ports != "*" {
		if err := p.parsePorts(ports); err != nil {
			return p, err
		}
	}
	if host == "*" || host == "**" {
		p.stars = 2
		return p, nil
	}
	if strings.Contains(host, "/") {
		return p, p.parseBlock(host)
	}
	if rest, ok := strings.CutPrefix(host, "**."); ok {
		p.stars, host = 2, rest
	} else if rest, ok := strings.CutPrefix(host, "*."); ok {
		p.stars, host = 1, rest
	}
	if strings.Contains(host, "*") {
		return p, errors.New("a wildcard stands only at the start, as *.name or **.name")
	}
	h, err := ParseHost(host)
	if err == nil && h.Addr.IsValid() && p.stars > 0 {
		err = errors.New("an address takes no wildcard; write a CIDR block")
	}
	if p.name = h.Name; h.Addr.IsValid() {
		p.prefix = netip.PrefixFrom(h.Addr, h.Addr.BitLen())
	}
	return p, err
}

func (p *Pattern) parsePorts(s string) (err error) {
	low, high, isRange := strings.Cut(s, "-")
	if !isRange {
		high = low
	}
	if p.low, err = ParsePort(low); err != nil {
		return err
	}
	if p.high, err = ParsePort(high); err == nil && p.high < p.low {
		return fmt.Errorf("the port range %s is empty", s)
	}
	return err
}

func (p *Pattern) parseBlock(s string) error {
	prefix, err := netip.ParsePrefix(strings.Trim(s, "[]"))
	if err != nil {
		return errors.New("not a CIDR block such as 10.0.0.0/8")
	}
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	p.prefix = prefix
	return nil
}

// String returns the pattern's one spelling.
func (p Pattern) String() string {
	var host string
	switch {
	case p.prefix.IsSingleIP():
		host = p.prefix.Addr().String()
	case p.prefix.IsValid():
		host = p.prefix.String()
	default:
		host = strings.Trim(strings.Repeat("*", p.stars)+"."+p.name, ".")
	}
	if p.anyPort() {
		return host
	}
	if p.prefix.Addr().Is6() {
		host = "[" + host + "]"
	}
	if p.low == p.high {
		return fmt.Sprintf("%s:%d", host, p.low)
	}
	return fmt.Sprintf("%s:%d-%d", host, p.low, p.high)
}

// MarshalText implements encoding.TextMarshaler.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	if *p, err = ParsePattern(string(text)); err != nil {
		return fmt.Errorf("host %.80q: %w", text, err)
	}
	return nil
}

// Wild reports whether the pattern's host has a wildcard.
func (p Pattern) Wild() bool { return p.stars > 0 }

// Everything reports whether the pattern matches every host, or every address of a family.
func (p Pattern) Everything() bool { return p.stars == 2 && p.name == "" || p.prefix.Bits() == 0 }

// Match reports whether t is in the set.
func (p Pattern) Match(t Target) bool { return p.matchPort(t.Port) && p.matchHost(t.Host) }

// Covers reports whether every host of q is one of p's, whatever their ports.
func (p Pattern) Covers(q Pattern) bool {
	switch {
	case p.stars == 2 && p.name == "":
		return true
	case q.prefix.IsValid():
		return inside(q.prefix, p.prefix)
	case q.stars == 0:
		return p.matchHost(Host{Name: q.name})
	}
	return p.stars >= q.stars && p.name == q.name || p.stars == 2 && p.matchHost(Host{Name: q.name})
}

func (p Pattern) anyPort() bool              { return p.low == 1 && p.high == math.MaxUint16 }
func (p Pattern) matchPort(port uint16) bool { return p.low <= port && port <= p.high }

func (p Pattern) matchHost(h Host) bool {
	switch {
	case p.stars == 2 && p.name == "":
		return true
	case p.prefix.IsValid() || h.Addr.IsValid():
		return p.prefix.Contains(h.Addr)
	case p.stars == 0:
		return p.name == h.Name
	}
	labels, ok := strings.CutSuffix(h.Name, "."+p.name)
	return ok && (p.stars == 2 || !strings.Contains(labels, "."))
}

func inside(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}
