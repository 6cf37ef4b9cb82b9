package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// A state's Git manifest has two entries for each repository, with these names.
func indexName(repo gitrepo.Repo) string { return folderKey(repo.GitDir) + ".index" }
func refsName(repo gitrepo.Repo) string  { return folderKey(repo.GitDir) + ".refs" }

// putRepos stores the HEAD, the branches and the index of each repository that still exists.
func (o *objects) putRepos(ctx context.Context, repos []gitrepo.Repo, last state) (hash, error) {
	before, _ := o.manifest(last.Git) // without which every index is read
	var m manifest
	for _, repo := range repos {
		refs, err := readBranches(repo)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return hash{}, err
		}
		var lines []byte
		for _, name := range slices.Sorted(maps.Keys(refs)) {
			lines = fmt.Appendf(lines, "%s %s\n", name, refs[name])
		}
		sum, err := o.put(lines)
		if err != nil {
			return hash{}, err
		}
		m = append(m, entry{name: refsName(repo), kind: file, sum: sum})
		index, err := o.putIndex(ctx, repo, before.find(indexName(repo)))
		if err != nil {
			return hash{}, fmt.Errorf("read the index in %s: %w", repo.GitDir, err)
		}
		if index.kind == file {
			m = append(m, index)
		}
	}
	slices.SortFunc(m, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return o.putManifest(slices.CompactFunc(m, func(a, b entry) bool { return a.name == b.name }))
}

func readBranches(repo gitrepo.Repo) (gitrepo.Refs, error) {
	refs, err := gitrepo.ReadRefs(repo)
	maps.DeleteFunc(refs, func(name, _ string) bool { return name != "HEAD" && !strings.HasPrefix(name, "refs/heads/") })
	return refs, err
}

func (o *objects) putIndex(ctx context.Context, repo gitrepo.Repo, old entry) (entry, error) {
	e := entry{name: repo.GitDir + "/index"}
	var stat unix.Stat_t
	if err := statAt(unix.AT_FDCWD, e.name, &stat); errors.Is(err, fs.ErrNotExist) {
		return entry{}, nil
	} else if err != nil {
		return entry{}, err
	}
	if e.describe(&stat); e.kind != file {
		return entry{}, nil
	}
	// Git replaces the index and never rewrites it, so its stamp needs no time to settle.
	if e.stamp == old.stamp && e.size == old.size {
		return old, nil
	}
	err := o.putEntry(ctx, unix.AT_FDCWD, &e)
	e.name = indexName(repo)
	return e, err
}

// A repoState is what a checkpoint has of one repository.
type repoState struct {
	refs  gitrepo.Refs // nil if it has nothing
	index entry
}

func (o *objects) repoState(s state, repo gitrepo.Repo) (r repoState, err error) {
	m, err := o.manifest(s.Git)
	if err != nil || m.find(refsName(repo)).kind == absent {
		return r, err
	}
	lines, err := o.get(m.find(refsName(repo)).sum)
	r = repoState{gitrepo.Refs{}, m.find(indexName(repo))}
	for line := range strings.Lines(string(lines)) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		r.refs[name] = value
	}
	return r, err
}

// movedRefs returns the names of the refs that differ, in order.
func movedRefs(a, b gitrepo.Refs) []string {
	if a == nil || b == nil {
		return nil
	}
	return differing(a, b)
}

// differing returns the keys whose values differ, in order.
func differing(a, b map[string]string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	names = slices.DeleteFunc(names, func(name string) bool { return a[name] == b[name] })
	slices.Sort(names)
	return slices.Compact(names)
}
