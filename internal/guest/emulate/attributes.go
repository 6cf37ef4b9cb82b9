//go:build linux

package emulate

import (
	"encoding/binary"
	"strings"

	"github.com/agentbox/agentbox/internal/guest/seccomp"
	"github.com/agentbox/agentbox/internal/wire"
)

// keepAttribute ignores a change of the owner's attribute. Programs that copy a file's
// attributes would otherwise copy its owner, even into the user's folders.
func keepAttribute(c *seccomp.Call, argument int) seccomp.Reply {
	name, _ := c.String(argument)
	return seccomp.Reply{Continue: name != wire.OwnerAttribute}
}

// setAttribute also ignores an ACL that names an emulated user or group. The kernel
// would refuse it, and they have every right already.
func setAttribute(c *seccomp.Call) seccomp.Reply {
	const maxSize = 64 << 10
	if name, _ := c.String(1); !strings.HasPrefix(name, "system.posix_acl_") {
		return keepAttribute(c, 1)
	}
	list := make([]byte, min(c.Args[3], maxSize))
	return seccomp.Reply{Continue: c.Read(c.Args[2], list) != nil || !namesOthers(list)}
}

// namesOthers reads an ACL as it is stored: a version, and entries of a tag, rights and an id.
func namesOthers(list []byte) bool {
	const header, entry, user, group = 4, 8, 2, 8
	for i := header; i+entry <= len(list); i += entry {
		if tag := binary.LittleEndian.Uint16(list[i:]); (tag == user || tag == group) && binary.LittleEndian.Uint32(list[i+4:]) != 0 {
			return true
		}
	}
	return false
}
