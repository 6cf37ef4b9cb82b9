package workload

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/wire"
)

const nodeProgram = "agentbox-node"

// meshNode returns a layer with the mesh's node.
func (b builder) meshNode(ctx context.Context) (image.Layer, error) {
	program, err := home.Program(nodeProgram)
	if err == nil {
		err = upload.CheckStatic(program)
	}
	if err != nil {
		return image.Layer{}, err
	}
	info, err := os.Stat(program)
	if err != nil {
		return image.Layer{}, err
	}
	key := image.Key("node", program, fmt.Sprint(info.Size(), info.ModTime().UnixNano()))
	return b.layerOf(ctx, key, func(w layerWriter) error {
		return w.copy("/usr/local/bin/"+nodeProgram, os.DirFS(filepath.Dir(program)), nodeProgram)
	})
}

// homeFiles returns a layer with what a v1 or v2 kit has for the agent's home.
func (b builder) homeFiles(ctx context.Context, m *member) (image.Layer, error) {
	return b.contentLayer(ctx, func(w layerWriter) error {
		for _, name := range m.kit.HomeFiles {
			if err := w.copy(wire.AgentHome+strings.TrimPrefix(name, kit.HomeDir), m.Folder, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// contentLayer is layerOf with the content for its key, at the price of writing it twice.
func (b builder) contentLayer(ctx context.Context, write func(layerWriter) error) (image.Layer, error) {
	hash := sha256.New()
	if err := writeLayer(hash, write); err != nil {
		return image.Layer{}, err
	}
	return b.layerOf(ctx, fmt.Sprintf("content %x", hash.Sum(nil)), write)
}

func (b builder) layerOf(ctx context.Context, key string, write func(layerWriter) error) (image.Layer, error) {
	return b.loader.Store.Layer(ctx, key, func(w io.Writer) error { return writeLayer(w, write) })
}

func writeLayer(w io.Writer, write func(layerWriter) error) error {
	out := layerWriter{tar.NewWriter(w), map[string]bool{"/": true}}
	return errors.Join(write(out), out.archive.Close())
}

// A layerWriter takes files by their absolute paths. Those in the agent's home are the agent's.
type layerWriter struct {
	archive *tar.Writer
	folders map[string]bool
}

func (w layerWriter) header(name string, h *tar.Header) error {
	if dir := path.Dir(name); !w.folders[dir] {
		w.folders[dir] = true
		if err := w.header(dir, &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}); err != nil {
			return err
		}
	}
	if h.Name = name[1:]; strings.HasPrefix(name+"/", wire.AgentHome+"/") {
		h.Uid, h.Gid = wire.AgentID, wire.AgentID
	}
	return w.archive.WriteHeader(h)
}

func (w layerWriter) write(name string, mode fs.FileMode, size int64, content io.Reader) error {
	if err := w.header(name, &tar.Header{Mode: int64(mode.Perm()), Size: size}); err != nil {
		return err
	}
	_, err := io.CopyN(w.archive, content, size)
	return err
}

func (w layerWriter) copy(name string, folder fs.FS, source string) error {
	file, err := folder.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.write(name, info.Mode(), info.Size(), file)
}
