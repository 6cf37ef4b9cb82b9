package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// A source is an image that was saved from a kept sandbox.
type source struct {
	name   string
	labels map[string]string
	layers []string // digests, bottom first
}

// split returns how many of the layers were the sandbox's, and how many lie below its own files.
func (s source) split() (given, base int, _ error) {
	for given := range s.layers {
		if image.Key(s.layers[:given]...) != s.labels[layersLabel] {
			continue
		}
		if base, err := strconv.Atoi(s.labels[baseCountLabel]); err == nil && base > given && base <= len(s.layers) {
			return given, base, nil
		}
		return given, given + 1, nil
	}
	return 0, 0, fault.Hint(errors.New("the container's image does not have the layers that its labels name"), "ask for the image that it had")
}

// agent returns the ids that the agent had when it made these changes, or zeros if they are not known.
func (s source) agent(own *entry) (uid, gid int) {
	if _, err := fmt.Sscanf(s.labels[agentLabel], "%d:%d", &uid, &gid); err == nil {
		return uid, gid
	}
	if home := own.find(wire.AgentHome); home != nil && home.header != nil {
		return home.header.Uid, home.header.Gid
	}
	return 0, 0
}

// rebase gives the engine an image called name, with the sandbox's own files from one image on root.
// Its layers are root's, the top layer, a support layer, and all the sandbox's changes as one.
// The result is its labels: the given ones, and those that describe its layers.
func (p *provider) rebase(ctx context.Context, from source, root rootFS, name string, labels map[string]string) (map[string]string, error) {
	defer p.step("Moving the sandbox's files to its new image")()
	given, base, err := from.split()
	if err != nil {
		return nil, err
	}
	files, err := newSpool()
	if err != nil {
		return nil, err
	}
	defer files.Close()
	old, err := p.fetchLayers(ctx, from, files)
	if err != nil {
		return nil, err
	}
	own, err := ownChanges(old[:given], old[given:base], old[base:])
	if err != nil {
		return nil, err
	}
	if uid, gid := from.agent(own); uid != 0 { // or else its files cannot be told from root's
		own.changeOwner(uid, gid, root.uid, root.gid)
	}
	support, err := supportLayer(root, own, files)
	if err != nil {
		return nil, err
	}
	out := root.archive(name)
	out.labels, out.added = maps.Clone(labels), append(out.added, support.write, own.write)
	out.labels[baseCountLabel], out.labels[savedBytesLabel] = fmt.Sprint(len(out.layers)+len(out.added)-1), fmt.Sprint(own.size())
	shared := 0
	for shared < min(given, len(root.layers)) && root.layers[shared].Digest == from.layers[shared] {
		shared++
	}
	return out.labels, p.send(ctx, out, shared)
}

// fetchLayers copies an image's layers from the engine to files.
func (p *provider) fetchLayers(ctx context.Context, from source, files *spool) ([]*io.SectionReader, error) {
	const verb = "read the container's files"
	saved, err := p.api.ImageSave(ctx, []string{from.name})
	if err != nil {
		return nil, explain(ctx, verb, err)
	}
	defer saved.Close()
	// Engines name the entries differently, so a layer is known by its digest.
	byDigest, err := files.addEntries(saved)
	if errors.Is(err, errSpool) {
		return nil, err
	} else if err != nil {
		return nil, explain(ctx, verb, err)
	}
	var layers []*io.SectionReader
	for _, digest := range from.layers {
		if byDigest[digest] == nil {
			return nil, fmt.Errorf("%s: the engine did not send layer %s", verb, fault.Printable(digest))
		}
		layers = append(layers, byDigest[digest])
	}
	return layers, nil
}

// ownChanges returns what a sandbox did in the saved layers. Below those were the layers
// that it was given, and the ones that this package added to them.
func ownChanges(given, added, saved []*io.SectionReader) (*entry, error) {
	own, below := newFolder(), newFolder()
	if err := own.apply(saved...); err != nil {
		return nil, err
	}
	delete(own.children, guestconfig.ContainerProgram[1:])
	if err := below.apply(given...); err != nil {
		return nil, err
	}
	// The guest gives the agent its home, and an engine copies each file whose owner changes.
	// Such copies would outlast their layer, and hide its next version.
	var copies []*entry
	if home := own.find(wire.AgentHome); home != nil && home.header != nil {
		copies = home.unchanged(below.find(wire.AgentHome), home.header.Uid)
	}
	if err := below.apply(added...); err != nil {
		return nil, err
	}
	own.listHidden(below, false)
	own.drop(copies)
	return own, nil
}

// supportLayer returns what must lie between root and a sandbox's own changes: the home that root's
// layers have, as the agent's, and each folder in which the sandbox deleted something.
// An overlay would list the deleted names of a folder that no lower layer has.
func supportLayer(root rootFS, own *entry, files *spool) (*entry, error) {
	var paths, hidden []string
	for _, l := range root.layers {
		paths = append(paths, l.Path)
	}
	for _, m := range root.copies {
		hidden = append(hidden, m.Target)
	}
	home, _, err := files.add(func(w io.Writer) error {
		return layer.Merge(w, paths, func(h *tar.Header) bool {
			within := func(dir string) bool { return strings.HasPrefix("/"+h.Name+"/", dir+"/") }
			if !within(wire.AgentHome) || slices.ContainsFunc(hidden, within) {
				return "/"+h.Name == path.Dir(wire.AgentHome)
			}
			h.Uid, h.Gid, h.Uname, h.Gname = root.uid, root.gid, "", ""
			return true
		})
	})
	if err != nil {
		return nil, err
	}
	support := newFolder()
	if err := support.apply(home); err != nil {
		return nil, err
	}
	support.addFoldersWithDeletions(own)
	return support, nil
}
