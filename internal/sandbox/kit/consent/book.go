package consent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/jsonfile"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	formatVersion = 1
	maxBook       = 64 << 20
)

// A Book is the file of what the user has agreed to.
type Book string

// In returns the book that belongs in agentbox's configuration folder.
func In(config string) Book { return Book(filepath.Join(config, "approvals.json")) }

// A Request is what one kit asks for.
type Request struct {
	Kit string
	// Source is where the kit comes from, whatever its version. Approvals belong to it.
	Source string
	// Image says that Kit names an image of the user's own.
	Image  bool
	Grants []Grant
	// Lifted are denials that the kit had when it was approved, and has no longer.
	Lifted []Grant
}

type contents struct {
	Version int                `json:"version"`
	Kits    map[string][]Grant `json:"kits"`
}

// Unapproved returns as much of the requests as goes beyond what was approved.
func (b Book) Unapproved(requests []Request) ([]Request, error) {
	if !slices.ContainsFunc(requests, func(r Request) bool { return r.Grants != nil }) {
		return nil, nil
	}
	book, err := b.read()
	if err != nil {
		return nil, err
	}
	var open []Request
	for _, r := range requests {
		approved := book.Kits[r.Source]
		more := Request{Kit: r.Kit, Source: r.Source, Image: r.Image}
		for _, g := range r.Grants {
			if g.Kind != Deny && !covered(approved, g) {
				more.Grants = append(more.Grants, g)
			}
		}
		for _, g := range approved {
			if g.Kind == Deny && !covered(r.Grants, g) {
				more.Lifted = append(more.Lifted, g)
			}
		}
		if more.Grants != nil || more.Lifted != nil {
			open = append(open, more)
		}
	}
	return open, nil
}

func covered(by []Grant, g Grant) bool {
	return slices.Contains(by, g) || slices.ContainsFunc(by, func(wide Grant) bool { return wide.covers(g) })
}

// Approve adds what the requests allow to the book, and replaces what they deny.
func (b Book) Approve(ctx context.Context, requests []Request) error {
	if err := os.MkdirAll(filepath.Dir(string(b)), 0o700); err != nil {
		return err
	}
	lock, err := filelock.Lock(ctx, string(b)+".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	book, err := b.read()
	if err != nil {
		return err
	}
	for _, r := range requests {
		earlier := book.Kits[r.Source]
		// What was allowed only together with a denial is forgotten with it.
		if slices.ContainsFunc(earlier, func(g Grant) bool { return g.Kind == Deny && !covered(r.Grants, g) }) {
			earlier = nil
		}
		if book.Kits[r.Source] = distinct(append(earlier, r.Grants...)); book.Kits[r.Source] == nil {
			delete(book.Kits, r.Source)
		}
	}
	return atomicfile.WriteJSON(string(b), book, 0o600)
}

func (b Book) read() (contents, error) {
	book := contents{Version: formatVersion}
	data, err := textfile.Read(string(b), maxBook)
	if err == nil {
		err = jsonfile.Unmarshal(data, &book)
	}
	if err == nil {
		err = book.check()
	}
	switch {
	case book.Version > formatVersion:
		return book, fmt.Errorf("read %s: %w", b, fault.ErrNewer)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return book, fault.Hint(fault.Inputf("read %s: %w", b, err), "remove the file to be asked about every kit again")
	case book.Kits == nil:
		book.Kits = map[string][]Grant{}
	}
	return book, nil
}

// check refuses a misspelt kind. Were it a denial's, a kit could drop that unasked.
func (c contents) check() error {
	for source, grants := range c.Kits {
		for _, g := range grants {
			if labels[g.Kind] == "" {
				return fmt.Errorf("%.80q has a grant of the unknown kind %.40q", source, g.Kind)
			}
		}
	}
	return nil
}
