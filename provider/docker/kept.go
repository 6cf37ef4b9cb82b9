package docker

import (
	"context"
	"encoding/json"
	"io"
	"strconv"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
)

const (
	layersLabel   = "agentbox.layers"
	settingsLabel = "agentbox.settings"
	// savedLabel has the bytes of a saved image that are the sandbox's own.
	savedLabel = "agentbox.saved"
)

// savedImage names the files of a kept sandbox whose container had to be replaced.
func savedImage(id string) string { return "localhost/agentbox-kept:" + id }

// revive leaves a kept sandbox's container ready to start, with the files that it had.
func (p *provider) revive(ctx context.Context, spec agentbox.Spec, options client.ContainerCreateOptions, root rootFS) error {
	settings, _ := json.Marshal(options.HostConfig) // of plain data
	labels := options.Config.Labels
	labels[layersLabel], labels[settingsLabel] = image.Key(root.digests()...), image.Key(string(settings))

	reusable, err := p.reuse(ctx, spec.ID, labels)
	if err != nil {
		return err
	}
	if !reusable {
		saved := options
		saved.Image = savedImage(spec.ID)
		if _, err := p.api.ContainerCreate(ctx, saved); errdefs.IsNotFound(err) {
			return p.create(ctx, options, root)
		} else if err != nil {
			return explain(ctx, "create the container", err)
		}
	}
	// The guest starts with capabilities, and the sandbox's root could have replaced it.
	return explain(ctx, "copy the guest to the container", layer.Piped(root.writeGuest, func(r io.Reader) error {
		_, err := p.api.CopyToContainer(ctx, options.Name, client.CopyToContainerOptions{DestinationPath: "/", Content: r, AllowOverwriteDirWithFile: true})
		return err
	}))
}

// reuse reports whether there is a container with the wanted labels, and stops it.
// Most of a container's settings cannot be changed, so one with others is saved
// as an image and removed.
func (p *provider) reuse(ctx context.Context, id string, wanted map[string]string) (bool, error) {
	found, err := p.api.ContainerInspect(ctx, containerName(id), client.ContainerInspectOptions{})
	if errdefs.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, explain(ctx, "look for the container", err)
	}
	labels := found.Container.Config.Labels
	if labels[layersLabel] != wanted[layersLabel] {
		return false, fault.Hint(fault.Inputf("the kept container was made from another image"), "ask for the image that it had, or choose another name")
	}
	if found.Container.State.Running { // after a crash
		if err := p.Stop(ctx, id); err != nil {
			return false, err
		}
	}
	if labels[settingsLabel] == wanted[settingsLabel] {
		return true, nil
	}
	bytes, err := p.diskUsage(ctx, id)
	if err != nil {
		return false, err
	}
	if _, err := p.api.ContainerCommit(ctx, containerName(id), client.ContainerCommitOptions{
		Reference: savedImage(id), Config: &container.Config{Labels: map[string]string{imageLabel: "kept", familyLabel: "kept", savedLabel: strconv.FormatInt(bytes, 10)}},
	}); err != nil {
		return false, explain(ctx, "save the container's files", err)
	}
	return false, p.remove(ctx, id)
}

// diskUsage adds the container's own files to those saved from the containers before it.
func (p *provider) diskUsage(ctx context.Context, id string) (bytes int64, _ error) {
	found, err := p.api.ContainerInspect(ctx, containerName(id), client.ContainerInspectOptions{Size: true})
	if err != nil && !errdefs.IsNotFound(err) {
		return 0, explain(ctx, "measure the container", err)
	} else if err == nil && found.Container.SizeRw != nil {
		bytes = *found.Container.SizeRw
	}
	saved, err := p.api.ImageInspect(ctx, savedImage(id))
	if err != nil && !errdefs.IsNotFound(err) {
		return 0, explain(ctx, "measure the container's image", err)
	} else if err == nil && saved.Config != nil {
		earlier, _ := strconv.ParseInt(saved.Config.Labels[savedLabel], 10, 64) // an older release stored none
		bytes += earlier
	}
	return bytes, nil
}
