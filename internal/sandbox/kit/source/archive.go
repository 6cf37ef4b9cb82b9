package source

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

// v2Folders pairs each folder of a v2 artifact's layer with its place in a kit's folder.
func v2Folders() map[string]string {
	return map[string]string{"home/agent/": kit.HomeDir + "/", "workspace/": kit.WorkspaceDir + "/"}
}

func addFile(w *tar.Writer, name string, mode fs.FileMode, size int64, content io.Reader) error {
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: int64(mode.Perm()), Size: size}); err != nil {
		return err
	}
	_, err := io.Copy(w, content)
	return err
}

func fromV2(w io.Writer, spec []byte, content io.Reader) error {
	out := tar.NewWriter(w)
	if err := addFile(out, "spec.yaml", 0o644, int64(len(spec)), strings.NewReader(string(spec))); err != nil {
		return err
	}
	plain, err := gzip.NewReader(content)
	if err != nil {
		return fault.Input(err)
	}
	for in := tar.NewReader(io.LimitReader(plain, maxFolderBytes)); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			// The digest is checked when the last byte is read.
			_, err = io.Copy(io.Discard, content)
			return errors.Join(err, out.Close())
		} else if err != nil {
			return fault.Input(err)
		}
		if err := copyV2Entry(out, h, in); err != nil {
			return fault.Input(err)
		}
	}
}

func copyV2Entry(out *tar.Writer, h *tar.Header, content io.Reader) error {
	name, err := layer.Name(h.Name)
	if err != nil || h.Typeflag == tar.TypeDir {
		return err
	}
	for published, local := range v2Folders() {
		if rest, ok := strings.CutPrefix(name, published); ok && h.Typeflag == tar.TypeReg {
			return addFile(out, local+rest, h.FileInfo().Mode(), h.Size, content)
		}
	}
	return fault.Inputf("%.200q is not a regular file under home/agent or workspace", h.Name)
}

// fromZip converts a ZIP file to a tar archive.
func fromZip(w io.Writer, content io.Reader) error {
	spool, err := os.CreateTemp("", "agentbox-kit-")
	if err != nil {
		return err
	}
	defer spool.Close()
	os.Remove(spool.Name())
	size, err := io.Copy(capture.AtMost(spool, maxFolderBytes), content)
	if err != nil {
		return err
	}
	in, err := zip.NewReader(spool, size)
	if err != nil {
		return fault.Input(err)
	}
	// People zip the folder as often as they zip what is in it.
	prefix := ""
	if specs, _ := fs.Glob(in, "*/spec.y*ml"); len(specs) == 1 {
		if top, _ := fs.Glob(in, "*.y*ml"); top == nil {
			prefix = path.Dir(specs[0]) + "/"
		}
	}
	out := tar.NewWriter(w)
	for _, file := range in.File {
		if file.Mode().IsDir() {
			continue
		}
		if !file.Mode().IsRegular() || !filepath.IsLocal(file.Name) {
			return fault.Inputf("%.200q is not a regular file inside the kit", file.Name)
		}
		r, err := file.Open()
		if err != nil {
			return fault.Input(err)
		}
		if err := errors.Join(addFile(out, strings.TrimPrefix(file.Name, prefix), file.Mode()&0o755|0o644, int64(file.UncompressedSize64), r), r.Close()); err != nil {
			return fault.Input(err)
		}
	}
	return out.Close()
}

func (l Loader) openZipFile(ctx context.Context, s *Source, shown string) error {
	file, err := os.Open(s.Ref)
	if err != nil {
		return fault.Input(err)
	}
	defer file.Close()
	digest, size, err := v1.SHA256(io.LimitReader(file, maxFolderBytes+1))
	if err != nil {
		return err
	}
	dir, err := l.folder(ctx, digest.String(), func(w io.Writer) error { return fromZip(w, io.NewSectionReader(file, 0, size)) })
	if err != nil {
		return fault.Inputf("read %s: %w", shown, err)
	}
	return s.open(dir, kit.Origin{Name: strings.TrimSuffix(filepath.Base(shown), filepath.Ext(shown)), File: shown}, "")
}
