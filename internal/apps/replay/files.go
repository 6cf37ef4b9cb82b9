package replay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// The parts of the names of the checks on files.
const (
	asRecorded = " is as recorded"
	noSuchFile = "there is no "
)

// isChangedFile reports whether a check found that the files are not the recorded ones.
func isChangedFile(c trace.Check) bool {
	return c.Verdict == trace.Differs && (strings.HasSuffix(c.Name, asRecorded) || strings.HasPrefix(c.Name, noSuchFile))
}

// A fileVariation is what differs in the collected files between two real-time
// runs of one build.
type fileVariation struct {
	// Content has the files whose content varies, by name.
	Content map[string]contentVariation `json:"content,omitempty"`
	// Renamed counts the files that have another name each time.
	Renamed int `json:"renamed,omitempty"`
}

// fileState is what an attempt knows about the collected files.
type fileState struct {
	recorded map[string][]byte
	earlier  map[string][]byte // those of Replay.reference
	// lost names the recorded files that the run's folder lacks.
	lost []string
	// early has the files as they were before the final watch. It is set if the recording had no
	// such watch, and so collected them at that point.
	early map[string][]byte
	// found is the run's findings with what this attempt adds.
	found findings
	// onlyFilesDiffer is set when every check passed except the comparison of the files.
	onlyFilesDiffer bool
}

func (r *Replay) newFileState() (s fileState, err error) {
	s.found = r.findings
	if s.recorded, s.lost, err = storedFiles(r.run); err != nil {
		return s, fault.Hint(err, "if the run is kept in git, check that its files folder was committed whole")
	}
	if r.reference != nil {
		s.earlier, _, err = storedFiles(r.reference)
	}
	return s, err
}

// storedFiles reads the files that a run collected. A kept run of version 1 may have lost some
// to git's ignore rules, and passed without them, so those are only listed in lost.
func storedFiles(run *trace.Trace) (files map[string][]byte, lost []string, err error) {
	files = map[string][]byte{}
	total := 0
	for _, name := range run.Files {
		content, err := run.ReadFile(path.Join(trace.FilesDir, name))
		if errors.Is(err, fs.ErrNotExist) && run.SchemaVersion == trace.Version {
			lost = append(lost, name)
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if total += len(content); total > maxStoredFiles {
			return nil, nil, fault.Inputf("read the files of %s: more than the limit of %d MiB in all", run.Dir, maxStoredFiles>>20)
		}
		files[name] = content
	}
	return files, lost, nil
}

// maxStoredFiles is as much as a run can collect.
const maxStoredFiles = 256 << 20

// knowsFiles reports whether the attempt can tell a file that has changed from one that varies.
func (t *attempt) knowsFiles() bool {
	return t.run.Conditions.Virtual() || t.findings.Files != nil || t.reference != nil
}

func (t *attempt) readFiles(ctx context.Context) (map[string][]byte, error) {
	files := map[string][]byte{}
	err := t.player.Artifacts(ctx, func(name string, content io.Reader) (err error) {
		files[name], err = io.ReadAll(content)
		return err
	})
	return files, err
}

// beforeWatch reads the files at the moment when a run without a final screen collected them.
func (t *attempt) beforeWatch(ctx context.Context, c checkedStep) (err error) {
	if c.final && t.run.Final == nil {
		t.early, err = t.readFiles(ctx)
	}
	return err
}

// earlyHas reports whether a file was as recorded before the final watch.
func (t *attempt) earlyHas(name string) bool {
	content, ok := t.early[name]
	return ok && bytes.Equal(content, t.recorded[name])
}

// compareFiles compares the collected files with the recorded ones.
func (t *attempt) compareFiles(files map[string][]byte) []trace.Check {
	if t.early != nil {
		if checks := t.compareWithRecorded(t.early); !slices.ContainsFunc(checks, differs) {
			return checks
		}
	}
	return t.compareWithRecorded(files)
}

func (t *attempt) compareWithRecorded(files map[string][]byte) (checks []trace.Check) {
	recorded, files := t.comparedByDefault(t.recorded), t.comparedByDefault(files)
	if t.reference != nil {
		t.found.Files = findVariation(recorded, t.comparedByDefault(t.earlier), files)
	}
	var varies fileVariation
	if t.found.Files != nil {
		varies = *t.found.Files
	}
	add := func(name string, verdict trace.Verdict, reason string) {
		checks = append(checks, trace.Check{Name: name, Verdict: verdict, Reason: t.player.Hide(reason)})
		t.acceptLast(checks)
	}
	for _, name := range t.lost {
		add(name+asRecorded, trace.Skipped, "the run's folder lacks it")
	}
	missing, extra := namesOnlyIn(recorded, files), namesOnlyIn(files, recorded)
	renamed := len(missing) == len(extra) && len(missing) <= varies.Renamed
	for _, name := range slices.Sorted(maps.Keys(recorded)) {
		check, v := name+asRecorded, varies.Content[name]
		switch content, collected := files[name]; {
		case !collected && renamed:
			add(check, trace.Skipped, "its name varies by itself")
		case !collected:
			add(check, trace.Differs, "no such file was collected")
		case v.Whole:
			add(check, trace.Skipped, "its content varies by itself")
		default:
			if reason := t.contentRules(name, v).difference(recorded[name], content); reason != "" {
				add(check, trace.Differs, reason)
			} else {
				add(check, trace.Same, "")
			}
		}
	}
	for _, name := range extra {
		if !renamed {
			add(noSuchFile+name, trace.Differs, "the application has written it")
		}
	}
	return checks
}

func (t *attempt) contentRules(name string, v contentVariation) contentRules {
	rules := contentRules{log: isLog(name), contentVariation: v}
	if !t.run.Conditions.Virtual() {
		rules.from, rules.to = t.run.StartedAt, t.run.FinishedAt
	}
	return rules
}

// comparedByDefault returns the files that the settings neither ignore nor have an expectation
// for, and that are not lost.
func (t *attempt) comparedByDefault(files map[string][]byte) map[string][]byte {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ []byte) bool {
		return slices.Contains(t.lost, name) ||
			slices.ContainsFunc(t.Settings.ExpectFile, func(f File) bool { return f.name == name }) ||
			slices.ContainsFunc(t.Settings.IgnoreFiles, func(p Pattern) bool { return p.re.MatchString(name) })
	})
	return files
}

// findVariation compares the files of two runs of one build.
func findVariation(recorded, one, other map[string][]byte) *fileVariation {
	v := &fileVariation{Content: map[string]contentVariation{}}
	if gone := namesOnlyIn(one, other); len(gone) == len(namesOnlyIn(other, one)) {
		v.Renamed = len(gone)
	}
	for name, content := range one {
		if again, ok := other[name]; ok && !bytes.Equal(content, again) {
			v.Content[name] = findContentVariation(recorded[name], content, again)
		}
	}
	return v
}

// namesOnlyIn returns, sorted, the names that a has and b lacks.
func namesOnlyIn(a, b map[string][]byte) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(name string) bool {
		_, both := b[name]
		return both
	})
}
