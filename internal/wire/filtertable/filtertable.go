// Package filtertable is what the host tells git in a sandbox about the files whose filter,
// such as git-crypt's, cannot run there: which content stands for which stored blob.
package filtertable

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // git names objects by it
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// The table's place in a private git folder, and its limits.
const (
	Dir  = "agentbox-filters"
	File = Dir + "/table.json"
	// Copies holds each entry's content, under its Content as the name.
	Copies = Dir + "/content"

	Version = 1
	// MaxFile is the size of the largest file that gets an entry.
	MaxFile  = 64 << 20
	maxTable = 64 << 20
)

// CryptHeader starts every blob that git-crypt has encrypted.
const CryptHeader = "\x00GITCRYPT\x00"

// Changed is what git compares with the stored blob of a file that has no entry. It is in
// no commit that the host takes.
const Changed = "agentbox: this file has changed, and its filter runs only outside the sandbox\n"

// A Table lists the versions of filtered files that the host has seen checked out.
type Table struct {
	Version int     `json:"version"`
	Entries []Entry `json:"entries"`
}

// An Entry says that a filter turns some content into some blob.
type Entry struct {
	Path    []byte `json:"path"`
	Filter  string `json:"filter"`
	Content string `json:"content"` // the hash that the content would have as a blob
	Stored  string `json:"stored"`
}

// Read returns the table of a private git folder, which is empty if there is none.
func Read(gitDir *os.Root) (Table, error) {
	table := Table{Version: Version}
	f, err := gitDir.OpenFile(File, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return table, nil
	} else if err != nil {
		return table, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return table, fmt.Errorf("%s is not a regular file", File)
	}
	var read Table
	if err := json.NewDecoder(io.LimitReader(f, maxTable)).Decode(&read); err != nil {
		return table, fmt.Errorf("read %s: %w", File, err)
	}
	if read.Version != Version {
		return table, fmt.Errorf("read %s: format %d is not known", File, read.Version)
	}
	return read, nil
}

// BlobHash returns git's name for a blob, in a repository whose hashes look like example.
func BlobHash(example string, content []byte) string {
	sum := sha1.New() //nolint:gosec // as above
	if len(example) == 2*sha256.Size {
		sum = sha256.New()
	}
	fmt.Fprintf(sum, "blob %d\x00", len(content))
	sum.Write(content)
	return hex.EncodeToString(sum.Sum(nil))
}

// IsEncrypted reports whether content starts as git-crypt's blobs do.
func IsEncrypted(content []byte) bool { return bytes.HasPrefix(content, []byte(CryptHeader)) }
