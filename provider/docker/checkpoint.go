package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/snapshot"
	"github.com/agentbox/agentbox/internal/fault"
)

// checkpoints keeps each copy of a sandbox's files as an image. The sandboxes that
// start from one share its layers, and the engine keeps it until the last name has gone.
type checkpoints struct{ *provider }

func checkpointImage(id, name string) string {
	return "localhost/agentbox-checkpoint:" + id + "-" + name
}

func (c checkpoints) Save(ctx context.Context, id, name, _ string) (saved agentbox.Saved, err error) {
	found, err := c.api.ContainerInspect(ctx, containerName(id), client.ContainerInspectOptions{Size: true})
	switch {
	case errdefs.IsNotFound(err): // a crash came between two of its containers
		if saved.Size, err = c.diskUsage(ctx, id); err == nil {
			err = c.tag(ctx, savedImage(id), checkpointImage(id, name))
		}
		saved.Parts = map[string]int64{name: saved.Size}
	case err != nil:
		err = explain(ctx, "look for the container", err)
	default:
		saved.Size = ownBytes(found.Container)
		below := savedBytes(found.Container.Config.Labels)
		saved.Parts = map[string]int64{found.Container.Image: below, name: saved.Size - below}
		if err = c.checkCommit(ctx, found.Container.ID, saved.Size-below); err == nil {
			err = c.commit(ctx, id, checkpointImage(id, name), saved.Size)
		}
	}
	if err == nil && c.local && runtime.GOOS == "linux" {
		unix.Sync() // an engine does not sync a new layer, and its folder is closed to this user
	}
	return saved, err
}

// checkCommit refuses to commit a container whose files the engine would not find, or that would
// fill its disk. A commit fills in sparse files, and the engine's size counts them in full.
func (c checkpoints) checkCommit(ctx context.Context, container string, bytes int64) error {
	e, err := c.ask(ctx)
	if err != nil {
		return err
	}
	// Any other error means that the engine's disk is not one of this machine's.
	if err := snapshot.CheckRoom(e.DockerRootDir, bytes); c.local && errors.Is(err, unix.ENOSPC) {
		return fault.Hint(fmt.Errorf("save the container's %d MiB: %w", bytes>>20, err), "free some of the engine's disk with `agentbox prune --images`")
	}
	if e.gVisor() {
		if _, err := c.api.ContainerStatPath(ctx, container, client.ContainerStatPathOptions{Path: "/.gvisor.filestore." + container}); err == nil {
			return fault.Hint(fault.Inputf("save files that gVisor keeps from the engine: %w", errors.ErrUnsupported), "add --overlay2=none to the runtime's arguments")
		}
	}
	return nil
}

func (c checkpoints) Copy(ctx context.Context, id, name, to string) error {
	return c.tag(ctx, checkpointImage(id, name), checkpointImage(to, name))
}

func (p *provider) tag(ctx context.Context, source, target string) error {
	_, err := p.api.ImageTag(ctx, client.ImageTagOptions{Source: source, Target: target})
	if errdefs.IsNotFound(err) {
		return fmt.Errorf("the engine has no image of the sandbox's files: %w", fs.ErrNotExist)
	}
	return explain(ctx, "name the container's image", err)
}

func (c checkpoints) Prune(ctx context.Context, id string, keep []string) error {
	prefix := checkpointImage(id, "")
	found, err := c.api.ImageList(ctx, client.ImageListOptions{Filters: client.Filters{}.Add("reference", prefix+"*")})
	if err != nil {
		return explain(ctx, "list the checkpoints' images", err)
	}
	var errs []error
	for _, img := range found.Items {
		for _, tag := range img.RepoTags {
			if name, ours := strings.CutPrefix(tag, prefix); ours && !slices.Contains(keep, name) {
				errs = append(errs, c.removeImage(ctx, tag))
			}
		}
	}
	return errors.Join(errs...)
}

// restore makes a copy the saved image of a sandbox that has no container.
func (c checkpoints) restore(ctx context.Context, id, name string) error {
	if _, err := c.api.ImageInspect(ctx, checkpointImage(id, name)); err != nil {
		return explain(ctx, "look for the checkpoint's image", err)
	}
	if err := c.Destroy(ctx, id); err != nil {
		return err
	}
	return c.tag(ctx, checkpointImage(id, name), savedImage(id))
}
