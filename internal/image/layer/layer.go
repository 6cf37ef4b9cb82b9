// Package layer reads, unpacks and merges OCI layer archives.
//
// Archives come from registries and from sandboxes, so every name, link and
// size in one is treated as hostile. The package knows nothing of the image
// store or of any provider.
package layer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	zstdMagic      = "\x28\xb5\x2f\xfd"
)

// Open returns the uncompressed tar stream of the layer stored at path, which
// is a tar archive, plain or compressed with zstd.
func Open(path string) (io.ReadCloser, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("open layer: %w", err)
	}
	buffered := bufio.NewReaderSize(file, 256<<10)
	if magic, _ := buffered.Peek(len(zstdMagic)); !bytes.Equal(magic, []byte(zstdMagic)) {
		return &reader{Reader: buffered, file: file}, nil
	}
	decoder, err := zstd.NewReader(buffered)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("open layer: %w", err)
	}
	return &reader{Reader: decoder, file: file, decoder: decoder}, nil
}

type reader struct {
	io.Reader
	file    *os.File
	decoder *zstd.Decoder // nil for a plain archive
}

func (r *reader) Close() error {
	if r.decoder != nil {
		r.decoder.Close()
	}
	return r.file.Close()
}

// Name returns an entry's name relative to the layer's root, which is itself
// ".". It refuses a name that climbs out of the root or is nested too deep.
func Name(entry string) (string, error) {
	name := path.Clean(strings.TrimLeft(entry, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return "", fmt.Errorf("path %q leaves the layer", entry)
	}
	if strings.Count(name, "/") > maxDepth {
		return "", fmt.Errorf("path %.200q is nested more than %d deep", entry, maxDepth)
	}
	return name, nil
}

// Piped runs write and read at the two ends of a pipe, and returns when both have returned.
func Piped(write func(io.Writer) error, read func(io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	err := read(r)
	r.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return cause
	}
	return err
}
