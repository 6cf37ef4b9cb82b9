package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	largeFile  = 4 << 20
	maxListing = 1 << 30
	blockSize  = 4 << 10
	chunkSize  = 1 << 20
)

func checksum(data []byte) int64 {
	return int64(crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

// A reader reads a store's packs, and keeps open those that are not large.
type reader struct {
	store Store
	open  sync.Map // *os.File by pack
}

func (r *reader) close() {
	for _, f := range r.open.Range {
		f.(*os.File).Close()
	}
}

func (r *reader) read(x extent) ([]byte, error) {
	if x.length == 0 {
		return nil, nil
	} else if x.length > maxListing {
		return nil, errDamaged
	}
	pack, ok := r.open.Load(x.pack)
	if !ok {
		f, err := os.Open(r.store.pack(x.pack))
		if err != nil {
			return nil, err
		}
		if pack, ok = r.open.LoadOrStore(x.pack, f); ok {
			f.Close()
		}
	}
	data := make([]byte, x.length)
	if _, err := pack.(*os.File).ReadAt(data, x.offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if err != nil || checksum(data) != x.sum {
		return nil, fmt.Errorf("%w: %s", errDamaged, r.store.pack(x.pack))
	}
	return data, nil
}

// writeAt writes data. If it is sparse, its blocks of zeros are left as holes, so
// the caller must see to the file's length.
func writeAt(f *os.File, data []byte, offset int64, sparse bool) error {
	if !sparse {
		_, err := f.WriteAt(data, offset)
		return err
	}
	var zeros [blockSize]byte
	for at := 0; at < len(data); at += blockSize {
		if block := data[at:min(at+blockSize, len(data))]; !bytes.Equal(block, zeros[:len(block)]) {
			if _, err := f.WriteAt(block, offset+int64(at)); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachChunk calls visit for the parts of f's first length bytes that are not holes.
func eachChunk(ctx context.Context, f *os.File, length int64, visit func(data []byte, offset int64) error) error {
	buffer := make([]byte, chunkSize)
	for at := int64(0); ctx.Err() == nil; {
		start, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= length {
			return nil
		} else if err != nil {
			return err
		}
		end, err := f.Seek(start, unix.SEEK_HOLE)
		if err != nil {
			return err
		}
		for at, end = start, min(end, length); at < end && ctx.Err() == nil; {
			data := buffer[:min(end-at, chunkSize)]
			if _, err := f.ReadAt(data, at); err != nil {
				return err
			}
			if err := visit(data, at); err != nil {
				return err
			}
			at += int64(len(data))
		}
	}
	return context.Cause(ctx)
}

// copyLarge copies a file into an empty one, with its holes. They share their blocks if the file system can do that.
func copyLarge(ctx context.Context, to, from *os.File, length int64, disk *space) error {
	if clone(to, from) != nil {
		err := eachChunk(ctx, from, length, func(data []byte, offset int64) error {
			if err := disk.take(int64(len(data))); err != nil {
				return err
			}
			return writeAt(to, data, offset, false)
		})
		if err != nil {
			return err
		}
	}
	return to.Truncate(length)
}

// sameLarge reports whether two files of this length can be read, and have the same content.
func sameLarge(ctx context.Context, a, b *os.File, length int64) bool {
	other, inA := make([]byte, chunkSize), map[int64]int{}
	compareWith := func(f *os.File) func([]byte, int64) error {
		return func(data []byte, offset int64) error {
			if inA[offset] == len(data) {
				return nil
			}
			inA[offset] = len(data)
			if _, err := f.ReadAt(other[:len(data)], offset); err != nil || !bytes.Equal(data, other[:len(data)]) {
				return errDamaged
			}
			return nil
		}
	}
	// Both ways, since either may have data where the other has a hole.
	return eachChunk(ctx, a, length, compareWith(b)) == nil && eachChunk(ctx, b, length, compareWith(a)) == nil
}

// A space keeps a copy out of the last part of a disk, where the sandboxes that write to it would be stopped.
type space struct {
	dir   string
	taken atomic.Int64
}

// take is called before each write. It looks at the disk once for each chunk.
func (s *space) take(bytes int64) error {
	if total := s.taken.Add(bytes); total/chunkSize == (total-bytes)/chunkSize {
		return nil
	}
	return CheckRoom(s.dir, bytes+chunkSize)
}

// CheckRoom returns [unix.ENOSPC] if writing this many bytes would take the disk of dir into its reserve.
func CheckRoom(dir string, bytes int64) error {
	const maxReserve, maxReserveFiles = 2 << 30, 1 << 20
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return err
	}
	unit := uint64(fs.Bsize)
	if fs.Blocks > 0 && fs.Bavail*unit < min(fs.Blocks*unit/10, maxReserve)+uint64(bytes) || fs.Ffree < min(fs.Files/10, maxReserveFiles) {
		return fmt.Errorf("the disk would be down to its reserve: %w", unix.ENOSPC)
	}
	return nil
}
