package checkpoint

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// objects are one folder's packs. They can still be read after the folder's lock is released,
// even if they are collected meanwhile.
type objects struct {
	packs   []*pack // the largest first
	draft   draft
	damaged sync.Map // the hashes of objects that have been found damaged, to be stored again
}

// openPacks opens the packs with those names. A damaged one is as good as missing.
func (o *objects) openPacks(names []string) error {
	for _, name := range names {
		if o.isOpen(name) {
			continue
		}
		p, err := openPack(filepath.Join(o.draft.dir, name))
		if errors.Is(err, errPack) {
			continue
		} else if err != nil {
			return err
		}
		o.packs = append(o.packs, p)
	}
	slices.SortFunc(o.packs, func(a, b *pack) int { return cmp.Compare(b.count(), a.count()) })
	return nil
}

func (o *objects) isOpen(name string) bool {
	return slices.ContainsFunc(o.packs, func(p *pack) bool { return strings.HasSuffix(p.file.Name(), name) })
}

func (o *objects) closePacks() {
	for _, p := range o.packs {
		p.file.Close()
	}
	o.packs = nil
}

func (o *objects) has(h hash) bool {
	if _, damaged := o.damaged.Load(h); damaged {
		return false
	}
	return slices.ContainsFunc(o.packs, func(p *pack) bool { _, found := p.find(h); return found })
}

func (o *objects) put(data []byte) (hash, error) {
	h := hash(sha256.Sum256(data))
	if o.has(h) {
		return h, nil
	}
	return h, o.draft.add(h, data)
}

// commit makes what was put last, and readable by other processes.
func (o *objects) commit() error {
	if o.draft.file == nil {
		return nil
	}
	path, err := o.draft.finish()
	if err != nil {
		return err
	}
	p, err := openPack(path)
	if err == nil {
		o.packs = append(o.packs, p)
	}
	return err
}

var errMissing = errors.New("part of a checkpoint is missing or damaged")

// get returns an object, having checked it against its hash.
func (o *objects) get(h hash) ([]byte, error) {
	if h == (hash{}) {
		return nil, nil
	}
	read := func(from *os.File, at extent) ([]byte, bool) {
		data := make([]byte, at.length)
		_, err := from.ReadAt(data, at.offset)
		return data, err == nil && sha256.Sum256(data) == h
	}
	for _, p := range o.packs {
		if at, found := p.find(h); found {
			if data, whole := read(p.file, at); whole {
				return data, nil
			}
		}
	}
	if at, found := o.draft.find(h); found {
		if data, whole := read(o.draft.file, at); whole {
			return data, nil
		}
	}
	o.damaged.Store(h, true)
	return nil, fmt.Errorf("%w in %s", errMissing, o.draft.dir)
}

func (o *objects) manifest(h hash) (manifest, error) {
	data, err := o.get(h)
	if err != nil {
		return nil, err
	}
	return decodeManifest(data)
}

func (o *objects) putManifest(m manifest) (hash, error) {
	if len(m) == 0 {
		return hash{}, nil
	}
	return o.put(m.encode())
}

// children returns what is in e, which is nothing unless it is a folder.
func (o *objects) children(e entry) (manifest, error) {
	if e.kind != folder {
		return nil, nil
	}
	return o.manifest(e.sum)
}

// piecesOf returns the objects that a file or a link consists of.
func (o *objects) piecesOf(e entry) ([]hash, error) {
	if e.size <= pieceSize {
		return []hash{e.sum}, nil
	}
	list, err := o.get(e.pieces)
	var pieces []hash
	for ; len(list) >= sha256.Size; list = list[sha256.Size:] {
		pieces = append(pieces, hash(list))
	}
	return pieces, err
}

func (o *objects) writeContent(w io.Writer, e entry) error {
	pieces, err := o.piecesOf(e)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		data, err := o.get(piece)
		if err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
	return nil
}

// A lookup finds the entries of one checkpoint by their paths.
type lookup struct {
	objects *objects
	top     entry
	folders map[hash]manifest
	err     error // the first failure, after which its answers are not to be used
}

func (o *objects) lookup(s state) *lookup {
	return &lookup{objects: o, top: s.top(), folders: map[hash]manifest{}}
}

// at returns the entry at path. Below a folder that is not covered, that is the folder's.
func (l *lookup) at(path string) entry {
	e := l.top
	if path == "." {
		return e
	}
	for name := range strings.SplitSeq(path, "/") {
		if e.uncovered() {
			break
		}
		e = l.children(e).find(name)
	}
	return e
}

func (l *lookup) children(e entry) manifest {
	if e.kind != folder {
		return nil
	}
	m, known := l.folders[e.sum]
	if !known {
		var err error
		m, err = l.objects.manifest(e.sum)
		l.folders[e.sum], l.err = m, cmp.Or(l.err, err)
	}
	return m
}
