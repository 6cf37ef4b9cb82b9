package engines

import (
	"context"
	"fmt"
	"io"

	"github.com/moby/moby/client"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// Import gives the engine an ordinary image called name, with the files of a
// prepared one, so that a peer runs on exactly what a sandbox does.
func (e *Engine) Import(ctx context.Context, name string, prepared agentbox.Image) error {
	api, err := client.New(client.WithHost(e.Host))
	if err != nil {
		return err
	}
	defer api.Close()
	var paths []string
	for _, l := range prepared.Layers {
		paths = append(paths, l.Path)
	}
	err = layer.Piped(func(w io.Writer) error { return layer.Merge(w, paths, nil) }, func(r io.Reader) error {
		answer, err := api.ImageImport(ctx, client.ImageImportSource{Source: r, SourceName: "-"}, name, client.ImageImportOptions{})
		if err != nil {
			return err
		}
		defer answer.Close()
		_, err = io.Copy(io.Discard, answer)
		return err
	})
	if err == nil { // a failure half way is only a line in the answer
		_, err = api.ImageInspect(ctx, name)
	}
	if err != nil {
		return fmt.Errorf("import %s: %w\n%s", name, err, e.Log())
	}
	return nil
}
