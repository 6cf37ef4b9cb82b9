package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/diff"
)

// maxText is the size above which a file's diff is not shown.
const maxText = 8 << 20

// Diff writes, in git's format, what applying changes would do to the user's tree.
func (c *Clone) Diff(w io.Writer, changes []Change) error {
	return withRoot(c.Top(), func(user *os.Root) error {
		return withRoot(c.path("tree"), func(tree *os.Root) error {
			for _, change := range changes {
				before, err := load(user, change.Path)
				after, err2 := load(tree, change.Path)
				if err := errors.Join(err, err2); err != nil {
					return fmt.Errorf("compare %q: %w", change.Path, err)
				}
				if _, err := w.Write(patch(change.Path, before, after)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// A side is one state of a file.
type side struct {
	version version
	text    []byte
	opaque  bool // binary, or too large to show
}

func load(root *os.Root, name string) (s side, err error) {
	var text bytes.Buffer
	err = inFolder(root, name, func(dir *os.Root, base string) (err error) {
		s.version, err = read(dir, base, func(info fs.FileInfo) (io.Writer, error) {
			if s.opaque = info.Size() > maxText; s.opaque {
				return io.Discard, nil
			}
			return &text, nil
		})
		return err
	})
	s.text, s.opaque = text.Bytes(), s.opaque || bytes.IndexByte(text.Bytes(), 0) >= 0
	return s, err
}

func (s side) mode() string {
	return map[byte]string{plain: "100644", executable: "100755", link: "120000"}[s.version[0]]
}

func patch(name string, before, after side) []byte {
	from, to := quote("a/"+name), quote("b/"+name)
	out := fmt.Appendf(nil, "diff --git %s %s\n", from, to)
	switch {
	case before.version == after.version:
		return nil
	case before.version == "":
		from, out = os.DevNull, fmt.Appendf(out, "new file mode %s\n", after.mode())
	case after.version == "":
		to, out = os.DevNull, fmt.Appendf(out, "deleted file mode %s\n", before.mode())
	case (before.version[0] == link) != (after.version[0] == link):
		return append(patch(name, before, side{}), patch(name, side{}, after)...)
	case before.mode() != after.mode():
		if out = fmt.Appendf(out, "old mode %s\nnew mode %s\n", before.mode(), after.mode()); before.version[1:] == after.version[1:] {
			return out
		}
	}
	if before.opaque || after.opaque {
		return fmt.Appendf(out, "Binary files %s and %s differ\n", from, to)
	}
	_, hunks, _ := bytes.Cut(diff.Diff(from, before.text, to, after.text), []byte("\n"))
	return append(out, hunks...)
}

// quote quotes a name as git does, if it could be misread.
func quote(name string) string {
	odd := func(r rune) bool {
		return !unicode.IsPrint(r) || r == unicode.ReplacementChar || strings.ContainsRune(` "\`, r)
	}
	if !strings.ContainsFunc(name, odd) {
		return name
	}
	quoted := []byte{'"'}
	for _, b := range []byte(name) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}
