package workload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// sharesDir, in the state folder, has a folder for each host mount of each kit.
const sharesDir = "kit-data"

// placeShares gives each of a kit's host mounts its folder. That depends on where the kit
// comes from, which no other kit can claim, and not on its version.
func (s *Selection) placeShares(m *member) {
	plain := func(name string) string {
		return strings.Map(func(r rune) rune {
			if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
				return r
			}
			return -1
		}, name)
	}
	for i, share := range m.kit.Setup.Shares {
		name := fmt.Sprintf("%.40s-%.40s-%.32s", plain(m.Name), plain(filepath.Base(share.Path)), image.Key(m.ID, share.Path))
		m.kit.Setup.Shares[i].Source = filepath.Join(s.host.Dirs.State, sharesDir, name)
	}
}

// mountShares adds the host mounts to request. None may cover one of its other mounts or lie
// in one, where it would write to a user's folder or displace what protects that.
func (p *Bundle) mountShares(request *agentbox.Request) error {
	others := request.Mounts
	for _, share := range p.Setup.Shares {
		for _, m := range others {
			if fspath.Within(m.Target, share.Path) || fspath.Within(share.Path, m.Target) {
				return fault.Inputf("the kit %s asks for a host mount at %s, which overlaps the folder %s", share.Kit, share.Path, m.Target)
			}
		}
		n := len(request.Mounts)
		request.Mounts = append(request.Mounts[:n:n], agentbox.Mount{Source: share.Source, Target: share.Path, Access: agentbox.ReadWrite})
	}
	return nil
}

// MakeShares makes the folders of the host mounts that are new, or that the user has removed.
func (p *Bundle) MakeShares() error {
	for _, share := range p.Setup.Shares {
		if err := makeShare(share); err != nil {
			return fmt.Errorf("kit %s: make its host mount: %w", share.Kit, err)
		}
	}
	return nil
}

func makeShare(share kit.Share) error {
	if err := os.MkdirAll(filepath.Dir(share.Source), 0o700); err != nil {
		return err
	}
	if err := os.Mkdir(share.Source, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	mode := fs.FileMode(share.Mode).Perm()
	if share.Mode&0o1000 != 0 {
		mode |= fs.ModeSticky
	}
	return os.Chmod(share.Source, mode)
}
