//go:build linux

package local

import (
	"context"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

const maxLayers = 400 // an overlay takes 500

// A layer is unpacked beside its archive, under the archive's name with a suffix.
const (
	// plainSuffix is for the folder in which all is root's.
	plainSuffix = ".d"
	// noOwnersSuffix is for an empty file. It says that the archive has no other owners, so that
	// the plain folder serves every sandbox.
	noOwnersSuffix = ".no-owners"
)

// layerSuffix is for the folder that has a layer's owners in the form that this user's sandboxes need.
func (u hostUser) layerSuffix() string { return ".emulated.d" }

// unpack returns the layers as folders, which it makes on first use.
func (p *provider) unpack(ctx context.Context, layers []agentbox.Layer, user hostUser) ([]string, error) {
	if len(layers) > maxLayers {
		return nil, fault.Inputf("the image has %d layers, over the limit of %d", len(layers), maxLayers)
	}
	var dirs []string
	for _, l := range layers {
		dir := findUnpacked(l.Path, user)
		if dir == "" {
			if err := p.unpackLayer(ctx, l.Path, user); err != nil {
				return nil, fmt.Errorf("layer %s: %w", l.Digest, err)
			}
			dir = findUnpacked(l.Path, user)
		}
		// An overlay refuses a folder twice, and only its topmost use can show.
		dirs = append(slices.DeleteFunc(dirs, func(d string) bool { return d == dir }), dir)
	}
	return dirs, nil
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
	if err := removeall.Tree(partial); err != nil {
		return err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(partial, 0o755); err != nil {
		return err
	}
	defer removeall.Tree(partial) //nolint:errcheck // the next attempt starts by removing it
	content, err := layer.Open(archive)
	if err != nil {
		return err
	}
	defer content.Close()
	owners := 0
	options := layer.Options{Recorded: &owners}
	if p.user.lent {
		options.Owner = &layer.Owner{UID: p.user.uid, GID: p.user.gid}
	}
	if err := layer.Unpack(content, partial, options); err != nil {
		return err
	}
	if err := unix.Syncfs(int(lock.Fd())); err != nil {
		return err
	}
	if owners > 0 {
		return os.Rename(partial, archive+user.layerSuffix())
	}
	if err := os.Rename(partial, plain); err != nil {
		return err
	}
	return os.WriteFile(archive+noOwnersSuffix, nil, 0o644)
}
