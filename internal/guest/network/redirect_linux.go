package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"unsafe"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

// redirect sends every TCP connection that would leave the sandbox to the
// gateway, or tells the host why it cannot.
func (n *network) redirect() bool {
	err := n.addressErr
	if err == nil {
		err = n.catch(netip.AddrFrom4([4]byte{127, 0, 0, 1}), nftables.TableFamilyIPv4)
	}
	if err != nil {
		_ = n.callGateway(wire.OpNoRedirect, err.Error(), nil)
		return false
	}
	// Names never need IPv6, so a kernel without it loses only IPv6 literals.
	_ = n.catch(netip.IPv6Loopback(), nftables.TableFamilyIPv6)
	return true
}

// catch redirects one address family to a listener on its loopback address, and containers to one on ownAddress.
func (n *network) catch(loopback netip.Addr, family nftables.TableFamily) (err error) {
	addresses := []netip.Addr{loopback}
	if n.Containers && loopback.Is4() {
		addresses = append(addresses, netip.AddrFrom4(ownAddress))
	}
	var ports [2]uint16
	for i, address := range addresses {
		l, listenErr := listen(netip.AddrPortFrom(address, 0))
		if listenErr != nil {
			return listenErr
		}
		defer func() {
			if err != nil {
				l.Close()
			}
		}()
		ports[i] = l.Addr().(*net.TCPAddr).AddrPort().Port()
		go n.accept(l, func(c *net.TCPConn) (wire.Endpoint, bool) {
			to, err := originalDestination(c, loopback.Is6())
			return wire.Endpoint{Host: n.names.host(to.Addr()), Port: to.Port()}, err == nil && !to.Addr().IsLoopback() && to.Addr() != address
		})
	}
	if err := addRules(family, ports[0], ports[1]); err != nil {
		return err
	}
	return addDefaultRoute(loopback.Is6())
}

// addRules leaves the sandbox's own addresses alone, redirects other TCP to
// port, and drops the rest, so that UDP and ICMP fail at once. ContainerPort is 0 without containers.
func addRules(family nftables.TableFamily, port, containerPort uint16) error {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	// Close in the background, since closing waits for the kernel's next grace period.
	defer func() { go conn.CloseLasting() }() //nolint:errcheck // nothing is left to fail

	table := conn.AddTable(&nftables.Table{Name: "agentbox", Family: family})
	chain := conn.AddChain(&nftables.Chain{Name: "output", Table: table,
		Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest})
	add := func(exprs ...expr.Any) { conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs}) }
	acceptTo := func(offset uint32, prefix []byte) {
		add(&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: uint32(len(prefix))},
			&expr.Cmp{Register: 1, Data: prefix}, &expr.Verdict{Kind: expr.VerdictAccept})
	}
	const destination4, destination6 = 16, 24 // offsets in the IP headers
	if family == nftables.TableFamilyIPv4 {
		acceptTo(destination4, []byte{127})
		acceptTo(destination4, ownAddress[:])
	} else {
		acceptTo(destination6, net.IPv6loopback)
	}
	if containerPort != 0 {
		for _, rule := range acceptInside(&expr.Meta{Key: expr.MetaKeyOIF, Register: 1}) {
			add(rule...)
		}
		addContainerRules(conn, table, containerPort)
	}
	add(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, port)}, &expr.Redir{RegisterProtoMin: 1})
	add(&expr.Verdict{Kind: expr.VerdictDrop})
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("nftables: %w", err)
	}
	return nil
}

// originalDestination returns where a redirected connection was going.
func originalDestination(c *net.TCPConn, ipv6 bool) (netip.AddrPort, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return netip.AddrPort{}, err
	}
	var sockaddr [unix.SizeofSockaddrInet6]byte
	level, address := unix.SOL_IP, sockaddr[4:8]
	if ipv6 {
		level, address = unix.SOL_IPV6, sockaddr[8:24]
	}
	var errno unix.Errno
	err = raw.Control(func(fd uintptr) {
		size := uint32(len(sockaddr))
		_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, uintptr(level), unix.SO_ORIGINAL_DST,
			uintptr(unsafe.Pointer(&sockaddr)), uintptr(unsafe.Pointer(&size)), 0)
	})
	if errno != 0 {
		err = errno
	}
	addr, _ := netip.AddrFromSlice(address)
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(sockaddr[2:])), err
}

// listenAt listens on some ports of one made-up address, for when there is no redirect. It
// skips a port that the workload is using.
func (n *network) listenAt(addr netip.Addr, ports []uint16) {
	const maxPorts = 64
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listening[addr] == nil {
		n.listening[addr] = map[uint16]bool{}
	}
	for _, port := range ports {
		if n.listening[addr][port] || len(n.listening[addr]) == maxPorts {
			continue
		}
		if l, err := listen(netip.AddrPortFrom(addr, port)); err == nil {
			n.listening[addr][port] = true
			go n.accept(l, func(*net.TCPConn) (wire.Endpoint, bool) {
				return wire.Endpoint{Host: n.names.host(addr), Port: port}, true
			})
		}
	}
}
