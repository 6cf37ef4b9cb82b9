//go:build linux

// Package gitfilter is the filter that git in a sandbox runs in the place of the user's.
package gitfilter

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
)

// maxPayload is the most that one packet of git's holds.
const maxPayload = 65516

// A filter converts the content of the file at path. Its result may be content itself.
type filter interface {
	clean(path string, content *io.SectionReader) (io.Reader, error)
	smudge(path string, content *io.SectionReader) (io.Reader, error)
}

// Main serves git's long-running filter protocol on the standard streams. For the kind
// "lfs", argument is the folder of the user's objects. For any other it is the filter's name.
func Main(kind, argument string) error {
	out, err := exec.Command("git", "rev-parse", "--git-common-dir").Output()
	if err != nil {
		return fmt.Errorf("find the git folder: %w", err)
	}
	gitDir, err := os.OpenRoot(strings.TrimSuffix(string(out), "\n"))
	if err != nil {
		return err
	}
	defer gitDir.Close()
	if kind == "lfs" {
		return serve(os.Stdin, os.Stdout, lfs{gitDir, argument})
	}
	return serve(os.Stdin, os.Stdout, newReplay(gitDir, argument, kind == "git-crypt"))
}

func serve(in io.Reader, out io.Writer, f filter) error {
	git := packets{bufio.NewReader(in), bufio.NewWriter(out)}
	for _, answer := range [][]string{{"git-filter-server", "version=2"}, {"capability=clean", "capability=smudge"}} {
		if err := git.copyTo(io.Discard); err != nil {
			return err
		}
		if err := git.writeList(answer...); err != nil {
			return err
		}
	}
	// Git sends all of a file before it reads any of the answer.
	spool, err := os.CreateTemp("", "git-filter")
	if err != nil {
		return err
	}
	defer spool.Close()
	os.Remove(spool.Name())
	for {
		request, err := git.readList()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		received := io.NewOffsetWriter(spool, 0)
		if err := git.copyTo(received); err != nil {
			return err
		}
		size, _ := received.Seek(0, io.SeekCurrent)
		convert := f.clean
		if request["command"] == "smudge" {
			convert = f.smudge
		}
		if err := git.answer(convert(request["pathname"], io.NewSectionReader(spool, 0, size))); err != nil {
			return err
		}
	}
}

// packets are git's pkt-lines. An empty one, "0000", ends a list or a file.
type packets struct {
	in  *bufio.Reader
	out *bufio.Writer
}

// read returns nil at the end of a list or a file.
func (p packets) read() ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(p.in, header[:]); err != nil {
		return nil, err
	}
	size, err := strconv.ParseUint(string(header[:]), 16, 16)
	if err != nil || size > 0 && size < 4 {
		return nil, fmt.Errorf("git sent %q, which starts no packet", header)
	}
	if size == 0 {
		return nil, nil
	}
	payload := make([]byte, size-4)
	_, err = io.ReadFull(p.in, payload)
	return payload, err
}

func (p packets) readList() (map[string]string, error) {
	list := map[string]string{}
	for {
		line, err := p.read()
		if line == nil || err != nil {
			return list, err
		}
		key, value, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), "=")
		list[key] = value
	}
}

func (p packets) copyTo(w io.Writer) error {
	for {
		payload, err := p.read()
		if payload == nil || err != nil {
			return err
		}
		if _, err := w.Write(payload); err != nil {
			return err
		}
	}
}

func (p packets) writeList(lines ...string) error {
	for _, line := range lines {
		fmt.Fprintf(p.out, "%04x%s\n", len(line)+5, line)
	}
	_, _ = p.out.WriteString("0000") // Flush reports a failure
	return p.out.Flush()
}

// answer sends a filter's result, and closes it if it can be closed.
func (p packets) answer(result io.Reader, failure error) error {
	if failure != nil {
		say("%v", failure)
		return p.writeList("status=error")
	}
	if file, ok := result.(io.Closer); ok {
		defer file.Close()
	}
	if err := p.writeList("status=success"); err != nil {
		return err
	}
	for payload := make([]byte, maxPayload); ; {
		n, err := result.Read(payload)
		if n > 0 {
			fmt.Fprintf(p.out, "%04x%s", n+4, payload[:n])
		}
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
	}
	if err := p.writeList(); err != nil {
		return err
	}
	return p.writeList() // the status stays as it is
}

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "agentbox: "+format+"\n", args...) }

// rewound returns a reader of all of content.
func rewound(content *io.SectionReader) io.Reader {
	return io.NewSectionReader(content, 0, content.Size())
}
