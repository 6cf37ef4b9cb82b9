package filetree

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/diff"
)

// MaxText is the size above which a file's diff is not shown.
const MaxText = 8 << 20

// A Side is one state of a file.
type Side struct {
	Version Version
	Text    []byte
	Large   bool // over MaxText, so Text is empty
}

// Load reads a file below root.
func Load(root *os.Root, name string) (s Side, err error) {
	var text bytes.Buffer
	err = InFolder(root, name, func(dir *os.Root, base string) (err error) {
		s.Version, err = Read(dir, base, func(info fs.FileInfo) (io.Writer, error) {
			if s.Large = info.Size() > MaxText; s.Large {
				return io.Discard, nil
			}
			return &text, nil
		})
		return err
	})
	s.Text = text.Bytes()
	return s, err
}

func (s Side) opaque() bool { return s.Large || bytes.IndexByte(s.Text, 0) >= 0 }

func (s Side) mode() string {
	return map[byte]string{Plain: "100644", Executable: "100755", Link: "120000"}[s.Version[0]]
}

// Patch returns, in git's format, how a file has changed.
func Patch(name string, before, after Side) []byte {
	from, to := Quote("a/"+name), Quote("b/"+name)
	out := fmt.Appendf(nil, "diff --git %s %s\n", from, to)
	switch {
	case before.Version == after.Version:
		return nil
	case before.Version == "":
		from, out = os.DevNull, fmt.Appendf(out, "new file mode %s\n", after.mode())
	case after.Version == "":
		to, out = os.DevNull, fmt.Appendf(out, "deleted file mode %s\n", before.mode())
	case (before.Version[0] == Link) != (after.Version[0] == Link):
		return append(Patch(name, before, Side{}), Patch(name, Side{}, after)...)
	case before.mode() != after.mode():
		if out = fmt.Appendf(out, "old mode %s\nnew mode %s\n", before.mode(), after.mode()); before.Version[1:] == after.Version[1:] {
			return out
		}
	}
	if before.opaque() || after.opaque() {
		return fmt.Appendf(out, "Binary files %s and %s differ\n", from, to)
	}
	_, hunks, _ := bytes.Cut(diff.Diff(from, before.Text, to, after.Text), []byte("\n"))
	return append(out, hunks...)
}

// Quote quotes a name as git does, if it could be misread.
func Quote(name string) string {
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
