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

// unpack returns the layers as folders, which it makes beside their archives on first use.
func (p *provider) unpack(ctx context.Context, layers []agentbox.Layer) ([]string, error) {
	if len(layers) > maxLayers {
		return nil, fault.Inputf("the image has %d layers, over the limit of %d", len(layers), maxLayers)
	}
	var dirs []string
	for _, l := range layers {
		dir := l.Path + ".d"
		if _, err := os.Stat(dir); err != nil {
			if err := p.unpackLayer(ctx, l.Path, dir); err != nil {
				return nil, fmt.Errorf("layer %s: %w", l.Digest, err)
			}
		}
		// An overlay refuses a folder twice, and only its topmost use can show.
		dirs = append(slices.DeleteFunc(dirs, func(d string) bool { return d == dir }), dir)
	}
	return dirs, nil
}

// unpackLayer gives dir its name only when it is whole and on the disk.
func (p *provider) unpackLayer(ctx context.Context, archive, dir string) error {
	lock, err := filelock.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	defer os.Remove(lock.Name())
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if p.report != nil {
		const step = "Unpacking a layer"
		p.report(agentbox.Progress{Step: step})
		defer p.report(agentbox.Progress{Step: step, Finished: true})
	}
	partial := dir + ".partial"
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
	var options layer.Options
	if p.user.lent {
		options.Owner = &layer.Owner{UID: p.user.uid, GID: p.user.gid}
	}
	if err := layer.Unpack(content, partial, options); err != nil {
		return err
	}
	if err := unix.Syncfs(int(lock.Fd())); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}
