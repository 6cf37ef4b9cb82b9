//go:build linux

package local

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
)

// spareGIDs is where a view puts the groups of the host. No sandbox has these ids.
const spareGIDs = 0x80000000

// views has the user namespaces through which the host's root shows folders to its sandboxes.
// They stay open, since there is one for each owner of a folder and making one takes a process.
type views struct {
	mu      sync.Mutex
	byOwner map[[2]uint32]*os.File
}

// prepare makes the views that the mounts will need. A failure shows when they are asked for.
func (v *views) prepare(mounts []agentbox.Mount) {
	for _, m := range mounts {
		var status syscall.Stat_t
		if syscall.Stat(m.Source, &status) == nil {
			_, _ = v.of(status.Uid, status.Gid)
		}
	}
}

// of returns the namespace for a folder with this owner and group.
func (v *views) of(uid, gid uint32) (*os.File, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if view := v.byOwner[[2]uint32{uid, gid}]; view != nil {
		return view, nil
	}
	holder := exec.Command(shell, "-c", "read -r _")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER}
	holder.SysProcAttr.UidMappings, holder.SysProcAttr.GidMappings = viewMaps(int(uid), int(gid))
	input, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("map its owner: %w", err)
	}
	defer func() { input.Close(); go holder.Wait() }() //nolint:errcheck // it only held the namespace
	view, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", holder.Process.Pid))
	if err != nil {
		return nil, err
	}
	if v.byOwner == nil {
		v.byOwner = map[[2]uint32]*os.File{}
	}
	v.byOwner[[2]uint32{uid, gid}] = view
	return view, nil
}

// viewMaps maps ids on the disk to those that a sandbox's processes have on the host.
//
// The folder's owner is the sandbox's root. The sandbox's other users are stored under their
// lent ids, so a sandbox can neither act as another account of the host nor give a file to one.
// The host's other groups are mapped too, because the kernel lets nobody write a file whose
// group is not.
func viewMaps(uid, gid int) (uids, gids []syscall.SysProcIDMap) {
	lent := idrange.Lent().UIDs[0]
	forOwner := func(owner int) []syscall.SysProcIDMap {
		lines := []syscall.SysProcIDMap{{ContainerID: owner, HostID: idrange.LentID, Size: 1}}
		return append(lines, mapAround(owner, lent.First, lent.First+lent.Count, 0)...)
	}
	return forOwner(uid), append(forOwner(gid), mapAround(gid, 0, idrange.LentID, spareGIDs)...)
}

// mapAround adds offset to the ids from first up to end, and leaves out one.
func mapAround(skipped, first, end, offset int) (lines []syscall.SysProcIDMap) {
	for _, part := range [][2]int{{first, min(skipped, end)}, {max(skipped+1, first), end}} {
		if part[0] < part[1] {
			lines = append(lines, syscall.SysProcIDMap{ContainerID: part[0], HostID: part[0] + offset, Size: part[1] - part[0]})
		}
	}
	return lines
}
