package hosted

import (
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/opencontainers/go-digest"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/archive"
)

// send orders a sandbox, and sends all that the machine needs to make it.
func send(ctx context.Context, socket *websocket.Conn, spec agentbox.Spec, guest agentbox.Layer) (reply answer, err error) {
	blobs, mounts := append([]agentbox.Layer{guest}, spec.Layers...), spec.Mounts
	spec.Layers, spec.Mounts = nil, nil
	for _, m := range mounts {
		spec.Mounts = append(spec.Mounts, agentbox.Mount{Target: m.Target, Access: m.Access})
	}
	o := order{Version: version, Spec: &spec}
	for _, blob := range blobs {
		o.Blobs = append(o.Blobs, blob.Digest)
	}
	if reply, err = ask(ctx, socket, o); err != nil {
		return reply, err
	}
	var files []func(io.Writer) error
	for _, i := range reply.Missing {
		if i < 0 || i >= len(blobs) || len(files) == len(blobs) {
			return reply, errors.New("the machine asks for a layer that the image does not have")
		}
		files = append(files, func(w io.Writer) error { return copyFile(w, blobs[i].Path) })
	}
	for _, write := range append(files, func(w io.Writer) error { return upload.Pack(w, mounts) }) {
		file := fileWriter{ctx, socket}
		buffer := bufio.NewWriterSize(file, chunkSize)
		if err := write(buffer); err != nil {
			return reply, fmt.Errorf("upload to the machine: %w", err)
		}
		if err := buffer.Flush(); err != nil {
			return reply, fmt.Errorf("upload to the machine: %w", err)
		}
		if err := file.Close(); err != nil {
			return reply, err
		}
	}
	return hear(ctx, socket)
}

func ask(ctx context.Context, socket *websocket.Conn, o order) (answer, error) {
	if err := wsjson.Write(ctx, socket, o); err != nil {
		return answer{}, err
	}
	return hear(ctx, socket)
}

func hear(ctx context.Context, socket *websocket.Conn) (reply answer, err error) {
	if wsjson.Read(ctx, socket, &reply) != nil { // a proxy's reason for closing could say anything
		return reply, errors.Join(errors.New("the machine did not answer"), context.Cause(ctx))
	}
	return reply, reply.err()
}

func copyFile(w io.Writer, name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

// identify returns the digest of a file's uncompressed content.
func identify(name string) (string, error) {
	content, err := layer.Open(name)
	if err != nil {
		return "", err
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

// receive is the other end of send. It completes the order's spec.
func (m *machine) receive(ctx context.Context, socket *websocket.Conn, o order) error {
	var blobs []agentbox.Layer
	var request answer
	for i, d := range o.Blobs {
		parsed, err := digest.Parse(d)
		if err != nil {
			return err
		}
		path := filepath.Join(m.dirs.Images, "received", parsed.Encoded(), "layer")
		if i == 0 {
			path = filepath.Join(filepath.Dir(path), guestProgram)
		}
		if _, err := os.Stat(path); err != nil {
			request.Missing = append(request.Missing, i)
		}
		blobs = append(blobs, agentbox.Layer{Digest: d, Path: path})
	}
	if err := wsjson.Write(ctx, socket, request); err != nil {
		return err
	}
	for _, i := range request.Missing {
		if err := receiveBlob(ctx, socket, blobs[i]); err != nil {
			return err
		}
	}
	dir := filepath.Join(m.dirs.State, "mounts")
	if err := receiveTree(ctx, socket, dir); err != nil {
		return fmt.Errorf("receive the mounts: %w", err)
	}
	for i := range o.Spec.Mounts {
		o.Spec.Mounts[i].Source = filepath.Join(dir, strconv.Itoa(i))
	}
	o.Spec.Layers = blobs[1:]
	return os.Setenv("AGENTBOX_BIN", filepath.Dir(blobs[0].Path))
}

func receiveBlob(ctx context.Context, socket *websocket.Conn, blob agentbox.Layer) error {
	if err := os.MkdirAll(filepath.Dir(blob.Path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(blob.Path), "partial")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err = receiveFile(ctx, socket, file); err == nil {
		err = file.Chmod(0o755)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if got, err := identify(file.Name()); err != nil || got != blob.Digest {
		return errors.Join(fmt.Errorf("%s arrived damaged", blob.Digest), err)
	}
	return os.Rename(file.Name(), blob.Path)
}

func receiveTree(ctx context.Context, socket *websocket.Conn, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return layer.Piped(func(w io.Writer) error { return receiveFile(ctx, socket, w) }, func(r io.Reader) error {
		if err := archive.Unpack(root, r); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, r)
		return err
	})
}
