package gitguard

import (
	"bytes"
	"encoding/binary"
)

const (
	maxIndex    = 512 << 20
	modeGitlink = 0o160000
)

// scanIndex calls visit for each entry of a git index whose hashes have hashSize bytes, and
// returns what follows the entries. Of an index that is cut short, as one is while it is being
// copied, it visits what is there. It returns false if git might read the entries differently.
func scanIndex(index []byte, hashSize int, visit func(name []byte, mode uint32)) (extensions []byte, ok bool) {
	const header, modeAt, hashAt, extended, longName = 12, 24, 40, 0x4000, 0xfff
	if len(index) < header {
		return nil, true
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	if string(index[:4]) != "DIRC" || version < 2 || version > 4 {
		return nil, false
	}
	var name []byte
	rest := index[header:]
	for range count {
		at := hashAt + hashSize + 2
		if len(rest) < at {
			return nil, true
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&extended != 0 {
			at += 2
		}
		// Version 4 says how much of the name before is to be dropped.
		drop := len(name)
		if version == 4 {
			for drop = -1; at < len(rest) && drop <= len(name); {
				b := rest[at]
				if at, drop = at+1, (drop+1)<<7|int(b&0x7f); b < 0x80 {
					break
				}
			}
		}
		if at > len(rest) || drop < 0 {
			return nil, true
		}
		if drop > len(name) {
			return nil, false
		}
		suffix, _, whole := bytes.Cut(rest[at:], []byte{0})
		if name = append(name[:len(name)-drop], suffix...); len(name) > 2*maxPath {
			return nil, false
		}
		visit(name, binary.BigEndian.Uint32(rest[modeAt:]))
		if !whole {
			return nil, true
		}
		if int(flags&longName) != min(len(name), longName) {
			return nil, false
		}
		if at += len(suffix) + 1; version < 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	return rest, true
}

// isSafeIndex reports whether all entries stay in the working tree. Git checks a path when
// it adds it, but `git checkout .` writes ../x or .git/config if the index says so.
func isSafeIndex(index []byte, hashSize int) bool {
	safe := true
	_, ok := scanIndex(index, hashSize, func(name []byte, _ uint32) {
		safe = safe && !bytes.HasPrefix(name, []byte("/"))
		for part := range bytes.SplitSeq(name, []byte("/")) {
			if len(part) > 0 && part[0] == '.' && (string(part) == ".." || bytes.EqualFold(part, []byte(".git"))) {
				safe = false
			}
		}
	})
	// With a table of offsets, git's threads start to read wherever the table says.
	last := index[max(0, len(index)-2*hashSize-12):]
	return ok && safe && (!bytes.Contains(last, []byte("EOIE")) || !bytes.Contains(index, []byte("IEOT")))
}
