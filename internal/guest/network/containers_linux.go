package network

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"os"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Containers have network namespaces of their own, so their traffic arrives on a bridge. They find
// DNS at ownAddress, and their connections are caught as those of a program that ignores the proxy are.

// serveContainers answers DNS at the address that Docker is told to give out.
func (n *network) serveContainers() error {
	dns, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4(ownAddress), 53)))
	if err == nil {
		go n.serveDNS(dns)
	}
	return err
}

// acceptInside returns the rules that pass what is addressed to the sandbox or to one of its
// containers. Outgoing loads the index of the interface on which a packet would leave.
func acceptInside(outgoing expr.Any) [][]expr.Any {
	word := func(value uint32) []byte { return binary.NativeEndian.AppendUint32(nil, value) }
	accept := &expr.Verdict{Kind: expr.VerdictAccept}
	return [][]expr.Any{
		{&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true}, &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: word(unix.RTN_UNICAST)}, accept},
		{outgoing, &expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: word(loopbackIndex)}, accept},
	}
}

// addContainerRules sends the containers' TCP for the outside to a port of ownAddress, and rejects the rest of what would leave.
func addContainerRules(conn *nftables.Conn, table *nftables.Table, port uint16) {
	chain := conn.AddChain(&nftables.Chain{Name: "prerouting", Table: table,
		Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest})
	rules := acceptInside(&expr.Fib{Register: 1, FlagDADDR: true, ResultOIF: true})
	for _, exprs := range append(rules,
		[]expr.Any{
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}},
			&expr.Immediate{Register: 1, Data: ownAddress[:]}, &expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, port)},
			&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2},
		},
		[]expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: portUnreachable}},
	) {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: exprs})
	}
}

const portUnreachable = 3 // ICMP's code

// Bundles returns the files, relative to an image's root, in which distributions keep their roots.
func Bundles() []string { return bundles[:] }

// AddedCertificates returns those that the sandbox at dir must trust besides its image's: the
// gateway's, once that inspects a host, and any that the host has added to its own.
func AddedCertificates(dir string) []byte {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	for _, name := range bundles {
		if bytes.Contains(read(root, name), []byte(blockStart)) {
			return read(root, extraCAs)
		}
	}
	return nil
}
