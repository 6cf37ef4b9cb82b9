//go:build linux

package gitfilter

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/agentbox/agentbox/internal/wire/filtertable"
)

// A replay stands in for a filter that cannot run here. It repeats what the host's table says
// that the filter has done, and never gives git a file's own content to store.
type replay struct {
	gitDir   *os.Root
	name     string
	encrypts bool
	entries  []filtertable.Entry
	// indexed returns the blob that git's index has for each path.
	indexed func() map[string]string
}

func newReplay(gitDir *os.Root, name string, encrypts bool) *replay {
	table, err := filtertable.Read(gitDir)
	if err != nil {
		say("%v", err)
	}
	entries := slices.DeleteFunc(table.Entries, func(e filtertable.Entry) bool { return e.Filter != name })
	return &replay{gitDir, name, encrypts, entries, sync.OnceValue(readIndex)}
}

func readIndex() map[string]string {
	out, _ := exec.Command("git", "ls-files", "-z", "--stage").Output()
	blobs := map[string]string{}
	for entry := range strings.SplitSeq(string(out), "\x00") {
		about, name, _ := strings.Cut(entry, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			blobs[name] = fields[1]
		}
	}
	return blobs
}

// hash returns content's hash as a blob, or "" if it is too large for the table.
func hash(example string, content *io.SectionReader) string {
	if content.Size() > filtertable.MaxFile {
		return ""
	}
	all, err := io.ReadAll(rewound(content))
	if err != nil {
		return ""
	}
	return filtertable.BlobHash(example, all)
}

// exampleHash returns some hash of the repository's, or "" if the table is empty.
func (r *replay) exampleHash() string {
	if len(r.entries) == 0 {
		return ""
	}
	return r.entries[0].Stored
}

func (r *replay) clean(name string, content *io.SectionReader) (io.Reader, error) {
	indexed := r.indexed()[name]
	own := hash(cmp.Or(indexed, r.exampleHash()), content)
	if own != "" && own == indexed || r.encrypts && isEncrypted(content) {
		return content, nil
	}
	var stored string
	for _, entry := range r.entries {
		// A filter may store one content in several ways, and the index's way is no change.
		if entry.Content == own && (stored == "" || entry.Stored == indexed) {
			stored = entry.Stored
		}
	}
	switch {
	case stored != "":
		blob, err := exec.Command("git", "cat-file", "blob", stored).Output()
		if err != nil {
			return nil, fmt.Errorf("read the stored form of %q: %w", name, err)
		}
		return bytes.NewReader(blob), nil
	case content.Size() == 0:
		return content, nil
	case !storesFiles(parentArguments()):
		// A failure would also stop `git status` and `git diff`.
		return strings.NewReader(filtertable.Changed), nil
	}
	quoted := strings.ReplaceAll(name, "'", `'\''`)
	return nil, fmt.Errorf("%q has changed, and its filter %s runs only outside the sandbox, so it has to be committed there.\n"+
		"To add all else: git add -A -- ':(top,exclude,literal)%s'", name, r.name, quoted)
}

func (r *replay) smudge(name string, content *io.SectionReader) (io.Reader, error) {
	stored := hash(r.exampleHash(), content)
	for _, entry := range slices.Backward(r.entries) {
		if entry.Stored == stored {
			if known, err := r.gitDir.Open(path.Join(filtertable.Copies, entry.Content)); err == nil {
				return known, nil
			}
		}
	}
	// By now git has deleted the old file, so a failure would leave none, and half a checkout.
	if r.encrypts && isEncrypted(content) {
		say("%q is checked out encrypted, since git-crypt's key is not in the sandbox", name)
	} else if !r.encrypts {
		say("%q is checked out as it is stored, since its filter %s runs only outside the sandbox", name, r.name)
	}
	return content, nil
}

func isEncrypted(content *io.SectionReader) bool {
	head := make([]byte, len(filtertable.CryptHeader))
	n, _ := content.ReadAt(head, 0)
	return filtertable.IsEncrypted(head[:n])
}
