package clone

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/gitlfs"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// lfsFormat is the version of lfs.json.
const lfsFormat = 1

// lfsStores has a file of its own, which is quick to read at every boot.
type lfsStores struct {
	Version int `json:"version"`
	// Targets has, for each folder of the user's objects, where the filter looks for it.
	Targets map[string]string `json:"targets"`
}

func lfsMounts(dir string) (mounts []agentbox.Mount) {
	var stores lfsStores
	data, _ := os.ReadFile(filepath.Join(dir, "lfs.json"))
	if json.Unmarshal(data, &stores) != nil || stores.Version != lfsFormat {
		return nil
	}
	for _, source := range slices.Sorted(maps.Keys(stores.Targets)) {
		// The repository may have gone, or a link taken its place.
		if now, err := filepath.EvalSymlinks(source); err == nil && now == source {
			mounts = append(mounts, agentbox.Mount{Source: source, Target: stores.Targets[source], Access: agentbox.ReadOnly})
		}
	}
	return mounts
}

// A source is one of the user's repositories, as the host has it.
type source struct {
	gitrepo.Repo
	config gitrepo.Config
	dir    string // from the top
}

func (c *Clone) source(ctx context.Context, dir string) (s source, err error) {
	if s.Repo, err = gitrepo.At(filepath.Join(c.Top(), dir)); err != nil {
		return s, err
	}
	s.dir = dir
	s.config, err = gitrepo.ReadConfig(ctx, s.Repo)
	return s, err
}

// installFilters has git in the clone stand in for the user's filters.
func (c *Clone) installFilters(ctx context.Context, sources []source, marks byName) error {
	var unseen []string
	for name, mark := range marks {
		if mark == hidden {
			unseen = append(unseen, filepath.Join(c.Top(), name))
		}
	}
	stores := lfsStores{lfsFormat, map[string]string{}}
	for _, s := range sources {
		gitDir := filepath.Join(c.path("tree"), s.dir, ".git")
		if !c.isOwnFolder(path.Join(s.dir, ".git")) {
			continue
		}
		from := gitfilter.Source{Repo: s.Repo, Config: s.config, Hidden: unseen}
		if s.Top == c.Top() { // the histories share a folder, so only one has its LFS objects beside it
			from.Objects = path.Join(historyTarget(c.dir), "0")
		}
		mounts, _, err := gitfilter.Install(ctx, from, gitDir)
		if err != nil {
			return err
		}
		for _, m := range mounts {
			// The mount point has to exist, since the histories are read-only.
			if below, ok := strings.CutPrefix(m.Target, historyTarget(c.dir)+"/"); ok {
				if err := os.MkdirAll(filepath.Join(c.path("objects"), below), 0o755); err != nil {
					return err
				}
			}
			stores.Targets[m.Source] = m.Target
		}
	}
	if len(stores.Targets) == 0 {
		return nil
	}
	return atomicfile.WriteJSON(c.path("lfs.json"), stores, 0o600)
}

// isOwnFolder reports whether the clone has that folder, with no link on the way to it.
func (c *Clone) isOwnFolder(name string) (is bool) {
	_ = filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
		dir, err := filetree.Enter(tree, name, nil)
		if is = dir != nil; is {
			dir.Close()
		}
		return err
	})
	return is
}

// pointedAt returns the hash of the content, if a blob is a pointer of Git LFS.
func pointedAt(blob filetree.Side) (hash []byte, ok bool) {
	pointer, ok := gitlfs.ParsePointer(blob.Text)
	hash, _ = hex.DecodeString(pointer.OID)
	return hash, ok
}

// toLFS stores a blob's content as one of the clone's LFS objects, and returns a pointer to it.
func (c *Clone) toLFS(ctx context.Context, g git, e entry) (entry, error) {
	content, err := c.tempFile()
	if err != nil {
		return e, err
	}
	defer content.Close()
	if err := g.stream(ctx, nil, capture.AtMost(content, filetree.MaxFile), `git cat-file blob "$1"`, e.id); err != nil {
		return e, err
	}
	pointer, err := gitlfs.PointerTo(io.NewSectionReader(content, 0, filetree.MaxFile))
	if err != nil {
		return e, err
	}
	if err := filetree.WithRoot(c.path("tree"), func(tree *os.Root) error {
		return pointer.Store(tree, ".git/lfs", io.NewSectionReader(content, 0, filetree.MaxFile))
	}); err != nil {
		return e, err
	}
	e.id, err = g.writeBlob(ctx, []byte(pointer.String()))
	return e, err
}

// tempFile returns a file that has no name.
func (c *Clone) tempFile() (*os.File, error) {
	file, err := os.CreateTemp(c.dir, "temp")
	if err == nil {
		os.Remove(file.Name())
	}
	return file, err
}
