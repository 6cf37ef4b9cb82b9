package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// A hash names an object by its content. The zero hash is that of an empty manifest.
type hash [sha256.Size]byte

func (h hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

func (h *hash) UnmarshalText(text []byte) error {
	if len(text) != 2*len(h) {
		return errors.New("a hash has the wrong length")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

type kind byte

const (
	absent kind = iota
	file
	link
	folder
	// The rest are not covered.
	skipped    // hidden, generated, or the git folder of one of the user's repositories
	tooLarge   // for the limits or the disk
	unreadable // by this user
	special    // a socket, a pipe or a device
)

// pieceSize is the size of the objects that a larger file is cut into, so that the versions of
// a file share what has not changed.
const pieceSize = 1 << 20

// An entry is one name in a folder's manifest.
type entry struct {
	name   string
	kind   kind
	mode   uint16
	size   int64
	sum    hash // of a file's content, a link's target or a folder's manifest
	pieces hash // of the list of the pieces' hashes, for a file over pieceSize
	stamp  stamp
}

// A stamp changes whenever its file does. A sandbox can set mtime, but not ctime.
type stamp struct {
	mtime, ctime int64
	inode        uint64
}

func (e entry) uncovered() bool  { return e.kind >= skipped }
func (e entry) hasContent() bool { return e.kind == file || e.kind == link }

// same reports whether nothing differs, leaving aside what is inside a folder.
func (e entry) same(other entry) bool {
	switch {
	case e.kind != other.kind || e.mode != other.mode:
		return false
	case e.hasContent():
		return e.sum == other.sum
	}
	return e.stamp.mtime == other.stamp.mtime && e.size == other.size
}

func (e entry) version() filetree.Version {
	switch {
	case e.kind == link:
		return filetree.NewVersion(filetree.Link, e.sum[:])
	case e.kind != file:
		return ""
	case e.mode&0o100 != 0:
		return filetree.NewVersion(filetree.Executable, e.sum[:])
	}
	return filetree.NewVersion(filetree.Plain, e.sum[:])
}

// A manifest lists one folder, in order of name.
type manifest []entry

func (m manifest) find(name string) entry {
	if i, found := slices.BinarySearchFunc(m, name, func(e entry, name string) int { return strings.Compare(e.name, name) }); found {
		return m[i]
	}
	return entry{}
}

// encode writes, for each entry: its name, a zero byte, the kind, the mode, and then the
// fields that the kind has. Numbers are little-endian.
func (m manifest) encode() []byte {
	data := make([]byte, 0, 96*len(m))
	for _, e := range m {
		data = append(append(data, e.name...), 0, byte(e.kind))
		data = binary.LittleEndian.AppendUint16(data, e.mode)
		if e.kind != folder {
			for _, n := range [...]uint64{uint64(e.size), uint64(e.stamp.mtime), uint64(e.stamp.ctime), e.stamp.inode} {
				data = binary.LittleEndian.AppendUint64(data, n)
			}
		}
		if !e.uncovered() {
			data = append(data, e.sum[:]...)
		}
		if e.kind == file && e.size > pieceSize {
			data = append(data, e.pieces[:]...)
		}
	}
	return data
}

var errManifest = errors.New("a manifest is damaged")

func decodeManifest(data []byte) (manifest, error) {
	m := make(manifest, 0, len(data)/80+1)
	text := string(data) // which all the names share
	short := false
	var zeros [sha256.Size]byte
	next := func(n int) (field []byte) {
		if short = short || len(data) < n; short {
			return zeros[:n]
		}
		field, data = data[:n], data[n:]
		return field
	}
	for len(data) > 0 {
		name, _, ended := strings.Cut(text[len(text)-len(data):], "\x00")
		if !ended || name == "" || name == "." || name == ".." || strings.Contains(name, "/") || len(m) > 0 && name <= m[len(m)-1].name {
			return nil, errManifest
		}
		data = data[len(name)+1:]
		head := next(3)
		e := entry{name: name, kind: kind(head[0]), mode: binary.LittleEndian.Uint16(head[1:])}
		if e.kind != folder {
			numbers, number := next(32), binary.LittleEndian.Uint64
			e.size, e.stamp = int64(number(numbers)), stamp{int64(number(numbers[8:])), int64(number(numbers[16:])), number(numbers[24:])}
		}
		if !e.uncovered() {
			e.sum = hash(next(sha256.Size))
		}
		if e.kind == file && e.size > pieceSize {
			e.pieces = hash(next(sha256.Size))
		}
		if short || e.kind == absent || e.kind > special || e.size < 0 {
			return nil, errManifest
		}
		m = append(m, e)
	}
	return m, nil
}
