package gitfilter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/wire/filtertable"
)

// maxCopied limits the bytes that one Install adds to the table's copies.
const maxCopied = 1 << 30

// A trackedFile is an entry of the user's index.
type trackedFile struct {
	path, stored, filter string
	// The working file had this time and size when git last found it unchanged.
	modified time.Time
	size     int64
}

// A version is one blob at one path.
type version struct{ path, stored string }

// updateTable adds the user's unchanged files to the table, and returns all the files
// whose filter cannot run in a sandbox.
func updateTable(ctx context.Context, s Source, drivers Drivers, private folder) (files []trackedFile, notes []string, err error) {
	table, _ := filtertable.Read(private.Root) // one that the sandbox has broken starts again
	if table, err = withdraw(s, drivers, private, table); err != nil || len(drivers.Named(Crypt, Other)) == 0 {
		return nil, nil, err
	}
	if files, err = filteredFiles(ctx, s.Repo, drivers, table); err != nil || len(files) == 0 {
		return nil, nil, err
	}
	tree, err := openFolder(s.Repo.Top)
	if err != nil {
		return nil, nil, err
	}
	defer tree.Close()
	known, wasReadable := map[version]string{}, map[string]bool{}
	for _, entry := range table.Entries {
		known[version{string(entry.Path), entry.Stored}] = entry.Content
		wasReadable[string(entry.Path)] = true
	}
	copied := 0
	for _, file := range files {
		had := known[version{file.path, file.stored}]
		if had != "" && had != file.stored && drivers[file.filter] == Crypt || !s.shows(file.path) || s.isBehindLink(file.path) {
			continue
		}
		content, info, err := tree.read(file.path, filtertable.MaxFile)
		if err != nil || copied+len(content) > maxCopied {
			continue // git inside keeps the stored blob for as long as the file is not touched
		}
		hash := filtertable.BlobHash(file.stored, content)
		switch {
		case hash == had:
			continue
		case hash == file.stored && drivers[file.filter] == Crypt && filtertable.IsEncrypted(content) && wasReadable[file.path]:
			notes = append(notes, fmt.Sprintf("Git in the sandbox has no key, so it checked out %s encrypted. To decrypt it, delete it and check it out again.",
				fault.Printable(filepath.Join(s.Repo.Top, file.path))))
		case hash == file.stored || !isUnchanged(s.Repo, drivers[file.filter], file, content, info):
			continue
		default:
			copied += len(content)
			if err := private.write(path.Join(filtertable.Copies, hash), content); err != nil {
				return nil, nil, err
			}
		}
		table.Entries = slices.DeleteFunc(table.Entries, func(e filtertable.Entry) bool {
			return had != "" && e.Stored == file.stored && string(e.Path) == file.path
		})
		table.Entries = append(table.Entries, filtertable.Entry{Path: []byte(file.path), Filter: file.filter, Content: hash, Stored: file.stored})
	}
	return files, notes, writeTable(private, table)
}

func writeTable(private folder, table filtertable.Table) error {
	encoded, err := json.Marshal(table)
	if err != nil {
		return err
	}
	return private.write(filtertable.File, encoded)
}

// withdraw deletes what the table has of files that have been hidden since, or whose filter the
// user has removed, as `git-crypt lock` does.
func withdraw(s Source, drivers Drivers, private folder, table filtertable.Table) (filtertable.Table, error) {
	var kept []filtertable.Entry
	needed := map[string]bool{}
	for _, entry := range table.Entries {
		if drivers[entry.Filter] != "" && s.shows(string(entry.Path)) {
			kept, needed[entry.Content] = append(kept, entry), true
		}
	}
	if len(kept) == len(table.Entries) {
		return table, nil
	}
	for _, entry := range table.Entries {
		if gitrepo.IsHash(entry.Content) && !needed[entry.Content] {
			if err := private.RemoveAll(path.Join(filtertable.Copies, entry.Content)); err != nil {
				return table, err
			}
		}
	}
	table.Entries = kept
	return table, writeTable(private, table)
}

