package clone

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

const (
	plainMode      = "100644"
	executableMode = "100755"
	linkMode       = "120000"
	gitlinkMode    = "160000"
)

// An entry is a file in a commit. The zero entry stands for none.
type entry struct{ mode, id string }

func (e entry) isBlob() bool { return e != entry{} && e.mode != gitlinkMode }

func (e entry) kind() byte {
	switch e.mode {
	case executableMode:
		return filetree.Executable
	case linkMode:
		return filetree.Link
	}
	return filetree.Plain
}

func parseEntry(mode, id string) (entry, error) {
	switch {
	case mode == "000000":
		return entry{}, nil
	case len(mode) != 6 || strings.Trim(mode, "01234567") != "" || !gitrepo.IsHash(id):
		return entry{}, unexpected(mode + " " + id)
	}
	return entry{mode, id}, nil
}

// tree returns the files of a commit or a tree, which may be "".
func (g git) tree(ctx context.Context, commit string) (map[string]entry, error) {
	entries := map[string]entry{}
	if commit == "" {
		return entries, nil
	}
	records, err := g.records(ctx, "", `git ls-tree -r -z --full-tree "$1"`, commit)
	if err != nil {
		return nil, err
	}
	for _, record := range records {
		about, name, _ := strings.Cut(record, "\t")
		fields := strings.Fields(about)
		if len(fields) != 3 {
			return nil, unexpected(record)
		}
		if entries[name], err = parseEntry(fields[0], fields[2]); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// A delta has, for each file that differs between two trees, its old entry and its new one.
type delta map[string]struct{ old, new entry }

// parseDeltas reads git's raw format. A commit's hash begins a new delta.
func parseDeltas(records []string) (deltas []delta, _ error) {
	for len(records) > 0 {
		if gitrepo.IsHash(records[0]) {
			deltas, records = append(deltas, delta{}), records[1:]
			continue
		}
		fields := strings.Fields(strings.TrimPrefix(records[0], ":"))
		if len(fields) != 5 || len(records) < 2 || len(deltas) == 0 || records[1] == "" {
			return nil, unexpected(records[0])
		}
		before, err := parseEntry(fields[0], fields[2])
		if err != nil {
			return nil, err
		}
		after, err := parseEntry(fields[1], fields[3])
		if err != nil {
			return nil, err
		}
		deltas[len(deltas)-1][records[1]] = struct{ old, new entry }{before, after}
		records = records[2:]
	}
	return deltas, nil
}

const (
	rawDiff   = `-r -z --no-renames --no-abbrev --ignore-submodules=none`
	emptyTree = `$(git hash-object -t tree /dev/null)`
)

// deltaFrom returns the delta that a script prints in git's raw format.
func (g git) deltaFrom(ctx context.Context, script string, args ...string) (delta, error) {
	records, err := g.records(ctx, "", script, args...)
	if err != nil {
		return nil, err
	}
	deltas, err := parseDeltas(append([]string{strings.Repeat("0", 40)}, records...))
	if err != nil {
		return nil, err
	}
	return deltas[0], nil
}

// compare returns how two commits differ. Either may be "".
func (g git) compare(ctx context.Context, from, to string) (delta, error) {
	return g.deltaFrom(ctx, `git diff-tree `+rawDiff+` "${1:-`+emptyTree+`}" "${2:-`+emptyTree+`}"`, from, to)
}

// staged returns how the index differs from HEAD. A file with conflicts has no new entry.
func (g git) staged(ctx context.Context) (delta, error) {
	return g.deltaFrom(ctx, `git diff-index --cached --ita-invisible-in-index `+rawDiff+` "$(git rev-parse --quiet --verify HEAD || echo `+emptyTree+`)"`)
}

// blobs calls visit with the content of each of the entries that is a blob, by its key.
func (g git) blobs(ctx context.Context, entries map[string]entry, visit func(key string, blob filetree.Side)) error {
	var keys, ids []string
	for key, e := range entries {
		if e.isBlob() {
			keys, ids = append(keys, key), append(ids, e.id)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	out, in := io.Pipe()
	var group errgroup.Group
	group.Go(func() error {
		err := g.stream(ctx, strings.NewReader(terminated(ids, "\n")), in, `git cat-file --batch='%(objectsize)'`)
		in.CloseWithError(err)
		return err
	})
	answers := bufio.NewReader(out)
	for _, key := range keys {
		blob, err := readBlob(answers, entries[key].kind())
		if err != nil {
			out.CloseWithError(err)
			_ = group.Wait()
			return fmt.Errorf("read blob %s: %w", entries[key].id, err)
		}
		visit(key, blob)
	}
	out.Close()
	return group.Wait()
}

// readBlob reads one answer of `git cat-file --batch`. A partial clone may lack the blob.
func readBlob(answers *bufio.Reader, kind byte) (blob filetree.Side, _ error) {
	line, err := answers.ReadSlice('\n')
	if err != nil {
		return blob, err
	}
	if bytes.HasSuffix(line, []byte(" missing\n")) {
		return filetree.Side{Version: filetree.NewVersion(kind, nil), Large: true}, nil
	}
	size, err := strconv.ParseInt(string(line[:len(line)-1]), 10, 64)
	if err != nil || size < 0 || size > filetree.MaxFile {
		return blob, unexpected(string(line))
	}
	var (
		text bytes.Buffer
		hash = sha256.New()
		to   = io.MultiWriter(hash, &text)
	)
	if blob.Large = size > filetree.MaxText; blob.Large {
		to = hash
	}
	if _, err := io.CopyN(to, answers, size); err != nil {
		return blob, err
	}
	blob.Version, blob.Text = filetree.NewVersion(kind, hash.Sum(nil)), text.Bytes()
	_, err = answers.Discard(1)
	return blob, err
}

// blob returns the content of one entry.
func (g git) blob(ctx context.Context, e entry) (s filetree.Side, err error) {
	err = g.blobs(ctx, map[string]entry{"": e}, func(_ string, blob filetree.Side) { s = blob })
	return s, err
}

// files calls visit with what a commit has of each of the names, which may be nothing.
func (g git) files(ctx context.Context, commit string, names []string, visit func(name string, blob filetree.Side)) error {
	if len(names) == 0 {
		return nil
	}
	tree, err := g.tree(ctx, commit)
	if err != nil {
		return err
	}
	entries := map[string]entry{}
	for _, name := range names {
		if entries[name] = tree[name]; !tree[name].isBlob() {
			visit(name, filetree.Side{})
		}
	}
	return g.blobs(ctx, entries, visit)
}

func (g git) writeBlob(ctx context.Context, text []byte) (string, error) {
	return g.hash(ctx, string(text), `git hash-object -w --stdin`)
}

// indexInfo returns the input that makes `git update-index -z --index-info` set entries. sample is any hash.
func indexInfo(entries map[string]entry, sample string) string {
	var removals, others strings.Builder
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if e := entries[name]; e == (entry{}) {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", strings.Repeat("0", len(sample)), name)
		} else {
			fmt.Fprintf(&others, "%s %s\t%s\x00", e.mode, e.id, name)
		}
	}
	return removals.String() + others.String()
}

// writeTree returns the tree of a commit or tree, with some entries replaced.
func (g git) writeTree(ctx context.Context, from string, entries map[string]entry) (string, error) {
	return g.hash(ctx, indexInfo(entries, from), `export GIT_INDEX_FILE=~/index; rm -f ~/index
		git read-tree "$1"; git update-index -z --index-info; git write-tree`, from)
}
