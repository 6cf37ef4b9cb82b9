package docker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// The labels of a container, which its saved images have too.
const (
	layersLabel   = "agentbox.layers"
	copiesLabel   = "agentbox.copies" // empty without copy-on-write mounts
	settingsLabel = "agentbox.settings"
	agentLabel    = "agentbox.agent" // UID:GID; the first release did not set it
	// savedBytesLabel is the size of the sandbox's own files in the image.
	savedBytesLabel = "agentbox.saved-bytes"
	// baseCountLabel is the number of layers below those files. Without it, they
	// are the sandbox's layers and the top layer.
	baseCountLabel = "agentbox.base-count"
)

// maxSavedLayers bounds the layers that changes of settings pile up. An engine allows about 125 in all.
const maxSavedLayers = 16

// savedImage names the files of a kept sandbox whose container had to be replaced.
// A sandbox's files are its container's, and only without one this image's.
func savedImage(id string) string { return "localhost/agentbox-kept:" + id }

// draftImage returns a new name for an image that may become the saved one. An
// engine may finish a cancelled call later, so no slow call writes to savedImage.
func draftImage(id string) string { return savedImage(id) + "-" + rand.Text() }

// addBaseLabels notes what lies below a container's own files, so that they can be moved to another.
func addBaseLabels(options client.ContainerCreateOptions, root rootFS) {
	settings, _ := json.Marshal(options.HostConfig) // of plain data
	labels := options.Config.Labels
	labels[layersLabel], labels[settingsLabel], labels[copiesLabel] = image.Key(root.digests()...), image.Key(string(settings)), ""
	labels[imageLabel], labels[familyLabel] = "kept", "kept"
	labels[agentLabel] = fmt.Sprintf("%d:%d", root.uid, root.gid)
	if len(root.copies) > 0 {
		labels[copiesLabel] = image.Key(fmt.Sprint(root.copies))
	}
}

// revive leaves a sandbox's container ready to start, with the files that it had.
func (p *provider) revive(ctx context.Context, spec agentbox.Spec, options client.ContainerCreateOptions, root rootFS) error {
	labels := options.Config.Labels
	defer p.removeUnusedImages(context.WithoutCancel(ctx), spec.ID) //nolint:errcheck // the next boot and Destroy try again

	old, err := p.stoppedContainer(ctx, spec.ID)
	if err != nil {
		return err
	}
	otherAgent := old[agentLabel] != "" && old[agentLabel] != labels[agentLabel]
	if old == nil || !sameBase(old, labels) || otherAgent || old[settingsLabel] != labels[settingsLabel] {
		if err := p.replace(ctx, spec.ID, old != nil, options, root); err != nil {
			return err
		}
	}
	// The guest starts with capabilities, and the sandbox's root could have replaced it.
	return explain(ctx, "copy the guest to the container", layer.Piped(root.writeGuest, func(r io.Reader) error {
		_, err := p.api.CopyToContainer(ctx, options.Name, client.CopyToContainerOptions{DestinationPath: "/", Content: r, AllowOverwriteDirWithFile: true})
		return err
	}))
}

// sameBase reports whether two sets of labels name the same files below a sandbox's own.
func sameBase(a, b map[string]string) bool {
	return a[layersLabel] == b[layersLabel] && a[copiesLabel] == b[copiesLabel]
}

// stoppedContainer stops a container that a crash left running, and returns its labels, or nil if there is none.
func (p *provider) stoppedContainer(ctx context.Context, id string) (map[string]string, error) {
	found, err := p.api.ContainerInspect(ctx, containerName(id), client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, explain(ctx, "look for the container", err)
	}
	if found.Container.State.Running {
		err = p.Stop(ctx, id)
	}
	return found.Container.Config.Labels, err
}

