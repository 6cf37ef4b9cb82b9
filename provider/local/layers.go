//go:build linux

package local

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const maxLayers = 400 // an overlay takes 500

// A layer is unpacked beside its archive, under the archive's name with a suffix.
const (
	// plainSuffix is for the folder in which all is root's.
	plainSuffix = ".d"
	// noOwnersSuffix is for an empty file. It says that the archive has no other owners, so that
	// the plain folder serves every sandbox.
	noOwnersSuffix = ".no-owners"
	// unownedSuffix follows the name of a folder with real owners. That file lists the folders
	// in it that get their owner from the guest.
	unownedSuffix = ".unowned"
)

// layerSuffix is for the folder that has a layer's owners in the form that this user's sandboxes need.
func (u hostUser) layerSuffix() string {
	if u.others.IsZero() {
		return ".emulated.d"
	}
	return fmt.Sprintf(".ids-%.4x.d", sha256.Sum256([]byte(u.others.String())))
}

// An unpacked layer is a lower folder for an overlay.
type unpacked struct {
	dir     string
	unowned []string
}

// unpack returns the layers as folders, which it makes on first use. With preferPlain it takes
// any plain folder that exists, whatever owners its archive has.
func (p *provider) unpack(ctx context.Context, layers []agentbox.Layer, user hostUser, preferPlain bool) ([]unpacked, error) {
	if len(layers) > maxLayers {
		return nil, fault.Inputf("the image has %d layers, over the limit of %d", len(layers), maxLayers)
	}
	var all []unpacked
	for _, l := range layers {
		u := unpacked{dir: l.Path + plainSuffix}
		if !preferPlain || !exists(u.dir) {
			var err error
			if u, err = p.withOwners(ctx, l.Path, user); err != nil {
				return nil, fmt.Errorf("layer %s: %w", l.Digest, err)
			}
		}
		// An overlay refuses a folder twice, and only its topmost use can show.
		all = append(slices.DeleteFunc(all, func(lower unpacked) bool { return lower.dir == u.dir }), u)
	}
	return all, nil
}

func (p *provider) withOwners(ctx context.Context, archive string, user hostUser) (u unpacked, err error) {
	if u.dir = findUnpacked(archive, user); u.dir == "" {
		if err := p.unpackLayer(ctx, archive, user); err != nil {
			return u, err
		}
		u.dir = findUnpacked(archive, user)
	}
	list, err := os.ReadFile(u.dir + unownedSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		return u, nil
	} else if err != nil {
		return u, err
	}
	err = json.Unmarshal(list, &u.unowned)
	return u, err
}

// findUnpacked returns "" if the archive has yet to be unpacked for the user.
func findUnpacked(archive string, user hostUser) string {
	if dir := archive + plainSuffix; exists(archive+noOwnersSuffix) && exists(dir) {
		return dir
	}
	if dir := archive + user.layerSuffix(); exists(dir) {
		return dir
	}
	return ""
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

// unpackLayer gives a folder its name only when it is whole and on the disk.
func (p *provider) unpackLayer(ctx context.Context, archive string, user hostUser) error {
	plain := archive + plainSuffix
	lock, err := filelock.Lock(ctx, plain+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.Remove(lock.Name())
	if findUnpacked(archive, user) != "" {
		return nil
	}
	if p.report != nil {
		const step = "Unpacking a layer"
		p.report(agentbox.Progress{Step: step})
		defer p.report(agentbox.Progress{Step: step, Finished: true})
	}
	if exists(plain) {
		if found, err := layer.HasOtherOwners(archive); err != nil {
			return err
		} else if !found {
			return os.WriteFile(archive+noOwnersSuffix, nil, 0o644)
		}
	}
	partial := plain + ".partial"
	if err := owners.Remove(ctx, p.helper(user), partial); err != nil {
		return err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(partial, 0o755); err != nil {
		return err
	}
	defer owners.Remove(context.WithoutCancel(ctx), p.helper(user), partial) //nolint:errcheck // the next attempt starts by removing it
	content, err := layer.Open(archive)
	if err != nil {
		return err
	}
	defer content.Close()
	recorded := 0
	options := layer.Options{Recorded: &recorded}
	if p.user.lent {
		options.Owner = &layer.Owner{UID: p.user.uid, GID: p.user.gid}
	}
	if err := layer.Unpack(content, partial, options); err != nil {
		return err
	}
	if recorded > 0 && !user.others.IsZero() {
		if err := p.applyOwners(ctx, partial, archive+user.layerSuffix()+unownedSuffix, user); err != nil {
			return err
		}
	}
	if err := unix.Syncfs(int(lock.Fd())); err != nil {
		return err
	}
	if recorded > 0 {
		return os.Rename(partial, archive+user.layerSuffix())
	}
	if err := os.Rename(partial, plain); err != nil {
		return err
	}
	return os.WriteFile(archive+noOwnersSuffix, nil, 0o644)
}

// applyOwners makes real the owners that are recorded in dir, and lists the rest in a file.
func (p *provider) applyOwners(ctx context.Context, dir, list string, user hostUser) error {
	unowned, err := owners.Apply(ctx, p.helper(user), dir)
	if err != nil || unowned == nil {
		return err
	}
	return atomicfile.WriteJSON(list, unowned, 0o644)
}
