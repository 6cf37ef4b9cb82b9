package network

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Disconnect leaves loopback as the only interface that is up, or fails. The
// workload lacks the capability to undo it.
func Disconnect() error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	// First set the links down, which is quick. gVisor ignores that, so then try deleting them.
	attempts := []netlink.HeaderType{unix.RTM_SETLINK, unix.RTM_DELLINK}
	for {
		links, err := net.Interfaces()
		links = slices.DeleteFunc(links, func(l net.Interface) bool { return l.Flags&(net.FlagUp|net.FlagLoopback) != net.FlagUp })
		if err != nil || len(links) == 0 {
			return err
		} else if len(attempts) == 0 {
			return fmt.Errorf("%s is up", links[0].Name)
		}
		for _, l := range links {
			body, _ := binary.Append(nil, binary.NativeEndian, unix.IfInfomsg{Index: int32(l.Index), Change: unix.IFF_UP})
			// Ignore the kernel's answer: the next listing shows whether it worked.
			_, _ = conn.Execute(netlink.Message{Header: netlink.Header{Type: attempts[0], Flags: netlink.Request | netlink.Acknowledge}, Data: body})
		}
		attempts = attempts[1:]
	}
}
