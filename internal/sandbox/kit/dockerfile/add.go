package dockerfile

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
)

// add is COPY, but that a source may be a URL, and that an archive is unpacked.
func (s *stage) add(ctx context.Context, i instruction) error {
	c, err := s.readCopy(i)
	if err != nil {
		return err
	}
	checksum, err := s.word(i, i.flag("checksum"))
	if err != nil {
		return err
	}
	if checksum != "" && (len(c.sources) > 1 || !isRemote(c.sources[0])) {
		return i.invalid("--checksum needs one source, which is a URL")
	}
	var plain []string
	// flush copies the sources since the last one that needed a layer of its own.
	flush := func() error {
		part := c
		if part.sources, plain = plain, nil; part.sources == nil {
			return nil
		}
		return s.copyFrom(ctx, i, "", part)
	}
	for _, source := range c.sources {
		found, err := s.addSources(ctx, i, source, checksum)
		if err != nil {
			return i.errorf("%w", err)
		}
		for _, one := range found {
			if one.layer == nil {
				plain = append(plain, one.path)
				continue
			}
			if err := flush(); err != nil {
				return err
			}
			part := c
			part.from, part.sources, part.literal = one.layer, []string{one.path}, true
			part.content = image.Key(image.Chain(one.layer), one.path)
			if err := s.addCopy(ctx, i, part); err != nil {
				return err
			}
		}
	}
	return flush()
}

// An addSource is a path in a layer, or in the context if that is nil.
type addSource struct {
	layer layerFiles
	path  string
}

// addSources returns what one source of an ADD stands for.
func (s *stage) addSources(ctx context.Context, i instruction, source, checksum string) (found []addSource, err error) {
	var from files = s.context
	if isRemote(source) {
		fetched, err := s.fetch(ctx, source, checksum, i.flag("keep-git-dir") == "true")
		if found, from = []addSource{fetched}, fetched.layer; err != nil || i.flag("unpack") != "true" {
			return found, err
		}
	} else {
		listed, err := from.tree()
		if err != nil {
			return nil, err
		}
		matches, err := listed.glob(source)
		if err != nil {
			return nil, fault.Inputf("%s: %w", source, err)
		}
		for _, match := range matches {
			found = append(found, addSource{path: match})
		}
	}
	for n := 0; n < len(found) && i.flag("unpack") != "false"; n++ {
		if found[n], err = s.unpack(ctx, from, found[n]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// unpack returns the content of a source that is a tar archive, and any other as it is.
func (s *stage) unpack(ctx context.Context, from files, source addSource) (addSource, error) {
	listed, err := from.tree()
	if err != nil {
		return source, err
	}
	name, _ := listed.resolve(source.path) // copying it reports what is wrong with it
	if listed[name] == nil || listed[name].Typeflag != tar.TypeReg {
		return source, nil
	}
	isArchive := false
	if err := readArchive(from, name, func(archive *tar.Reader) error {
		_, err := archive.Next()
		isArchive = err == nil
		return nil
	}); err != nil || !isArchive {
		return source, err
	}
	content := image.Chain(source.layer)
	if source.layer == nil {
		if content, err = s.context.digest([]pick{{source: name}}); err != nil {
			return source, err
		}
	}
	unpacked, err := s.Store.Layer(ctx, image.Key("archive 1", content), func(w io.Writer) error {
		return readArchive(from, name, func(archive *tar.Reader) error { return rewriteArchive(w, archive) })
	})
	if err != nil {
		return source, fault.Inputf("unpack %s: %w", path.Base(source.path), err)
	}
	return addSource{layerFiles{unpacked}, "/"}, nil
}

// readArchive hands read a file as a tar archive, decompressed if its first bytes ask for that.
func readArchive(from files, name string, read func(*tar.Reader) error) error {
	return readFile(from, name, func(r io.Reader) error {
		buffered := bufio.NewReader(r)
		head, _ := buffered.Peek(6)
		var plain io.Reader
		var err error
		switch {
		case bytes.HasPrefix(head, []byte("\x1f\x8b")):
			plain, err = gzip.NewReader(buffered)
		case bytes.HasPrefix(head, []byte("BZh")):
			plain = bzip2.NewReader(buffered)
		case bytes.HasPrefix(head, []byte("\xfd7zXZ\x00")):
			plain, err = xz.NewReader(buffered, 0)
		case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")):
			decoder, _ := zstd.NewReader(buffered) // it fails only for an option
			defer decoder.Close()
			plain = decoder
		}
		if err != nil {
			plain = strings.NewReader("") // it only starts like an archive
		}
		return read(tar.NewReader(cmp.Or(plain, io.Reader(buffered))))
	})
}

// rewriteArchive writes an archive as a layer, in which no name may mean a deletion.
func rewriteArchive(w io.Writer, archive *tar.Reader) error {
	out := tar.NewWriter(w)
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return out.Close()
		} else if err != nil {
			return err
		}
		name, err := layer.Name(h.Name)
		switch {
		case err != nil:
			return err
		case strings.HasPrefix(path.Base(name), whiteoutPrefix):
			return whiteoutError(name)
		case h.Typeflag == tar.TypeXGlobalHeader:
			continue
		case h.Typeflag == tar.TypeGNUSparse:
			h.Typeflag = tar.TypeReg
		}
		h.Format, h.PAXRecords = tar.FormatUnknown, nil
		if err := out.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.Copy(out, archive); err != nil {
			return err
		}
	}
}
