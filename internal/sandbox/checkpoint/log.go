package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentbox/agentbox/internal/sandbox/hide"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// text is a string that JSON keeps whole even if it is not UTF-8, as a path need not be.
type text string

func (t text) MarshalText() ([]byte, error) {
	if !utf8.ValidString(string(t)) || strings.HasPrefix(string(t), `"`) {
		return strconv.AppendQuote(nil, string(t)), nil
	}
	return []byte(t), nil
}

func (t *text) UnmarshalText(data []byte) error {
	s, err := string(data), error(nil)
	if strings.HasPrefix(s, `"`) {
		s, err = strconv.Unquote(s)
	}
	*t = text(s)
	return err
}

func convert[To, From ~string](from []From) (to []To) {
	for _, s := range from {
		to = append(to, To(s))
	}
	return to
}

// A header is the first line of a session's log. Each further line is a point.
type header struct {
	Version int            `json:"version"`
	Sandbox string         `json:"sandbox,omitempty"`
	Command string         `json:"command,omitempty"`
	Undo    string         `json:"undo,omitempty"` // if it is one: undoAll or undoSome
	Folders []loggedFolder `json:"folders"`
}

const undoAll, undoSome = "all", "some"

type loggedFolder struct {
	Path    text         `json:"path"`
	Repos   []loggedRepo `json:"repos,omitempty"`
	LeftOut []text       `json:"left_out,omitempty"`
	Include []text       `json:"include,omitempty"`
	Hide    []text       `json:"hide,omitempty"`
	Always  []text       `json:"always,omitempty"`
}

type loggedRepo struct {
	Top    text `json:"top"`
	GitDir text `json:"git_dir"`
	Common text `json:"common"`
}

func (r loggedRepo) repo() gitrepo.Repo {
	return gitrepo.Repo{Top: string(r.Top), GitDir: string(r.GitDir), Common: string(r.Common)}
}

func logRepo(r gitrepo.Repo) loggedRepo {
	return loggedRepo{text(r.Top), text(r.GitDir), text(r.Common)}
}

func logFolders(folders []Folder) (logged []loggedFolder) {
	for _, f := range folders {
		l := loggedFolder{
			Path: text(f.Path), LeftOut: convert[text](f.LeftOut),
			Include: convert[text](f.Rules.Include), Hide: convert[text](f.Rules.Hide), Always: convert[text](f.Rules.Always),
		}
		for _, repo := range f.Repos {
			l.Repos = append(l.Repos, logRepo(repo))
		}
		logged = append(logged, l)
	}
	return logged
}

// folder returns all of the Folder but Skip.
func (l loggedFolder) folder() Folder {
	f := Folder{
		Path: string(l.Path), LeftOut: convert[string](l.LeftOut),
		Rules: hide.Rules{Include: convert[string](l.Include), Hide: convert[string](l.Hide), Always: convert[string](l.Always)},
	}
	for _, repo := range l.Repos {
		f.Repos = append(f.Repos, repo.repo())
	}
	return f
}

func (h header) paths() (paths []string) {
	for _, f := range h.Folders {
		paths = append(paths, string(f.Path))
	}
	return paths
}

// When in a session a checkpoint is taken.
const (
	atStart = "start"
	atTurn  = "turn"
	atEnd   = "end"
	atMark  = "mark" // the only one of its log
)

// A point is one checkpoint.
type point struct {
	ID     string    `json:"id"`
	Time   time.Time `json:"time"`
	Kind   string    `json:"kind"`
	Label  string    `json:"label,omitempty"`
	States []state   `json:"states"` // of the header's folders
	// Changes counts, at the end, the paths and refs that differ from the start.
	Changes int `json:"changes,omitempty"`
	// Late marks an end that was taken some time after the session's process was killed.
	Late bool `json:"late,omitempty"`
}

