package dockerfile

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const maxOutline = 1 << 30

// layerFiles are those of a stage or an image.
type layerFiles []image.Layer

// The records in which an outline keeps what it leaves out of an entry.
const (
	sizeRecord  = "AGENTBOX.size"
	layerRecord = "AGENTBOX.layer"
)

// outlines returns the path of a copy of each layer without its files' content.
// These lie beside the layers, and spare every COPY from reading the whole image.
func (l layerFiles) outlines() ([]string, error) {
	paths := make([]string, len(l))
	for i, stored := range l {
		paths[i] = stored.Path + ".outline"
		if _, err := os.Stat(paths[i]); err == nil {
			continue
		}
		content, err := outline(stored)
		if err != nil {
			return nil, err
		}
		if err := atomicfile.Write(paths[i], content, 0o600); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

func outline(stored image.Layer) ([]byte, error) {
	r, err := layer.Open(stored.Path)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	var content bytes.Buffer
	in, out := tar.NewReader(r), tar.NewWriter(capture.AtMost(&content, maxOutline))
	for {
		h, err := in.Next()
		switch {
		case errors.Is(err, io.EOF):
			err = out.Close()
			return content.Bytes(), err
		case err != nil:
			return nil, err
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		case h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeGNUSparse:
			h.PAXRecords = map[string]string{sizeRecord: strconv.FormatInt(h.Size, 10), layerRecord: stored.Digest}
			h.Typeflag, h.Size = tar.TypeReg, 0
		}
		if h.Format = tar.FormatPAX; out.WriteHeader(h) != nil {
			return nil, fmt.Errorf("cannot list %.200q of the layer %s", h.Name, stored.Digest)
		}
	}
}

func (l layerFiles) tree() (tree, error) {
	paths, err := l.outlines()
	if err != nil {
		return nil, err
	}
	t := tree{}
	return t, layer.Merge(io.Discard, paths, func(h *tar.Header) bool {
		h.Size, _ = strconv.ParseInt(h.PAXRecords[sizeRecord], 10, 64)
		t.put("/"+h.Name, h)
		return false
	})
}

func (l layerFiles) write(w *tar.Writer, headers map[string][]*tar.Header) error {
	paths, err := l.outlines()
	if err != nil {
		return err
	}
	needed := map[string]bool{}
	for _, names := range headers {
		needed[names[0].PAXRecords[layerRecord]] = true
	}
	for i, stored := range l {
		if needed[stored.Digest] {
			paths[i] = stored.Path
		}
	}
	r, pipe := io.Pipe()
	defer r.Close()
	go func() {
		pipe.CloseWithError(layer.Merge(pipe, paths, func(h *tar.Header) bool { return headers["/"+h.Name] != nil }))
	}()
	for merged := tar.NewReader(r); ; {
		h, err := merged.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		first := headers["/"+h.Name][0]
		if h.Typeflag == tar.TypeLink {
			first = headers["/"+h.Linkname][0]
		}
		if err := writeNames(w, headers["/"+h.Name], first, merged); err != nil {
			return err
		}
	}
}
