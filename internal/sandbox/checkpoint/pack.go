package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

// A pack is a file of objects, followed by an index, the number of objects and packMagic.
// The index has a row for each object, in order of hash: the hash, the offset and the length.
// A pack is named by the hash of its index, and never changes.
type pack struct {
	file  *os.File
	size  int64
	index []byte
}

const (
	packMagic  = "abxpack1"
	packSuffix = ".pack"
	rowSize    = sha256.Size + 8 + 4
	footerSize = 8 + len(packMagic)
)

// An extent is where an object is in its pack.
type extent struct{ offset, length int64 }

var errPack = errors.New("a pack is damaged")

func openPack(path string) (*pack, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	p := &pack{file: file}
	if err := p.readIndex(); err != nil {
		file.Close()
		return nil, err
	}
	return p, nil
}

func (p *pack) readIndex() error {
	info, err := p.file.Stat()
	if err != nil {
		return err
	}
	p.size = info.Size()
	end := p.size - int64(footerSize)
	if end < 0 {
		return errPack
	}
	var footer [footerSize]byte
	if _, err := p.file.ReadAt(footer[:], end); err != nil {
		return err
	}
	count := binary.LittleEndian.Uint64(footer[:])
	if string(footer[8:]) != packMagic || count > uint64(end/rowSize) {
		return errPack
	}
	p.index = make([]byte, count*rowSize)
	_, err = p.file.ReadAt(p.index, end-int64(len(p.index)))
	return err
}

func (p *pack) count() int { return len(p.index) / rowSize }

func (p *pack) row(i int) (hash, extent) {
	row := p.index[i*rowSize:]
	return hash(row), extent{int64(binary.LittleEndian.Uint64(row[sha256.Size:])), int64(binary.LittleEndian.Uint32(row[sha256.Size+8:]))}
}

func (p *pack) find(h hash) (extent, bool) {
	i, found := sort.Find(p.count(), func(i int) int { return bytes.Compare(h[:], p.index[i*rowSize:][:sha256.Size]) })
	if !found {
		return extent{}, false
	}
	_, at := p.row(i)
	return at, at.offset >= 0 && at.offset <= p.size-at.length
}

// A draft is a pack that is being written, by the holder of its folder's lock. Its file is
// made with its first object.
type draft struct {
	dir string

	mu      sync.Mutex
	file    *os.File
	size    int64
	objects map[hash]extent
}

const draftName = "draft"

func (d *draft) find(h hash) (extent, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, found := d.objects[h]
	return at, found
}

func (d *draft) written() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.size + int64(len(d.objects))*rowSize
}

func (d *draft) add(h hash, data []byte) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, found := d.objects[h]; found {
		return nil
	}
	if d.file == nil {
		if d.file, err = os.OpenFile(filepath.Join(d.dir, draftName), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
			return err
		}
		d.objects = map[hash]extent{}
	}
	if _, err := d.file.WriteAt(data, d.size); err != nil {
		return err
	}
	d.objects[h] = extent{d.size, int64(len(data))}
	d.size += int64(len(data))
	return nil
}

// finish puts the pack on the disk, and returns its path.
func (d *draft) finish() (string, error) {
	index := make([]byte, 0, len(d.objects)*rowSize+footerSize)
	for _, h := range slices.SortedFunc(maps.Keys(d.objects), func(a, b hash) int { return bytes.Compare(a[:], b[:]) }) {
		index = binary.LittleEndian.AppendUint64(append(index, h[:]...), uint64(d.objects[h].offset))
		index = binary.LittleEndian.AppendUint32(index, uint32(d.objects[h].length))
	}
	index = append(binary.LittleEndian.AppendUint64(index, uint64(len(d.objects))), packMagic...)
	if _, err := d.file.WriteAt(index, d.size); err != nil {
		return "", err
	}
	if err := d.file.Sync(); err != nil {
		return "", err
	}
	path := filepath.Join(d.dir, shortHash(index)+packSuffix)
	if err := os.Rename(d.file.Name(), path); err != nil {
		return "", err
	}
	d.file.Close()
	d.file, d.size, d.objects = nil, 0, nil
	return path, atomicfile.SyncDir(d.dir)
}

func (d *draft) discard() {
	if d.file != nil {
		os.Remove(d.file.Name())
		d.file.Close()
		d.file, d.size, d.objects = nil, 0, nil
	}
}

func shortHash(data []byte) string {
	text, _ := hash(sha256.Sum256(data)).MarshalText()
	return string(text[:24])
}
