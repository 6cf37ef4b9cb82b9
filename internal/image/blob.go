package image

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

// Open returns the stored layer with a digest, or fails with fs.ErrNotExist.
func (s *Store) Open(ctx context.Context, digest string) (Layer, error) {
	l, err := s.hold(ctx, digest)
	if err == nil {
		_, err = os.Stat(l.Path)
	}
	return l, err
}

// hold keeps Prune from a layer, which need not exist yet.
func (s *Store) hold(ctx context.Context, digest string) (Layer, error) {
	path, err := s.layerPath(digest)
	if err != nil {
		return Layer{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held[digest] == nil {
		lock, err := filelock.Shared(ctx, path+".lock")
		if err != nil {
			return Layer{}, err
		}
		s.held[digest] = lock
	}
	return Layer{Digest: digest, Path: path}, nil
}

// Put stores the tar stream that write makes. The layer appears whole or not at all.
func (s *Store) Put(ctx context.Context, write func(io.Writer) error) (Layer, error) {
	dir, done, err := s.Scratch()
	if err != nil {
		return Layer{}, err
	}
	defer done()
	hash, partial := sha256.New(), filepath.Join(dir, "layer")
	err = writeFile(partial, func(file *os.File) error {
		packed, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedFastest))
		if err != nil {
			return err
		}
		buffered := bufio.NewWriterSize(capture.AtMost(io.MultiWriter(hash, packed), layer.DefaultMaxBytes), 128<<10)
		if err := write(buffered); err != nil {
			packed.Close()
			return err
		}
		if err := errors.Join(buffered.Flush(), packed.Close()); err != nil {
			return err
		}
		return file.Sync()
	})
	if err != nil {
		return Layer{}, err
	}
	l, err := s.hold(ctx, fmt.Sprintf("sha256:%x", hash.Sum(nil)))
	if err != nil {
		return Layer{}, err
	}
	if err := os.Rename(partial, l.Path); err != nil {
		return Layer{}, err
	}
	return l, atomicfile.SyncDir(filepath.Dir(l.Path))
}

// Scratch makes a folder that lasts until done. It first clears away those of
// builds that were killed.
func (s *Store) Scratch() (dir string, done func(), err error) {
	if err := s.prepare(); err != nil {
		return "", nil, err
	}
	s.clearScratch()
	dir = filepath.Join(s.dir, scratchDir, rand.Text())
	lock, err := filelock.Lock(context.Background(), dir+".lock")
	if err != nil {
		return "", nil, err
	}
	done = func() {
		if os.RemoveAll(dir) == nil { // or else clearScratch tries again
			os.Remove(lock.Name())
		}
		lock.Close()
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		done()
		return "", nil, err
	}
	return dir, done, nil
}

func writeFile(path string, write func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
