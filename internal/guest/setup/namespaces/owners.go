//go:build linux

package namespaces

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/wire"
)

// giveFoldersTheirOwners applies the [wire.OwnerAttribute] of some folders below root, and
// removes it. So it leaves a folder that an upper layer or an earlier boot has given an owner.
func giveFoldersTheirOwners(root string, folders []string) error {
	if len(folders) == 0 {
		return nil
	}
	top, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	for _, name := range folders {
		dir, err := unix.Openat2(top, name, how)
		if err != nil {
			continue // it has been deleted or replaced
		}
		err = applyOwner(dir)
		if unix.Close(dir); err != nil {
			return fmt.Errorf("give /%s its owner: %w", name, err)
		}
	}
	return nil
}

func applyOwner(dir int) error {
	var value [32]byte
	var uid, gid uint16
	n, _ := unix.Fgetxattr(dir, wire.OwnerAttribute, value[:])
	if read, _ := fmt.Sscanf(string(value[:max(n, 0)]), "%d:%d", &uid, &gid); read < 2 {
		return nil
	}
	if gid == wire.AgentID {
		gid = 0
	}
	if err := unix.Fchown(dir, int(uid), int(gid)); err != nil {
		return err
	}
	return unix.Fremovexattr(dir, wire.OwnerAttribute)
}
