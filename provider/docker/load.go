package docker

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image/layer"
)

const (
	imageLabel  = "agentbox.image" // "cache" for one that can be made again
	familyLabel = "agentbox.family"
)

// load sends the engine an image, and removes the older ones that it replaces.
func (p *provider) load(ctx context.Context, root rootFS, name string) error {
	select {
	case p.loading <- struct{}{}:
		defer func() { <-p.loading }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, err := p.api.ImageInspect(ctx, name); err == nil {
		return nil
	}
	if report := p.config.Progress; report != nil {
		const step = "Sending the image to the engine"
		report(agentbox.Progress{Step: step})
		defer report(agentbox.Progress{Step: step, Finished: true})
	}
	older, err := p.api.ImageList(ctx, client.ImageListOptions{Filters: labelled(familyLabel, root.family())})
	if err != nil {
		return explain(ctx, "list images", err)
	}
	// Docker does not look for the layers that it has already.
	if len(older.Items) == 0 || p.send(ctx, root, name, false) != nil {
		if err := p.send(ctx, root, name, true); err != nil {
			return err
		}
	}
	for _, old := range older.Items {
		if !slices.Contains(old.RepoTags, name) {
			_, _ = p.api.ImageRemove(ctx, old.ID, client.ImageRemoveOptions{}) // which is refused while a container has it
		}
	}
	return nil
}

func (p *provider) send(ctx context.Context, root rootFS, name string, whole bool) error {
	return layer.Piped(func(w io.Writer) error { return root.save(w, name, whole) }, func(r io.Reader) error {
		return explain(ctx, "send the image", func() error {
			answer, err := p.api.ImageLoad(ctx, r, client.ImageLoadWithQuiet(true))
			if err != nil {
				return err
			}
			defer answer.Close()
			for lines := json.NewDecoder(io.LimitReader(answer, 1<<20)); lines.More(); {
				var line struct{ ErrorDetail *struct{ Message string } }
				if err := lines.Decode(&line); err != nil {
					return err
				} else if line.ErrorDetail != nil {
					return errors.New(line.ErrorDetail.Message)
				}
			}
			return nil
		}())
	})
}

// save writes the image in the format of `docker save`. Unless whole, it has only the top layer.
func (r rootFS) save(w io.Writer, name string, whole bool) error {
	out := tar.NewWriter(w)
	var files []string
	for i, l := range r.layers {
		if files = append(files, fmt.Sprintf("%d.tar", i)); !whole {
			continue
		}
		if _, err := addEntry(out, files[i], func(w io.Writer) error {
			content, err := layer.Open(l.Path)
			if err != nil {
				return err
			}
			defer content.Close()
			_, err = io.Copy(w, content)
			return err
		}); err != nil {
			return err
		}
	}
	top, err := addEntry(out, "top.tar", r.writeTop)
	if err != nil {
		return err
	}
	type object = map[string]any
	for file, content := range map[string]any{
		"manifest.json": []object{{"Config": "config.json", "RepoTags": []string{name}, "Layers": append(files, "top.tar")}},
		"config.json": object{
			"os": "linux", "architecture": runtime.GOARCH,
			"config": object{"Labels": object{imageLabel: "cache", familyLabel: r.family()}},
			"rootfs": object{"type": "layers", "diff_ids": append(r.digests(), top)},
		},
	} {
		if _, err := addEntry(out, file, func(w io.Writer) error { return json.NewEncoder(w).Encode(content) }); err != nil {
			return err
		}
	}
	return out.Close()
}

// addEntry adds what write writes and returns its digest. To need no file in
// between, it calls write twice: an entry's size must come first.
func addEntry(out *tar.Writer, name string, write func(io.Writer) error) (string, error) {
	var size counter
	if err := write(&size); err != nil {
		return "", err
	}
	if err := out.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(size)}); err != nil {
		return "", err
	}
	hash := sha256.New()
	err := write(io.MultiWriter(out, hash))
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// PruneImages removes the images that were sent to the engine and that no
// container uses, and returns the bytes freed. They are sent again when needed.
func (p *provider) PruneImages(ctx context.Context) (int64, error) {
	pruned, err := p.api.ImagePrune(ctx, client.ImagePruneOptions{Filters: labelled(imageLabel, "cache").Add("dangling", "false")})
	return int64(pruned.Report.SpaceReclaimed), explain(ctx, "prune images", err)
}
