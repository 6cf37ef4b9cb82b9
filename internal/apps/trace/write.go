package trace

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/filelock"
)

const maxNetworkLog = 8 << 20

// Writer records one run. Its logs and Network may be used from any goroutine,
// the rest from one at a time.
type Writer struct {
	// Run is stored by Save and Finish.
	Run            Run
	Dir            string
	Stdout, Stderr *Log

	steps       *os.File // locked for as long as the run goes on
	actions     *os.File
	screenshots int

	networkMu   sync.Mutex
	network     *os.File
	networkSize int
}

// Create starts a run in a new folder under root. The folder is private to the
// user, and git ignores it.
func Create(root string, run Run) (*Writer, error) {
	now := time.Now().UTC()
	var suffix [2]byte
	rand.Read(suffix[:])
	run.ID = fmt.Sprintf("%s-%x", now.Format("20060102-150405"), suffix)
	run.SchemaVersion, run.StartedAt, run.Status = RunVersion, now, Running
	w := &Writer{Run: run, Dir: filepath.Join(root, run.ID), Stdout: &Log{}, Stderr: &Log{}}
	switch err := w.create(root); {
	case errors.Is(err, fs.ErrExist) && IsRun(w.Dir):
		w.close()
		return Create(root, run)
	case err != nil:
		w.close()
		return nil, fmt.Errorf("create the run's folder: %w", err)
	}
	return w, nil
}

const ignoreFile = ".gitignore"

// holdsOnlyRuns reports whether root is one of the folders that hold nothing but runs.
func holdsOnlyRuns(root string) bool {
	root = filepath.Clean(root)
	return strings.HasSuffix("/"+root, "/"+Root) || filepath.Base(root) == ReplaysDir && IsRun(filepath.Dir(root))
}

// draftDir is where a run's folder is made, by one process at a time. It is renamed once
// it can be read. The next run removes a draft that a killed process has left.
const draftDir = ".agentbox-draft"

func (w *Writer) create(root string) error {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(root)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = filelock.LockOpen(lock) // some file systems have no locks
	draft := filepath.Join(root, draftDir)
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	if err := os.Mkdir(draft, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	logs := map[string]**os.File{ActionsFile: &w.actions, NetworkFile: &w.network, StdoutFile: &w.Stdout.file, StderrFile: &w.Stderr.file}
	for name := range logs {
		if err := os.WriteFile(filepath.Join(draft, name), nil, 0o600); err != nil {
			return err
		}
	}
	// A folder that the user named may hold anything else, or be their project.
	ignore := filepath.Join(draft, ignoreFile)
	if holdsOnlyRuns(root) {
		ignore = filepath.Join(root, ignoreFile)
	}
	if _, err := os.Lstat(ignore); err != nil {
		if err := atomicfile.WriteUnsynced(ignore, []byte("*\n"), 0o600); err != nil {
			return err
		}
	}
	if w.steps, err = filelock.TryLock(filepath.Join(draft, StepsFile)); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(draft, ScreenshotsDir), 0o700); err != nil {
		return err
	}
	if err := atomicfile.WriteJSON(filepath.Join(draft, RunFile), w.Run, 0o600); err != nil {
		return err
	}
	if err := os.Rename(draft, w.Dir); err != nil {
		return err
	}
	for name, file := range logs {
		if *file, err = os.OpenFile(filepath.Join(w.Dir, name), os.O_WRONLY, 0); err != nil {
			return err
		}
	}
	return atomicfile.SyncDir(root)
}

// Save stores w.Run as it stands.
func (w *Writer) Save() error { return w.writeJSON(RunFile, w.Run) }

// Packages stores the versions of the sandbox's packages.
func (w *Writer) Packages(versions map[string]string) error {
	return w.writeJSON(PackagesFile, packageList{Version, versions})
}

func (w *Writer) writeJSON(name string, v any) error {
	return atomicfile.WriteJSON(filepath.Join(w.Dir, name), v, 0o600)
}

// Screenshot stores the next screenshot and returns its name.
func (w *Writer) Screenshot(png []byte) (string, error) {
	w.screenshots++
	name := path.Join(ScreenshotsDir, fmt.Sprintf("%04d.png", w.screenshots))
	return name, atomicfile.Write(filepath.Join(w.Dir, name), png, 0o600)
}

// Film stores the film that ends with the latest screenshot, and returns its name.
func (w *Writer) Film(text string) (string, error) {
	name := path.Join(FilmsDir, fmt.Sprintf("%04d.txt", w.screenshots))
	if err := os.MkdirAll(filepath.Join(w.Dir, FilmsDir), 0o700); err != nil {
		return "", err
	}
	return name, atomicfile.Write(filepath.Join(w.Dir, name), []byte(text+"\n"), 0o600)
}

// Append numbers the step and stores it, and its action if that was performed.
// A step that could not be stored gets no number.
func (w *Writer) Append(step *Step) error {
	step.Number = w.Run.StepCount + 1
	if err := appendLine(w.steps, step); err != nil {
		step.Number = 0
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			failed.Path = filepath.Join(w.Dir, StepsFile) // the error has the draft's path
		}
		return err
	}
	w.Run.StepCount, w.Run.Usage = step.Number, w.Run.Usage.Add(step.Usage)
	if !step.Performed() {
		return nil
	}
	return appendLine(w.actions, step.Action)
}

// appendLine adds the whole line to f or, as on a full disk, none of it.
func appendLine(f *os.File, v any) error {
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if err := encodeLine(f, v); err != nil {
		// Independent: truncating undoes the failed write.
		return errors.Join(err, f.Truncate(end))
	}
	return f.Sync()
}

func encodeLine(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// Network appends one of the gateway's decisions to network.jsonl. When the file
// is full, a last line says so and later decisions are left out.
func (w *Writer) Network(decision any) {
	w.networkMu.Lock()
	defer w.networkMu.Unlock()
	line, err := json.Marshal(decision)
	if err != nil || w.networkSize > maxNetworkLog {
		return
	}
	if w.networkSize += len(line) + 1; w.networkSize > maxNetworkLog {
		line = []byte(`{"truncated":true}`)
	}
	_, _ = w.network.Write(append(line, '\n')) // the traffic must not depend on the disk
}

// Collect stores a file that the application left, under a slash-separated name.
func (w *Writer) Collect(name string, content io.Reader) error {
	if !filepath.IsLocal(name) {
		return fmt.Errorf("collect %q: not a name inside the run", name)
	}
	file := filepath.Join(w.Dir, FilesDir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if _, err = io.Copy(f, content); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(file))
	}
	w.Run.Files = append(w.Run.Files, name)
	return nil
}

// Finish ends the run with a status and a message.
func (w *Writer) Finish(status Status, message string) error {
	w.Run.Status, w.Run.Message, w.Run.FinishedAt = status, message, time.Now().UTC()
	// Independent: the result is saved even if a log could not be closed.
	err := errors.Join(w.Stdout.close(), w.Stderr.close(), w.Save())
	w.close()
	if err != nil {
		return fmt.Errorf("finish run %s: %w", w.Run.ID, err)
	}
	return nil
}

func (w *Writer) close() {
	for _, f := range []*os.File{w.Stdout.file, w.Stderr.file, w.network, w.actions, w.steps} {
		f.Close()
	}
}
