package livegit

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// An index is git's file of that name, as gitformat-index(5) describes it.
type index struct {
	entries []entry // by path, then by stage
	// tree is the cache of the entries' trees, or "". It is wrong once their content changes.
	tree string
	// modified is the file's time. Git reads a file again if its entry is no older than that.
	modified time.Time
}

type entry struct {
	path  string
	stat  string // ten numbers of four bytes, of which the seventh is the mode
	hash  string // as bytes
	flags uint16 // without the path's length and flagExtended
	more  uint16 // the extended flags
}

const (
	statSize   = 40
	modeOffset = 24

	flagExtended = 0x4000
	flagStage    = 0x3000
	flagLength   = 0x0fff

	skipWorktree = 0x4000
	intentToAdd  = 0x2000

	modeFolder  = 0o040000 // in a sparse index
	modeGitlink = 0o160000
)

// newEntry returns an entry whose file git has yet to look at.
func newEntry(path string, v version) entry {
	var stat [statSize]byte
	binary.BigEndian.PutUint32(stat[modeOffset:], v.Mode)
	hash, _ := hex.DecodeString(v.Hash)
	return entry{path: path, stat: string(stat[:]), hash: string(hash)}
}

func (e entry) mode() uint32 { return binary.BigEndian.Uint32([]byte(e.stat[modeOffset:])) }

func (e entry) version() version { return version{e.mode(), hex.EncodeToString([]byte(e.hash))} }

func compareEntries(a, b entry) int {
	return cmp.Or(strings.Compare(a.path, b.path), cmp.Compare(a.flags&flagStage, b.flags&flagStage))
}

