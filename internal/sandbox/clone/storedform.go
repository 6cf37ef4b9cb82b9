package clone

import (
	"context"
	"io"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sys/gitlfs"
	"github.com/agentbox/agentbox/internal/wire/filtertable"
)

// findStoredForms returns the files that the clone has as ciphertext or as an LFS pointer, where
// the user's git would check out the content. Git in the clone leaves a file so if it has no key or no object for it.
func (c *Clone) findStoredForms(ctx context.Context, files map[string]*file) (names []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := files[name]
		kind := storedBy(c.path("tree"), name, f.agents)
		// A new pointer replaces nothing, and the user's git takes it for what it is.
		if kind == "" || kind == gitfilter.LFS && f.users == "" || kind == storedBy(c.Top(), name, f.users) {
			continue
		}
		names = append(names, name)
	}
	byRepository := map[string]map[string]string{}
	for _, name := range names {
		repo, rest := c.state.repositoryOf(name)
		if byRepository[repo.Dir] == nil {
			byRepository[repo.Dir] = map[string]string{}
		}
		byRepository[repo.Dir][rest] = name
	}
	names = nil
	for dir, fullNames := range byRepository {
		user, err := c.source(ctx, dir)
		if err != nil {
			return nil, err
		}
		filters, err := gitfilter.DriversIn(user.config).UsersFilters(ctx, user.Repo, slices.Collect(maps.Keys(fullNames)))
		if err != nil {
			return nil, err
		}
		for rest := range filters {
			names = append(names, fullNames[rest])
		}
	}
	return union(names), nil
}

// storedBy returns the kind of filter whose stored form a file below dir has, or "".
func storedBy(dir, name string, v filetree.Version) (kind gitfilter.Kind) {
	if v == "" || v[0] == filetree.Link {
		return ""
	}
	// A file that cannot be read any more has changed, which stops an apply by itself.
	_ = filetree.WithRoot(dir, func(root *os.Root) error {
		file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		head, err := io.ReadAll(io.NewSectionReader(file, 0, gitfilter.HeadSize))
		if _, isPointer := gitlfs.ParsePointer(head); isPointer {
			kind = gitfilter.LFS
		} else if filtertable.IsEncrypted(head) {
			kind = gitfilter.Crypt
		}
		return err
	})
	return kind
}
