// Package netlog is the record of a gateway's decisions: a bounded file of JSON
// lines for each sandbox, which outlasts the sandbox for a while.
package netlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const (
	version = 1
	maxFile = 4 << 20 // bytes in a file; a sandbox has two files
	maxLogs = 200     // above this, the logs of stopped sandboxes are deleted, oldest first
	suffix  = ".jsonl"
	older   = ".1"
)

// The kinds of entry.
const (
	Lookup  = "lookup"  // a name was refused an address
	Connect = "connect" // a TCP connection
	Request = "request" // an HTTP request that the gateway read
	Cut     = "cut"     // a change of rules ended a connection or a request
	Notice  = "notice"  // no decision, but something the user should know
)

// An Entry is one decision. It holds no query, header or body.
type Entry struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Sandbox string    `json:"sandbox"`
	Kind    string    `json:"kind"`
	Allowed bool      `json:"allowed"`

	Host    string `json:"host,omitempty"`
	Port    uint16 `json:"port,omitempty"`
	Address string `json:"address,omitempty"` // that was connected to
	Method  string `json:"method,omitempty"`
	Path    string `json:"path,omitempty"`

	Rule    string   `json:"rule,omitempty"`    // the rule that decided
	Reason  string   `json:"reason,omitempty"`  // why it was refused, or why it failed though allowed
	Remedy  string   `json:"remedy,omitempty"`  // the command that would allow it
	Secrets []string `json:"secrets,omitempty"` // the names of the secrets that were sent
}

// Target returns what was asked for, as in "GET example.com:443/path".
func (e Entry) Target() string {
	target := e.Host
	if e.Port != 0 {
		target = net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
	}
	return strings.TrimSpace(e.Method + " " + target + e.Path)
}

// Refusal explains a refusal in one line.
func (e Entry) Refusal() string {
	text := fmt.Sprintf("agentbox refused %s: %s", e.Target(), e.Reason)
	if e.Remedy != "" {
		text += "; to allow it, run on the host: " + e.Remedy
	}
	return text
}

// A Dir is the folder of all sandboxes' logs.
type Dir string

// DirIn returns the folder that belongs in agentbox's state.
func DirIn(state string) Dir { return Dir(filepath.Join(state, "network")) }

func (d Dir) path(sandbox string) string { return filepath.Join(string(d), sandbox+suffix) }

// A Writer appends to one sandbox's log, which it opens with the first entry.
type Writer struct {
	dir     Dir
	sandbox string

	mu   sync.Mutex
	file *os.File // locked, so that it is not deleted
	size int64
}

// Writer returns the writer of a sandbox's log. A log may have only one writer at a time.
func (d Dir) Writer(sandbox string) *Writer { return &Writer{dir: d, sandbox: sandbox} }

// Append completes e and writes it.
func (w *Writer) Append(e *Entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	e.Version, e.Time, e.Sandbox = version, time.Now().UTC(), w.sandbox
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	if w.file != nil && w.size+int64(len(line)) >= maxFile {
		if err := os.Rename(w.file.Name(), w.file.Name()+older); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		w.file.Close()
		w.file = nil
	}
	if w.file == nil {
		if err := w.open(); err != nil {
			return err
		}
	}
	n, err := w.file.WriteAt(append(line, '\n'), w.size)
	if err == nil {
		w.size += int64(n)
	}
	return err
}

func (w *Writer) open() error {
	if err := os.MkdirAll(string(w.dir), 0o700); err != nil {
		return err
	}
	f, err := filelock.TryLock(w.dir.path(w.sandbox))
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil {
		f.Close()
		return err
	}
	w.file, w.size = f, info.Size()
	if last := []byte{'\n'}; w.size == 0 {
		w.dir.prune()
	} else if _, _ = f.ReadAt(last, w.size-1); last[0] != '\n' { // a crash left the last line incomplete
		n, _ := f.WriteAt([]byte{'\n'}, w.size)
		w.size += int64(n)
	}
	return nil
}

// Close closes the log.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.file.Close()
}

// Sandboxes returns the names of the sandboxes that have a log.
func (d Dir) Sandboxes() (names []string) {
	entries, _ := os.ReadDir(string(d))
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), suffix); ok {
			names = append(names, name)
		}
	}
	return names
}

func (d Dir) prune() {
	names := d.Sandboxes()
	if len(names) <= maxLogs {
		return
	}
	changed := map[string]time.Time{}
	for _, name := range names {
		if info, err := os.Stat(d.path(name)); err == nil {
			changed[name] = info.ModTime()
		}
	}
	slices.SortFunc(names, func(a, b string) int { return changed[a].Compare(changed[b]) })
	for _, name := range names[:len(names)-maxLogs] {
		if lock, err := filelock.TryLock(d.path(name)); err == nil {
			os.Remove(d.path(name) + older)
			os.Remove(d.path(name))
			lock.Close()
		}
	}
}
