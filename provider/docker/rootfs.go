package docker

import (
	"archive/tar"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// A rootFS is what a container starts from: a sandbox's layers, and above them
// one with its copy-on-write mounts and the guest. The engine keeps that as an
// image, so a large folder is copied once for each change to it, not for each run.
type rootFS struct {
	layers   []agentbox.Layer
	copies   []agentbox.Mount
	mounts   []agentbox.Mount // all of them, since one may cover a file of a copy
	uid, gid int              // own the copies
	guest    string
}

func (r rootFS) digests() (all []string) {
	for _, l := range r.layers {
		all = append(all, l.Digest)
	}
	return all
}

// family is the same for images that differ only in the versions of their top layer's files.
func (r rootFS) family() string {
	return image.Key(append(r.digests(), fmt.Sprint(r.copies, r.uid, r.gid, r.guest))...)
}

// name returns the image's name, which changes whenever one of its files does.
func (r rootFS) name() (string, error) {
	hash := sha256.New()
	note := func(_ *os.Root, _, as string, info fs.FileInfo) error {
		_, err := fmt.Fprintf(hash, "%q %d %d %d\n", as, info.Mode(), info.Size(), info.ModTime().UnixNano())
		return err
	}
	if err := upload.Walk(r.guest, guestconfig.ContainerProgram, note); err != nil {
		return "", err
	}
	for _, m := range r.copies {
		for _, other := range r.mounts {
			if strings.HasPrefix(other.Target, m.Target+"/") {
				fmt.Fprintf(hash, "%q is covered\n", other.Target)
			}
		}
		if err := upload.Walk(m.Source, m.Target, note); err != nil {
			return "", err
		}
	}
	return "localhost/agentbox:" + image.Key(r.family(), string(hash.Sum(nil)))[:32], nil
}

// writeTop writes the top layer.
func (r rootFS) writeTop(w io.Writer) error {
	top := archive.NewWriter(w)
	top.Amend = func(h *tar.Header, _ fs.FileInfo) { h.Uid, h.Gid = r.uid, r.gid }
	for _, m := range r.copies {
		if err := writeParents(top, m.Target); err != nil {
			return err
		}
		if err := upload.WalkMount(m, m.Target, r.mounts, top.Add); err != nil {
			return err
		}
		if info, err := os.Stat(m.Source); err == nil && info.IsDir() { // like a mount, it hides what the image has there
			if err := top.WriteHeader(&tar.Header{Name: m.Target[1:] + "/" + opaqueMarker}); err != nil {
				return err
			}
		}
	}
	return upload.FinishWithGuest(top, r.guest)
}

// writeParents writes the folders above target, which an engine would otherwise take from their owners.
func writeParents(top *archive.Writer, target string) error {
	dir := path.Dir(target)
	if dir == "/" {
		return nil
	}
	header := &tar.Header{Typeflag: tar.TypeDir, Name: dir[1:] + "/", Mode: 0o755}
	if strings.HasPrefix(dir+"/", wire.AgentHome+"/") {
		header.Uid, header.Gid = wire.AgentID, wire.AgentID
	} else if path.Base(dir) == "tmp" {
		header.Mode = 0o1777
	}
	if err := writeParents(top, dir); err != nil {
		return err
	}
	return top.WriteHeader(header)
}

// writeGuest writes an archive of the guest alone.
func (r rootFS) writeGuest(w io.Writer) error {
	return upload.FinishWithGuest(archive.NewWriter(w), r.guest)
}