func newID() string {
	var id [4]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// A log is the record of one session. It has at least one point.
type log struct {
	header
	points []point
	path   string
	length int64 // of its whole lines
}

const openLogs, endedLogs, logSuffix = "open", "sessions", ".jsonl"

func (l *log) first() point { return l.points[0] }
func (l *log) last() point  { return l.points[len(l.points)-1] }
func (l *log) ended() bool  { return l.last().Kind == atEnd || l.last().Kind == atMark }

func (l *log) running() bool { return !l.ended() && filelock.Held(l.path) }

// stateOf returns what p, a point of the log, has of the folder at path.
func (l *log) stateOf(p point, path string) (state, bool) {
	if i := slices.Index(l.paths(), path); i >= 0 {
		return p.States[i], true
	}
	return state{}, false
}

var errNoLog = errors.New("it has no checkpoint")

// readLog ignores a last line that a crash cut short.
func readLog(path string) (*log, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	l := &log{path: path}
	for line := range bytes.Lines(data) {
		if l.length == 0 {
			if err = json.Unmarshal(line, &l.header); l.Version > format {
				return nil, fmt.Errorf("read %s: %w", path, newerFormat(l.Version))
			}
			if err != nil || len(l.Folders) == 0 {
				break
			}
		} else {
			var p point
			if json.Unmarshal(line, &p) != nil || len(p.States) != len(l.Folders) || line[len(line)-1] != '\n' {
				break
			}
			l.points = append(l.points, p)
		}
		l.length += int64(len(line))
	}
	if len(l.points) == 0 {
		return nil, errNoLog
	}
	return l, nil
}

func (s *Store) logPaths(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(s.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), logSuffix) {
			paths = append(paths, s.path(dir, entry.Name()))
		}
	}
	return paths, nil
}

// logs returns all the logs, in the order in which their sessions began. ended, if not nil,
// is a cache of those that no longer change.
func (s *Store) logs(ended map[string]*log) (all []*log, err error) {
	byName := map[string]*log{}
	for _, dir := range []string{openLogs, endedLogs} { // in the order in which a log moves
		paths, err := s.logPaths(dir)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			l := ended[path]
			if l == nil {
				if l, err = readLog(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoLog) {
					continue
				} else if err != nil {
					return nil, err
				}
			}
			if byName[filepath.Base(path)] = l; ended != nil && dir == endedLogs {
				ended[path] = l
			}
		}
	}
	for _, l := range byName {
		all = append(all, l)
	}
	slices.SortFunc(all, func(a, b *log) int { return a.first().Time.Compare(b.first().Time) })
	return all, nil
}

// A logWriter appends to a log, and holds the lock by which others know that its session runs.
type logWriter struct {
	*log
	file   *os.File
	synced bool // its name is on the disk
}

func (s *Store) newLog(h header, first point, sync bool) (*logWriter, error) {
	h.Version = format
	w := &logWriter{log: &log{header: h, path: s.path(openLogs, newID()+newID()+logSuffix)}}
	var err error
	if w.file, err = inFolder(s.path(openLogs), func() (*os.File, error) { return filelock.Lock(context.Background(), w.path) }); err != nil {
		return nil, err
	}
	if err = w.appendLine(h); err == nil {
		err = w.add(first, sync)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(w.path), w.file.Close())
	}
	return w, nil
}

// adopt returns a writer for the log of a session whose process has died, or nil if it has
// not. The caller holds the locks of its folders.
func adopt(path string) *logWriter {
	if filelock.Held(path) {
		return nil
	}
	l, err := readLog(path)
	if err != nil {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil
	}
	return &logWriter{log: l, file: file}
}

// appendLine overwrites whatever a failed write has left after the last whole line.
func (w *logWriter) appendLine(v any) error {
	line, err := json.Marshal(v)
	if err != nil {
		return err
	}
	n, err := w.file.WriteAt(append(line, '\n'), w.length)
	if err == nil {
		w.length += int64(n)
	}
	return err
}

func (w *logWriter) add(p point, sync bool) error {
	if err := w.appendLine(p); err != nil {
		return err
	}
	if w.points = append(w.points, p); !sync {
		return nil
	}
	if err := w.file.Sync(); err != nil || w.synced {
		return err
	}
	w.synced = true
	return atomicfile.SyncDir(filepath.Dir(w.path))
}

// close releases the log, and moves it among the ended ones if it has ended. It is found in
// either place.
func (w *logWriter) close() {
	defer w.file.Close()
	if !w.ended() {
		return
	}
	dir := filepath.Join(filepath.Dir(filepath.Dir(w.path)), endedLogs)
	_, _ = inFolder(dir, func() (*os.File, error) {
		if _, err := os.Lstat(w.path); err != nil {
			return nil, errNoLog
		}
		return nil, os.Rename(w.path, filepath.Join(dir, filepath.Base(w.path)))
	})
}
