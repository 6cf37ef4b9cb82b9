// Package textfile reads text files as people really save them, so that the
// parsers behind it see only UTF-8 with Unix line ends.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentbox/agentbox/internal/fault"
)

// Read returns the decoded content of the file at path, and refuses a file of
// more than limit bytes. Its errors name the file and count as bad input.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Input(err)
	}
	defer f.Close()
	return ReadAll(f, path, limit)
}

// ReadFS is Read for a file in a folder that someone else may have made. It
// refuses anything but a regular file, since opening a pipe would block.
func ReadFS(folder fs.FS, name string, limit int64) ([]byte, error) {
	if info, err := fs.Stat(folder, name); err == nil && !info.Mode().IsRegular() {
		return nil, fault.Inputf("%s is not a regular file", name)
	}
	f, err := folder.Open(name)
	if err != nil {
		return nil, fault.Input(err)
	}
	defer f.Close()
	return ReadAll(f, name, limit)
}

// ReadAll is Read for a stream, which its errors call name.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, fault.Input(err)
	}
	if int64(len(raw)) > limit {
		return nil, fault.Inputf("%s is larger than the limit of %d bytes", name, limit)
	}
	text, err := Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return text, nil
}

// Decode reads UTF-8, or UTF-16 that starts with a byte order mark, and turns
// CRLF and CR into LF. It refuses anything else, with an error that starts
// with the line's number.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fault.Input(err)
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fault.Hint(fault.Inputf("line %d: not UTF-8 text", number), "save the file as UTF-8")
		}
	}
	return text, nil
}

// Lines yields each line of decoded text that is not blank, trimmed of spaces,
// with its number counted from 1.
func Lines(text []byte) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(string(text)) {
			number++
			if line = strings.TrimSpace(line); line != "" && !yield(number, line) {
				return
			}
		}
	}
}