func newHash(size int) hash.Hash {
	if size == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// readIndex reads the index at name, whose hashes have hashSize bytes. A missing one is empty.
func (f folder) readIndex(name string, hashSize int) (*index, error) {
	data, modified, err := f.read(name, maxIndex)
	if errors.Is(err, fs.ErrNotExist) {
		return &index{}, nil
	} else if err != nil {
		return nil, err
	}
	x, err := decodeIndex(string(data), hashSize, func(hash string) (string, error) {
		shared, _, err := f.read(strings.TrimSuffix(name, "index")+"sharedindex."+hash, maxIndex)
		return string(shared), err
	})
	if err != nil {
		return nil, fmt.Errorf("read %s/%s: %w", f.Name(), name, err)
	}
	x.modified = modified
	return x, nil
}

var errBadIndex = errors.New("it is no index of git's")

// A cursor takes fields from the front of a text. After it has run out, it gives zeros.
type cursor struct {
	rest  string
	short bool
}

func (c *cursor) take(n int) (field string) {
	if n < 0 || n > len(c.rest) {
		c.rest, c.short = "", true
		return ""
	}
	field, c.rest = c.rest[:n], c.rest[n:]
	return field
}

// number reads a big-endian number of size bytes.
func (c *cursor) number(size int) (n uint64) {
	for _, b := range []byte(c.take(size)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func decodeIndex(data string, hashSize int, readShared func(hash string) (string, error)) (*index, error) {
	c := &cursor{rest: data[:max(0, len(data)-hashSize)]}
	magic, format, count := c.take(4), c.number(4), c.number(4)
	if magic != "DIRC" || format < 2 || format > 4 || count > uint64(len(data)/(statSize+hashSize)) {
		return nil, errBadIndex
	}
	x := &index{entries: make([]entry, count)}
	previous, pathBytes := "", 0
	for i := range x.entries {
		x.entries[i] = c.entry(format, hashSize, previous)
		previous = x.entries[i].path
		if pathBytes += len(previous); c.short || pathBytes > maxIndex {
			return nil, errBadIndex
		}
	}
	for c.rest != "" {
		name := c.take(4)
		content := c.take(int(c.number(4)))
		switch {
		case c.short:
			return nil, errBadIndex
		case name == "TREE":
			x.tree = content
		case name == "link" && readShared != nil:
			if err := x.join(&cursor{rest: content}, hashSize, readShared); err != nil {
				return nil, err
			}
			readShared = nil
		case name != "sdir" && (name[0] < 'A' || name[0] > 'Z'): // only those in capitals may be ignored
			return nil, fmt.Errorf("its extension %q is not known", name)
		}
	}
	if !slices.IsSortedFunc(x.entries, compareEntries) {
		return nil, errBadIndex
	}
	return x, nil
}

func (c *cursor) entry(format uint64, hashSize int, previous string) entry {
	before := len(c.rest)
	e := entry{stat: c.take(statSize), hash: c.take(hashSize), flags: uint16(c.number(2))}
	if e.flags&flagExtended != 0 {
		e.more = uint16(c.number(2))
	}
	e.flags &^= flagExtended | flagLength
	if format < 4 {
		e.path = c.take(strings.IndexByte(c.rest, 0))
		c.take(8 - (before-len(c.rest))%8)
		return e
	}
	// The path is the previous one, less some bytes and with a new end.
	b := c.number(1)
	drop := b & 0x7f
	for b&0x80 != 0 && drop <= uint64(len(previous)) {
		b = c.number(1)
		drop = (drop+1)<<7 | b&0x7f
	}
	if drop > uint64(len(previous)) {
		c.short = true
		return e
	}
	e.path = previous[:len(previous)-int(drop)] + c.take(strings.IndexByte(c.rest, 0))
	c.take(1)
	return e
}

// join adds the entries of the shared index that a split one names in link.
func (x *index) join(link *cursor, hashSize int, readShared func(hash string) (string, error)) error {
	hash := link.take(hashSize)
	if strings.Trim(hash, "\x00") == "" {
		return nil
	}
	data, err := readShared(hex.EncodeToString([]byte(hash)))
	if err != nil {
		return err
	}
	shared, err := decodeIndex(data, hashSize, nil)
	if err != nil {
		return err
	}
	deleted := link.bitmap(len(shared.entries))
	replaced := link.bitmap(len(shared.entries))
	var joined []entry
	for i, e := range shared.entries {
		if replaced[i] {
			if len(x.entries) == 0 {
				return errBadIndex
			}
			x.entries[0].path = e.path
			e, x.entries = x.entries[0], x.entries[1:]
		}
		if !deleted[i] {
			joined = append(joined, e)
		}
	}
	x.entries = append(joined, x.entries...)
	slices.SortStableFunc(x.entries, compareEntries)
	return nil
}

// bitmap reads the first n bits of an EWAH bitmap: runs of equal words, each followed by plain words.
func (c *cursor) bitmap(n int) []bool {
	bits := make([]bool, 0, n)
	c.take(4)
	words := &cursor{rest: c.take(int(c.number(4)) * 8)}
	c.take(4)
	for words.rest != "" {
		marker := words.number(8)
		for run := marker >> 1 & (1<<32 - 1) * 64; run > 0 && len(bits) < n; run-- {
			bits = append(bits, marker&1 != 0)
		}
		for plain := marker >> 33; plain > 0 && words.rest != ""; plain-- {
			word := words.number(8)
			for i := 0; i < 64 && len(bits) < n; i++ {
				bits = append(bits, word>>i&1 != 0)
			}
		}
	}
	return bits[:n]
}

func (x *index) encode(hashSize int) []byte {
	be := binary.BigEndian
	format := uint32(2)
	if slices.ContainsFunc(x.entries, func(e entry) bool { return e.more != 0 }) {
		format = 3
	}
	data := append(make([]byte, 0, 128*len(x.entries)), "DIRC"...)
	data = be.AppendUint32(be.AppendUint32(data, format), uint32(len(x.entries)))
	for _, e := range x.entries {
		start := len(data)
		data = append(append(data, e.stat...), e.hash...)
		flags := e.flags | uint16(min(len(e.path), flagLength))
		if e.more == 0 {
			data = be.AppendUint16(data, flags)
		} else {
			data = be.AppendUint16(be.AppendUint16(data, flags|flagExtended), e.more)
		}
		data = append(data, e.path...)
		data = append(data, make([]byte, 8-(len(data)-start)%8)...)
	}
	if x.tree != "" {
		data = append(be.AppendUint32(append(data, "TREE"...), uint32(len(x.tree))), x.tree...)
	}
	sum := newHash(hashSize)
	sum.Write(data)
	return sum.Sum(data)
}

func (f folder) writeIndex(x *index, hashSize int) error {
	return f.writeAs("index", x.encode(hashSize), 0o644, x.modified)
}
