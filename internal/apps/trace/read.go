package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/jsonfile"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// maxFile bounds any one file of a run.
const maxFile = 256 << 20

// Trace is a run that was read from its folder.
type Trace struct {
	Run
	Dir   string `json:"dir"`
	Steps []Step `json:"steps,omitzero"`
}

// Open reads the run in dir. A run whose writer has died is Interrupted.
func Open(dir string) (*Trace, error) {
	// Check the lock first: a writer stores its last status before it unlocks.
	alive := filelock.Held(filepath.Join(dir, StepsFile))
	t, err := openRun(dir)
	if err != nil {
		return nil, err
	}
	if t.Steps, err = t.readSteps(); err != nil {
		return nil, err
	}
	if t.Status != Running {
		return t, nil
	}
	last := t.StartedAt
	t.StepCount, t.Usage = len(t.Steps), Usage{}
	for _, step := range t.Steps {
		t.Usage, last = t.Usage.Add(step.Usage), step.StartedAt
	}
	if !alive {
		t.Status, t.FinishedAt, t.Message = Interrupted, last, "agentbox was killed before the run ended"
	}
	return t, nil
}

// openRun reads run.json alone.
func openRun(dir string) (*Trace, error) {
	t := &Trace{Dir: dir}
	if err := t.ReadJSON(RunFile, &t.Run); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Trace) readSteps() ([]Step, error) {
	text, err := t.ReadText(StepsFile)
	if err != nil {
		return nil, err
	}
	if t.Status == Running {
		text = text[:bytes.LastIndexByte(text, '\n')+1] // the last line may be half written
	}
	steps := []Step{}
	for number, line := range textfile.Lines(text) {
		var step Step
		if err := json.Unmarshal([]byte(line), &step); err != nil {
			return nil, fault.Inputf("read %s: line %d: %w", t.path(StepsFile), number, err)
		}
		steps = append(steps, step)
	}
	if t.Status != Running && len(steps) != t.StepCount {
		return nil, fault.Inputf("read %s: it has %d steps, but step_count in %s is %d", t.path(StepsFile), len(steps), RunFile, t.StepCount)
	}
	return steps, nil
}

// ReadFile returns the content of a regular file in the run's folder, such as a
// screenshot or a log. The name may not lead out of the folder, by links either.
func (t *Trace) ReadFile(name string) ([]byte, error) {
	data, err := readBelow(t.Dir, name)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, fault.Inputf("read %s: %w", t.path(name), err)
	}
	return data, nil
}

func readBelow(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not block
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() > maxFile:
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxFile>>20)
	}
	return io.ReadAll(io.LimitReader(f, maxFile))
}

// ReadText is ReadFile for a file that git or an editor may have re-encoded.
func (t *Trace) ReadText(name string) ([]byte, error) {
	raw, err := t.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if t.Status == Running {
		raw = bytes.ToValidUTF8(bytes.TrimRight(raw, "\x00"), nil) // cut inside a character, or by a power cut
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", t.path(name), err)
	}
	return text, nil
}

// ReadJSON decodes a file of the run that carries a schema_version into v.
func (t *Trace) ReadJSON(name string, v any) error {
	text, err := t.ReadText(name)
	if err != nil {
		return err
	}
	var head struct {
		Version string `json:"schema_version"`
	}
	if err := jsonfile.Unmarshal(text, &head); err != nil {
		return fault.Inputf("read %s: %w", t.path(name), err)
	}
	newest := Version
	if name == RunFile {
		newest = RunVersion
	}
	if head.Version != Version && head.Version != newest {
		err := fault.Inputf("read %s: schema_version is %q, and this agentbox reads %q", t.path(name), head.Version, newest)
		return fault.Hint(err, "if a newer agentbox wrote it, upgrade")
	}
	if err := jsonfile.Unmarshal(text, v); err != nil {
		return fault.Inputf("read %s: %w", t.path(name), err)
	}
	return nil
}

// packageList is the content of packages.json.
type packageList struct {
	SchemaVersion string            `json:"schema_version"`
	Packages      map[string]string `json:"packages"`
}

// Packages returns the version of each Debian package that the sandbox had, or
// nil for a run that ended before they were known.
func (t *Trace) Packages() (map[string]string, error) {
	var list packageList
	if err := t.ReadJSON(PackagesFile, &list); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return list.Packages, nil
}

func (t *Trace) path(name string) string { return filepath.Join(t.Dir, name) }