// replace makes a new container, since an engine cannot change the layers or most settings of one.
// The old one is removed only when the saved image has its files, on the new layers.
func (p *provider) replace(ctx context.Context, id string, exists bool, options client.ContainerCreateOptions, root rootFS) error {
	bytes, err := p.diskUsage(ctx, id)
	if err != nil {
		return err
	}
	name, labels := savedImage(id), options.Config.Labels
	labels[savedBytesLabel] = fmt.Sprint(bytes)
	if exists {
		name = draftImage(id)
		if err := p.commit(ctx, id, name, bytes); err != nil {
			return err
		}
	}
	saved, err := p.api.ImageInspect(ctx, name)
	if !exists && errdefs.IsNotFound(err) {
		return p.create(ctx, options, root)
	} else if err != nil {
		return explain(ctx, "look for the container's files", err)
	}
	from := source{name: name, layers: saved.RootFS.Layers}
	if saved.Config != nil {
		from.labels = saved.Config.Labels
	}
	if !sameBase(from.labels, labels) || from.labels[agentLabel] != labels[agentLabel] || len(from.layers) > len(root.layers)+maxSavedLayers {
		name = draftImage(id)
		if options.Config.Labels, err = p.rebase(ctx, from, root, name, labels); err != nil {
			return fmt.Errorf("move the sandbox's files to its new image: %w", err)
		}
	}
	options.Image = savedImage(id)
	if err := p.tag(ctx, name, options.Image); err != nil {
		return err
	}
	if err := p.remove(ctx, id); err != nil {
		return err
	}
	_, err = p.api.ContainerCreate(ctx, options)
	return explain(ctx, "create the container", err)
}

// commit makes an image of a container that is stopped, or whose workload the guest has
// paused. The engine's own pause needs cgroups. Bytes is the size of the sandbox's own files.
func (p *provider) commit(ctx context.Context, id, name string, bytes int64) error {
	// The image inherits the container's labels. Podman adds none to them.
	added := map[string]string{imageLabel: "kept", familyLabel: "kept", savedBytesLabel: fmt.Sprint(bytes)}
	_, err := p.api.ContainerCommit(ctx, containerName(id), client.ContainerCommitOptions{Reference: name, NoPause: true, Config: &container.Config{Labels: added}})
	return explain(ctx, "save the container's files", err)
}

// removeUnusedImages removes a sandbox's drafts and the saved images that were replaced.
// The engine refuses to remove one that a container has, which is no error.
func (p *provider) removeUnusedImages(ctx context.Context, id string) error {
	found, err := p.api.ImageList(ctx, client.ImageListOptions{Filters: labelled(idLabel, id)})
	if err != nil {
		return explain(ctx, "list the container's images", err)
	}
	var errs []error
	for _, img := range found.Items {
		names := slices.DeleteFunc(img.RepoTags, func(tag string) bool { return tag == "<none>:<none>" })
		if len(names) == 0 {
			names = []string{img.ID}
		}
		for _, name := range names {
			if name != img.ID && !strings.HasPrefix(name, savedImage(id)+"-") {
				continue // the saved image, or a copy that the user has named
			}
			_, err := p.api.ImageRemove(ctx, name, client.ImageRemoveOptions{PruneChildren: true})
			if !errdefs.IsNotFound(err) && !errdefs.IsConflict(err) {
				errs = append(errs, explain(ctx, "remove the container's image", err))
			}
		}
	}
	return errors.Join(errs...)
}

func (p *provider) diskUsage(ctx context.Context, id string) (int64, error) {
	found, err := p.api.ContainerInspect(ctx, containerName(id), client.ContainerInspectOptions{Size: true})
	if !errdefs.IsNotFound(err) {
		return ownBytes(found.Container), explain(ctx, "measure the container", err)
	}
	saved, err := p.api.ImageInspect(ctx, savedImage(id))
	if errdefs.IsNotFound(err) {
		return 0, nil
	} else if err != nil || saved.Config == nil {
		return 0, explain(ctx, "measure the container's image", err)
	}
	return savedBytes(saved.Config.Labels), nil
}

// ownBytes adds the size of a container's files to that of those saved from the containers before it.
func ownBytes(c container.InspectResponse) (bytes int64) {
	if c.Config != nil {
		bytes = savedBytes(c.Config.Labels)
	}
	if c.SizeRw != nil {
		bytes += *c.SizeRw
	}
	return bytes
}

func savedBytes(labels map[string]string) int64 {
	bytes, _ := strconv.ParseInt(labels[savedBytesLabel], 10, 64) // 0 without the label
	return bytes
}
