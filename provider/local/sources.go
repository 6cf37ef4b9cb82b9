//go:build linux

package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// sources hands the host's folders to a guest: by name if the guest is the same
// user, and otherwise as mounts made here.
type sources struct {
	user   hostUser
	views  *views
	config *guestconfig.Config

	opened []*os.File
}

func (s *sources) close() { unixsock.Close(s.opened) }

func (s *sources) add(layers []unpacked, files, program string, mounts []agentbox.Mount) (err error) {
	for _, l := range layers {
		s.config.Unowned = append(s.config.Unowned, l.unowned...)
		source, err := s.own(l.dir, false)
		if err != nil {
			return err
		}
		s.config.Layers = append(s.config.Layers, source)
	}
	if s.config.Scratch, err = s.own(files, true); err != nil {
		return err
	}
	if s.config.Program, err = s.own(program, false); err != nil {
		return err
	}
	for _, m := range withPinsBelow(mounts) {
		mount, err := s.mount(m)
		if err != nil {
			return fmt.Errorf("mount %s: %w", m.Source, err)
		}
		s.config.Mounts = append(s.config.Mounts, mount)
	}
	return nil
}

// withPinsBelow puts below its outer mount each one that shows only what that shows there anyway. Its
// place is still a mount point, which cannot be renamed or removed, but a file can be renamed across it.
func withPinsBelow(mounts []agentbox.Mount) (ordered []agentbox.Mount) {
	var visible []agentbox.Mount
	pins := map[agentbox.Mount][]agentbox.Mount{}
	for _, m := range mounts {
		var outer agentbox.Mount
		for _, before := range visible { // the last is the innermost
			if strings.HasPrefix(m.Target+"/", before.Target+"/") {
				outer = before
			}
		}
		rest := strings.TrimPrefix(m.Target, outer.Target)
		if m.Access == agentbox.ReadWrite && outer.Access == m.Access && rest != "" && m.Source == outer.Source+rest {
			pins[outer] = append(pins[outer], m)
		} else {
			visible = append(visible, m)
		}
	}
	for _, m := range visible {
		if ordered = append(ordered, m); pins[m] != nil {
			ordered = append(append(ordered, pins[m]...), m)
		}
	}
	return ordered
}

// own returns a source that the sandbox's user owns, or may read anyway.
func (s *sources) own(path string, writable bool) (guestconfig.Source, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || !s.user.lent {
		return guestconfig.Source{Path: path}, err
	}
	source, err := s.clone(path, 0, writable, nil)
	if err == unix.EPERM { //nolint:errorlint // straight from the system call
		return source, unavailable(fmt.Errorf("make a mount as root: %w", err))
	} else if err != nil {
		return source, fmt.Errorf("mount %s: %w", path, err)
	}
	return source, nil
}

// mount shows a user's folder as if the sandbox's user were its owner.
func (s *sources) mount(m agentbox.Mount) (guestconfig.Mount, error) {
	info, err := os.Stat(m.Source)
	if err != nil {
		return guestconfig.Mount{}, err
	}
	mount := guestconfig.Mount{
		Source: guestconfig.Source{Path: m.Source}, Target: m.Target,
		Writable: m.Access == agentbox.ReadWrite, CopyOnWrite: m.Access == agentbox.CopyOnWrite && info.IsDir(),
	}
	if !s.user.lent {
		return mount, nil
	}
	status := info.Sys().(*syscall.Stat_t)
	owners, err := s.views.of(status.Uid, status.Gid)
	if err != nil {
		return mount, err
	}
	for _, flags := range []uint{unix.AT_RECURSIVE, 0} { // a mount below may be of a kind that cannot be mapped
		if mount.Source, err = s.clone(m.Source, flags, mount.Writable, owners); err == nil {
			return mount, nil
		}
	}
	if mount.Writable {
		return mount, fault.Hint(fmt.Errorf("its file system cannot show it under another owner: %w", err),
			"run agentbox as the folder's owner instead of as root, or mount it read-only")
	}
	mount.Source, err = s.clone(m.Source, unix.AT_RECURSIVE, false, nil) // what anyone may read
	return mount, err
}

func (s *sources) clone(path string, flags uint, writable bool, owners *os.File) (guestconfig.Source, error) {
	tree, err := guestconfig.Clone(path, flags)
	if err != nil {
		return guestconfig.Source{}, err
	}
	s.opened = append(s.opened, tree)
	if err := guestconfig.Restrict(tree, writable, owners); err != nil {
		return guestconfig.Source{}, err
	}
	return guestconfig.Source{Path: path, Tree: s.config.Attach(tree)}, nil
}
