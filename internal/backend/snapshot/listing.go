package snapshot

import (
	"encoding/binary"
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

var errDamaged = errors.New("the stored copy is damaged")

// self stands for the user or group that takes or restores a snapshot, whose id
// differs between user namespaces.
const self = -1

// An entry is one name in a folder.
type entry struct {
	name string
	attributes
	// inode and changed (the ctime) tell that a file is the same as it was without
	// reading it. The latter is 0 if a change might not show in it.
	inode, changed int64
	linked         bool   // the inode has other names
	sparse         bool   // the file has holes
	target         string // of a symbolic link
	xattrs         string // names and values in turn, each as by appendText
	content        extent // of a file, or a folder's listing
}

type attributes struct {
	mode, uid, gid, device int64
	seconds, nanoseconds   int64 // of the last modification
}

// An extent is a part of a pack. The sum is its CRC-32C, unless the pack is large.
type extent struct {
	pack                uint64
	offset, length, sum int64
}

func (e *entry) is(kind int64) bool { return e.mode&unix.S_IFMT == kind }

// large reports whether the content is a pack by itself, which a file system may share with the file.
func (e *entry) large() bool { return e.is(unix.S_IFREG) && e.content.length >= largeFile }

func (e *entry) numbers() [11]*int64 {
	return [...]*int64{
		&e.mode, &e.uid, &e.gid, &e.device, &e.seconds, &e.nanoseconds, &e.inode, &e.changed,
		&e.content.offset, &e.content.length, &e.content.sum,
	}
}

const linkedFlag, sparseFlag = 1, 2

func appendListing(b []byte, entries []entry) []byte {
	b = binary.AppendVarint(b, int64(len(entries)))
	for i := range entries {
		e := &entries[i]
		b = appendText(appendText(appendText(b, e.name), e.target), e.xattrs)
		for _, n := range e.numbers() {
			b = binary.AppendVarint(b, *n)
		}
		var flags int64
		if e.linked {
			flags |= linkedFlag
		}
		if e.sparse {
			flags |= sparseFlag
		}
		b = binary.AppendVarint(binary.AppendVarint(b, int64(e.content.pack)), flags)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// decodeListing refuses names that are out of order, or that could lead out of their folder.
func decodeListing(data []byte) ([]entry, error) {
	d := newDecoder(data)
	count := d.number()
	if count < 0 || count > int64(len(data)/16) { // no entry is shorter
		return nil, errDamaged
	}
	entries := make([]entry, count)
	for i := range entries {
		e := &entries[i]
		e.name, e.target, e.xattrs = d.text(), d.text(), d.text()
		for _, n := range e.numbers() {
			*n = d.number()
		}
		e.content.pack = uint64(d.number())
		flags := d.number()
		e.linked, e.sparse = flags&linkedFlag != 0, flags&sparseFlag != 0
		if e.name == "" || e.name == "." || e.name == ".." || strings.Contains(e.name, "/") ||
			i > 0 && e.name <= entries[i-1].name || e.content.offset < 0 || e.content.length < 0 {
			return nil, errDamaged
		}
	}
	if d.failed || d.more() {
		return nil, errDamaged
	}
	return entries, nil
}

// A decoder returns zero values once it has failed.
type decoder struct {
	data   []byte
	texts  string // the same bytes, so that a text needs no copy of its own
	at     int
	failed bool
}

func newDecoder(data []byte) *decoder { return &decoder{data: data, texts: string(data)} }

func (d *decoder) more() bool { return d.at < len(d.data) }

func (d *decoder) fail() { d.failed, d.at = true, len(d.data) }

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.data[d.at:])
	if d.at += size; size <= 0 {
		d.fail()
	}
	return n
}

func (d *decoder) text() string {
	length := d.number()
	if length < 0 || length > int64(len(d.data)-d.at) {
		d.fail()
		return ""
	}
	d.at += int(length)
	return d.texts[d.at-int(length) : d.at]
}