// isUnchanged reports whether the file's filter would turn content into the stored blob.
func isUnchanged(repo gitrepo.Repo, kind Kind, file trackedFile, content []byte, info fs.FileInfo) bool {
	if kind == Crypt {
		if key, ok := readCryptKey(repo, file.filter); ok {
			return filtertable.BlobHash(file.stored, key.encrypt(content)) == file.stored
		}
	}
	return info.Size() == file.size && info.ModTime().Equal(file.modified)
}

// shows reports whether the sandbox sees a path of the working tree.
func (s Source) shows(name string) bool {
	name = filepath.Join(s.Repo.Top, name)
	holds := func(dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }
	return (len(s.Folders) == 0 || slices.ContainsFunc(s.Folders, holds)) && !slices.ContainsFunc(s.Hidden, holds)
}

// isBehindLink is true for a path that may lead to a file that the sandbox does not see.
func (s Source) isBehindLink(name string) bool {
	name = filepath.Join(s.Repo.Top, name)
	resolved, _ := filepath.EvalSymlinks(name)
	return resolved != name
}

// filteredFiles lists the user's files that are under a filter other than Git LFS, or that
// still have the blob that they had under one.
func filteredFiles(ctx context.Context, repo gitrepo.Repo, drivers Drivers, table filtertable.Table) ([]trackedFile, error) {
	var pathspec []string
	if len(table.Entries) == 0 {
		pathspec = []string{":(exclude,attr:!filter)"}
	}
	files, err := listIndex(ctx, repo, pathspec)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(files))
	for i, file := range files {
		paths[i] = file.path
	}
	filters, err := drivers.UsersFilters(ctx, repo, paths)
	if err != nil {
		return nil, err
	}
	earlier := map[version]string{}
	for _, entry := range table.Entries {
		earlier[version{string(entry.Path), entry.Stored}] = entry.Filter
	}
	for i, file := range files {
		files[i].filter = cmp.Or(filters[file.path], earlier[version{file.path, file.stored}])
	}
	return slices.DeleteFunc(files, func(f trackedFile) bool { return drivers[f.filter] == "" || drivers[f.filter] == LFS }), nil
}

// listIndex returns the regular files of the user's index that are not in conflict.
func listIndex(ctx context.Context, repo gitrepo.Repo, pathspec []string) (files []trackedFile, err error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	out, err := gitrepo.Output(gitrepo.Query(ctx, repo, append([]string{"ls-files", "-z", "--stage", "--debug", "--"}, pathspec...)...))
	if err != nil {
		return nil, err
	}
	// An entry is "MODE HASH STAGE\tPATH\x00", and lines for ctime, mtime, dev, uid and size.
	for rest := string(out); rest != ""; {
		entry, details, _ := strings.Cut(rest, "\x00")
		about, name, _ := strings.Cut(entry, "\t")
		fields, lines := strings.Fields(about), strings.SplitN(details, "\n", 6)
		if len(fields) != 3 || len(lines) != 6 {
			return nil, fmt.Errorf("git listed %.80q, which is no entry of an index", rest)
		}
		rest = lines[5]
		if strings.HasPrefix(fields[0], "100") && fields[2] == "0" {
			seconds, nanoseconds, _ := strings.Cut(strings.TrimPrefix(lines[1], "  mtime: "), ":")
			size, _, _ := strings.Cut(strings.TrimPrefix(lines[4], "  size: "), "\t")
			files = append(files, trackedFile{path: name, stored: fields[1], modified: time.Unix(number(seconds), number(nanoseconds)), size: number(size)})
		}
	}
	return files, nil
}

// number returns 0 for what is none, which makes a file count as changed.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

// Unfiltered returns the paths of the filtered files that a sandbox has seen, by the hash that
// each would have if it were stored without its filter.
func Unfiltered(gitDir string) map[string]string {
	private, err := openFolder(gitDir)
	if err != nil {
		return nil
	}
	defer private.Close()
	table, _ := filtertable.Read(private.Root)
	paths := map[string]string{}
	for _, entry := range table.Entries {
		if entry.Content != entry.Stored {
			paths[entry.Content] = string(entry.Path)
		}
	}
	return paths
}
