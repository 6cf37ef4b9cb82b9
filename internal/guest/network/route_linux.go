package network

import (
	"encoding/binary"
	"fmt"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const loopbackIndex = 1 // in every network namespace

// ownAddress is the source of redirected connections.
var ownAddress = [4]byte{198, 18, 0, 1}

func addAddress() error {
	header := unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: loopbackIndex}
	if err := create(unix.RTM_NEWADDR, header, netlink.Attribute{Type: unix.IFA_LOCAL, Data: ownAddress[:]}); err != nil {
		return fmt.Errorf("add an address to loopback: %w", err)
	}
	return nil
}

// addDefaultRoute routes every address to loopback. Without a route, a connection would fail
// before nftables saw it. Its scope is not the link's, or Docker would find every subnet taken.
func addDefaultRoute(ipv6 bool) error {
	header := unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_STATIC, Type: unix.RTN_UNICAST}
	attributes := []netlink.Attribute{{Type: unix.RTA_OIF, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)}}
	if ipv6 {
		header.Family, header.Type = unix.AF_INET6, unix.RTN_LOCAL // with any other type, a route to loopback rejects connections
	} else {
		attributes = append(attributes, netlink.Attribute{Type: unix.RTA_PREFSRC, Data: ownAddress[:]})
	}
	if err := create(unix.RTM_NEWROUTE, header, attributes...); err != nil {
		return fmt.Errorf("add a route to loopback: %w", err)
	}
	return nil
}

func create(kind netlink.HeaderType, header any, attributes ...netlink.Attribute) error {
	data, err := binary.Append(nil, binary.NativeEndian, header)
	if err != nil {
		return err
	}
	encoded, err := netlink.MarshalAttributes(attributes)
	if err != nil {
		return err
	}
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create | netlink.Replace},
		Data:   append(data, encoded...),
	})
	return err
}
