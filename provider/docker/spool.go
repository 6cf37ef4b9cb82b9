package docker

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/agentbox/agentbox/internal/fault"
)

var errSpool = errors.New("write a temporary file")

// A spool holds archives in a file without a name, so that a crash leaves nothing.
type spool struct {
	file *os.File
	size int64
}

func newSpool() (*spool, error) {
	file, err := os.CreateTemp(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "agentbox") // /tmp is often in memory
	if err != nil {
		return nil, spoolError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, spoolError(err)
	}
	return &spool{file: file}, nil
}

func spoolError(err error) error {
	return fault.Hint(fmt.Errorf("%w: %w", errSpool, err), "set TMPDIR to a folder with room for the sandbox's image and files")
}

func (s *spool) Close() error { return s.file.Close() }

func (s *spool) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if s.size += int64(n); err != nil {
		return n, spoolError(err)
	}
	return n, nil
}

// add stores what write writes, and returns it with its digest.
func (s *spool) add(write func(io.Writer) error) (_ *io.SectionReader, digest string, err error) {
	start, hash := s.size, sha256.New()
	err = write(io.MultiWriter(s, hash))
	return io.NewSectionReader(s.file, start, s.size-start), fmt.Sprintf("sha256:%x", hash.Sum(nil)), err
}

// addEntries stores each file of an archive, uncompressed, and returns them by their digests.
func (s *spool) addEntries(r io.Reader) (map[string]*io.SectionReader, error) {
	byDigest := map[string]*io.SectionReader{}
	for archive := tar.NewReader(r); ; {
		if _, err := archive.Next(); errors.Is(err, io.EOF) {
			return byDigest, nil
		} else if err != nil {
			return nil, err
		}
		content, digest, err := s.add(func(w io.Writer) error { return copyUncompressed(w, archive) })
		if err != nil {
			return nil, err
		}
		byDigest[digest] = content
	}
}

// copyUncompressed undoes the gzip in which Docker's containerd store keeps a layer.
func copyUncompressed(w io.Writer, r io.Reader) (err error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	r = buffered
	if magic, _ := buffered.Peek(3); string(magic) == "\x1f\x8b\x08" {
		if r, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	_, err = io.Copy(w, r)
	return err
}
