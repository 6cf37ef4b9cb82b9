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
	"time"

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
	defer p.step("Sending the image to the engine")()
	older, err := p.api.ImageList(ctx, client.ImageListOptions{Filters: labelled(familyLabel, root.family())})
	if err != nil {
		return explain(ctx, "list images", err)
	}
	known := 0
	if len(older.Items) > 0 {
		known = len(root.layers)
	}
	if err := p.send(ctx, root.archive(name), known); err != nil {
		return err
	}
	for _, old := range older.Items {
		if !slices.Contains(old.RepoTags, name) {
			_, _ = p.api.ImageRemove(ctx, old.ID, client.ImageRemoveOptions{}) // which is refused while a container has it
		}
	}
	return nil
}

// step reports that a slow step has begun. The result reports its end.
func (p *provider) step(name string) (finish func()) {
	report := p.config.Progress
	if report == nil {
		return func() {}
	}
	report(agentbox.Progress{Step: name})
	return func() { report(agentbox.Progress{Step: name, Finished: true}) }
}

// send loads an image into the engine, which has its lowest known layers already.
func (p *provider) send(ctx context.Context, image imageArchive, known int) error {
	// Docker does not look in the archive for the layers that it has. Podman does.
	if known > 0 && p.sendWithout(ctx, image, known) == nil {
		return nil
	}
	return p.sendWithout(ctx, image, 0)
}

func (p *provider) sendWithout(ctx context.Context, image imageArchive, omitted int) error {
	return layer.Piped(func(w io.Writer) error { return image.write(w, omitted) }, func(r io.Reader) error {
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

// An imageArchive is an image for the engine to load.
type imageArchive struct {
	name   string
	labels map[string]string
	layers []agentbox.Layer
	added  []func(io.Writer) error // write the layers above those
}

func (r rootFS) archive(name string) imageArchive {
	return imageArchive{
		name: name, labels: map[string]string{imageLabel: "cache", familyLabel: r.family()},
		layers: r.layers, added: []func(io.Writer) error{r.writeTop},
	}
}

// write writes the image in the format of `docker save`, without the content of its lowest omitted layers.
func (a imageArchive) write(w io.Writer, omitted int) error {
	out := tar.NewWriter(w)
	var files, digests []string
	for i, l := range a.layers {
		if files, digests = append(files, fmt.Sprintf("%d.tar", i)), append(digests, l.Digest); i < omitted {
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
	for _, write := range a.added {
		file := fmt.Sprintf("%d.tar", len(files))
		digest, err := addEntry(out, file, write)
		if err != nil {
			return err
		}
		files, digests = append(files, file), append(digests, digest)
	}
	type object = map[string]any
	for file, content := range map[string]any{
		"manifest.json": []object{{"Config": "config.json", "RepoTags": []string{a.name}, "Layers": files}},
		"config.json": object{
			"os": "linux", "architecture": runtime.GOARCH,
			"config": object{"Labels": a.labels},
			"rootfs": object{"type": "layers", "diff_ids": digests},
			// Podman cannot commit a container twice unless the history has an entry for each layer.
			"history": slices.Repeat([]object{{"created": time.Unix(0, 0).UTC()}}, len(digests)),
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
