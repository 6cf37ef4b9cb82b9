package policy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxName  = 253
	maxLabel = 63
)

// ErrNumeric refuses a host such as 0x7f.1, which only some resolvers read as an address.
var ErrNumeric = errors.New("neither a host name nor an address in its standard spelling")

// A Host is a name or an address in the one spelling that rules are compared in.
// Exactly one of its fields is set.
type Host struct {
	Name string
	Addr netip.Addr
}

// ParseHost lower-cases a name, converts it to punycode and drops its trailing
// dot.
func ParseHost(s string) (Host, error) {
	if len(s) > 4*maxName {
		return Host{}, fmt.Errorf("a host name has at most %d characters", maxName)
	}
	bare := s
	if len(s) > 2 && s[0] == '[' && s[len(s)-1] == ']' {
		bare = s[1 : len(s)-1]
	}
	if addr, err := netip.ParseAddr(bare); err == nil {
		if addr.Zone() != "" {
			return Host{}, errors.New("an address cannot have a zone")
		}
		return Host{Addr: addr.Unmap()}, nil
	}
	name, err := parseName(s)
	return Host{Name: name}, err
}

func parseName(s string) (string, error) {
	if strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if s, err = idna.New(idna.MapForLookup(), idna.StrictDomainName(false)).ToASCII(s); err != nil {
			return "", errors.New("not a valid international host name")
		}
	}
	s = strings.TrimSuffix(strings.ToLower(s), ".")
	if len(s) > maxName {
		return "", fmt.Errorf("a host name has at most %d characters", maxName)
	}
	var last string
	for last = range strings.SplitSeq(s, ".") {
		stray := strings.TrimLeft(last, "abcdefghijklmnopqrstuvwxyz0123456789-_")
		switch {
		case stray != "":
			return "", fmt.Errorf("a host name cannot hold %q", stray[0])
		case last == "" || len(last) > maxLabel || last[0] == '-':
			return "", fmt.Errorf("each part of a host name has 1 to %d characters and does not start with a hyphen", maxLabel)
		}
	}
	if hex, ok := strings.CutPrefix(last, "0x"); strings.Trim(last, "0123456789") == "" || ok && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", ErrNumeric
	}
	return s, nil
}

func (h Host) String() string {
	if h.Addr.IsValid() {
		return h.Addr.String()
	}
	return h.Name
}

// A Target is where a connection goes.
type Target struct {
	Host Host
	Port uint16
}

// ParseTarget reads HOST[:PORT]. A bare host gets defaultPort.
func ParseTarget(s string, defaultPort uint16) (Target, error) {
	host, port, hasPort := cutPort(s)
	t := Target{Port: defaultPort}
	var err error
	if t.Host, err = ParseHost(host); err == nil && hasPort {
		t.Port, err = ParsePort(port)
	}
	return t, err
}

func (t Target) String() string { return net.JoinHostPort(t.Host.String(), strconv.Itoa(int(t.Port))) }

// ParsePort reads a port number.
func ParsePort(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("port %.20q is not a number from 1 to 65535", s)
	}
	return uint16(n), nil
}

// cutPort splits off a port. An IPv6 address can have one only behind brackets.
func cutPort(s string) (host, port string, found bool) {
	i := strings.LastIndexByte(s, ':')
	if i < 0 || strings.Contains(s[:i], ":") && !strings.HasSuffix(s[:i], "]") {
		return s, "", false
	}
	return s[:i], s[i+1:], true
}
