package gitbox

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/gitfilter"
	"github.com/agentbox/agentbox/internal/sys/gitlfs"
	"github.com/agentbox/agentbox/internal/wire/filtertable"
)

// An addition is a new blob at a path of a new commit.
type addition struct {
	commit, path string
	blob, before string // before is the first parent's blob at that path, or ""
	attributesOf string // a commit that has the same .gitattributes files
}

func (a addition) refuse(reason error) error {
	return refusal{fmt.Errorf("%q in commit %.12s %w", a.path, a.commit, reason)}
}

// checkFilters refuses new blobs that should have gone through one of the user's filters.
func (im *importer) checkFilters(ctx context.Context, objects map[string]object) error {
	drivers := gitfilter.DriversIn(im.Config)
	if len(drivers) == 0 {
		return nil
	}
	additions, err := im.additions(ctx, objects)
	if err != nil {
		return err
	}
	filters, err := im.filtersOf(ctx, drivers, additions)
	if err != nil {
		return err
	}
	encrypting := drivers.Named(gitfilter.Crypt)
	var wanted []string
	for i, added := range additions {
		if len(filters[i]) > 0 {
			wanted = append(wanted, added.blob)
		} else if len(encrypting) > 0 && added.before != "" {
			wanted = append(wanted, added.blob, added.before)
		}
	}
	heads := map[string][]byte{}
	if err := im.readHeads(ctx, wanted, func(hash string, head []byte) { heads[hash] = head }); err != nil {
		return err
	}
	unfiltered := gitfilter.Unfiltered(im.GitDir)
	for i, added := range additions {
		// An earlier import may have brought the commit that dropped the attribute.
		if len(filters[i]) == 0 && len(encrypting) > 0 && filtertable.IsEncrypted(heads[added.before]) {
			filters[i] = encrypting[:1]
		}
		for _, filter := range filters[i] {
			if err := drivers.Check(filter, heads[added.blob]); err != nil {
				return added.refuse(err)
			}
		}
		if original := unfiltered[added.blob]; original != "" && objects[added.blob].size > 0 {
			return added.refuse(fmt.Errorf("is the unfiltered content of %q", original))
		}
	}
	return nil
}

// additions compares each new commit with its first parent.
func (im *importer) additions(ctx context.Context, objects map[string]object) (additions []addition, err error) {
	out, err := im.ask(ctx, nil, "changes")
	if err != nil {
		return nil, err
	}
	commits, changes, _ := strings.Cut(out, "\x00")
	attributesOf := map[string]string{}
	var commit string
	// A commit's hash is followed by ":MODE MODE HASH HASH STATUS" and a path for each change.
	for fields := strings.Split(changes, "\x00"); len(fields) >= 2; fields = fields[1:] {
		change := strings.Fields(fields[0])
		if len(change) != 5 {
			commit = fields[0]
			continue
		}
		fields = fields[1:]
		if path.Base(fields[0]) == ".gitattributes" {
			attributesOf[commit] = commit
		}
		if added := (addition{commit: commit, path: fields[0], blob: change[3]}); strings.HasPrefix(change[1], "100") && objects[added.blob].kind == "blob" {
			if strings.HasPrefix(change[0], ":100") {
				added.before = change[2]
			}
			additions = append(additions, added)
		}
	}
	for line := range strings.Lines(commits) {
		commit, parent, _ := strings.Cut(strings.TrimSpace(line), " ")
		attributesOf[commit] = cmp.Or(attributesOf[commit], attributesOf[parent], parent, commit)
	}
	for i, added := range additions {
		additions[i].attributesOf = attributesOf[added.commit]
	}
	return additions, nil
}

// filtersOf returns the filters of each addition, by the user's attributes and by its commit's.
func (im *importer) filtersOf(ctx context.Context, drivers gitfilter.Drivers, additions []addition) ([][]string, error) {
	all, byCommit := map[string]bool{}, map[string][]string{}
	for _, added := range additions {
		all[added.path] = true
		byCommit[added.attributesOf] = append(byCommit[added.attributesOf], added.path)
	}
	users, err := drivers.UsersFilters(ctx, im.Repo, slices.Sorted(maps.Keys(all)))
	if err != nil {
		return nil, err
	}
	own := map[string]map[string]string{}
	for commit, paths := range byCommit {
		out, err := im.list(ctx, strings.Join(paths, "\x00")+"\x00", "attributes", commit, cmp.Or(im.Config.Get("core.ignorecase"), "false"))
		if err != nil {
			return nil, err
		}
		own[commit] = map[string]string{}
		drivers.ReadAttributes(out, own[commit])
	}
	filters := make([][]string, len(additions))
	for i, added := range additions {
		for _, filter := range []string{users[added.path], own[added.attributesOf][added.path]} {
			if filter != "" {
				filters[i] = append(filters[i], filter)
			}
		}
	}
	return filters, nil
}

// copyLFS gives the user the LFS objects that new pointers name.
func (im *importer) copyLFS(ctx context.Context, objects map[string]object) error {
	if im.GitDir == "" || !gitfilter.HasLFS(im.GitDir) {
		return nil
	}
	var small []string
	for hash, o := range objects {
		if o.kind == "blob" && o.size <= gitlfs.MaxPointer {
			small = append(small, hash)
		}
	}
	var pointers []gitlfs.Pointer
	if err := im.readHeads(ctx, small, func(_ string, head []byte) {
		if pointer, ok := gitlfs.ParsePointer(head); ok {
			pointers = append(pointers, pointer)
		}
	}); err != nil {
		return err
	}
	err := gitfilter.CopyLFS(im.GitDir, im.Repo, im.Config, pointers)
	if errors.Is(err, gitlfs.ErrDamaged) {
		return refusal{err}
	}
	return err
}

// readHeads calls found with the start of each of the blobs that the quarantine has.
func (im *importer) readHeads(ctx context.Context, blobs []string, found func(hash string, head []byte)) error {
	if len(blobs) == 0 {
		return nil
	}
	slices.Sort(blobs)
	reader, writer := io.Pipe()
	parsed := make(chan error)
	go func() {
		err := parseHeads(bufio.NewReader(reader), found)
		reader.CloseWithError(err)
		parsed <- err
	}()
	err := im.step(ctx, strings.NewReader(strings.Join(slices.Compact(blobs), "\n")+"\n"), writer, "blobs")
	writer.Close()
	return cmp.Or(err, <-parsed)
}

func parseHeads(batch *bufio.Reader, found func(hash string, head []byte)) error {
	for {
		line, err := batch.ReadSlice('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return nil
		} else if err != nil {
			return err
		}
		about := strings.Fields(string(line))
		if len(about) != 3 {
			continue // it is missing
		}
		size, err := strconv.ParseUint(about[2], 10, 62)
		if err != nil {
			return err
		}
		head := make([]byte, min(size, gitfilter.HeadSize))
		if _, err := io.ReadFull(batch, head); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, batch, int64(size)-int64(len(head))+1); err != nil {
			return err
		}
		found(about[0], head)
	}
}
