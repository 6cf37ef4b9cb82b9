package suite

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func write(t *testing.T, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFindReturnsEachKeptRunOnceAndTheDamagedOnes(t *testing.T) {
	t.Chdir(t.TempDir())
	const kept = `{"schema_version": "2", "kept": true}`
	for dir, run := range map[string]string{
		"tests/b": kept, "tests/deep/a": kept, ".ci/c": kept, "tests/damaged": "{",
		"tests/b/replays/1": kept, ".agentbox/runs/1": kept, "node_modules/x": kept, "tests/.b.12.tmp": kept,
		"results/1": `{"schema_version": "2", "agent": "replay"}`,
	} {
		write(t, dir+"/"+trace.RunFile, run)
		write(t, dir+"/"+trace.StepsFile, "")
	}
	write(t, "other/"+trace.RunFile, "{}")
	write(t, "tests/lost/"+trace.StepsFile, "")
	write(t, "tests/lost/"+trace.ActionsFile, "")
	for link, target := range map[string]string{"tests/circle": "..", "tests/same": "b"} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	warn := func(err error) { t.Error(err) }
	var got []string
	for _, test := range must(Find([]string{".", "tests/b/"}, warn)) {
		if got = append(got, test.Name); test.err != nil {
			got[len(got)-1] += "!"
		}
	}
	if want := []string{".ci/c", "tests/b", "tests/damaged!", "tests/deep/a", "tests/lost!"}; !slices.Equal(got, want) {
		t.Errorf("found %q, want %q", got, want)
	}
	for _, empty := range []string{"other", "results", "absent", "other/run.json"} {
		if _, err := Find([]string{"tests", empty}, warn); fault.Status(err) != fault.StatusInput {
			t.Errorf("%s: the error is %v", empty, err)
		}
	}
}

// scripted runs tests whose names spell their replays: p passes, f fails, e is an error.
func scripted(t *testing.T, names ...string) *Summary {
	var (
		tests []Test
		mu    sync.Mutex
		next  = map[string]int{}
	)
	for _, name := range names {
		tests = append(tests, Test{Name: name})
	}
	return must(runWith(t.Context(), tests, Options{Jobs: 2, Repeat: len(names[0])}, func(_ context.Context, test Test) (attempt, error) {
		mu.Lock()
		defer mu.Unlock()
		outcome := test.Name[next[test.Name]]
		next[test.Name]++
		report := &trace.Report{Passed: outcome == 'p', Dir: t.TempDir()}
		switch outcome {
		case 'e':
			return attempt{}, fault.Inputf("<unreadable>")
		case 'f':
			report.Frames = []trace.Frame{{
				Step: 3, Name: `type "<script>"`, Verdict: trace.Differs, Reason: "<i>", Expected: "e.png", Actual: "a.png", Diff: "d.png",
			}}
			for _, name := range []string{"e.png", "a.png", "d.png", trace.StderrFile} {
				write(t, filepath.Join(report.Dir, name), "</pre>"+name)
			}
		}
		return attempt{report: report}, nil
	}))
}

func TestRepeatTellsAFlakeFromAFailure(t *testing.T) {
	s := scripted(t, "eee", "ppp", "fff", "ppf", "fpp", "pep", "efe")
	var got []Status
	for _, r := range s.Tests {
		got = append(got, r.Status)
	}
	if want := []Status{Broken, Passed, Failed, Flaky, Flaky, Flaky, Failed}; !slices.Equal(got, want) || s.Passed || s.ExitStatus() != 1 {
		t.Errorf("the statuses are %v, want %v; exit status %d", got, want, s.ExitStatus())
	}
	if flake := s.Tests[3]; flake.Tally() != "2 of 3 replays passed" || flake.Report.Passed || !strings.HasPrefix(flake.Reason, "step 3") {
		t.Errorf("the flake is %+v", flake)
	}
	xml := string(must(s.JUnit()))
	if strings.Count(xml, `type="flaky"`) != 3 || !strings.Contains(xml, `<testsuites tests="10" failures="7" errors="3">`) {
		t.Errorf("the JUnit file is\n%s", xml)
	}
	if s := scripted(t, "p", "e"); s.Passed || s.ExitStatus() != fault.StatusInput {
		t.Errorf("with a broken test, the exit status is %d", s.ExitStatus())
	}
}

func TestInterruptedSuiteHasNoVerdict(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := runWith(ctx, []Test{{Name: "a"}, {Name: "b"}}, Options{Jobs: 1, Repeat: 1}, func(context.Context, Test) (attempt, error) {
		cancel()
		return attempt{report: &trace.Report{Passed: true}}, nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
}

func TestPageHasThePicturesAndKeepsTextAsText(t *testing.T) {
	page := scripted(t, "pp", "pf", "ee").HTML()
	for _, name := range []string{"e.png", "a.png", "d.png"} {
		if !bytes.Contains(page, []byte("base64,"+base64.StdEncoding.EncodeToString([]byte("</pre>"+name)))) {
			t.Errorf("the page lacks %s", name)
		}
	}
	for _, text := range []string{"<script>", "<i>", "<unreadable>", "</pre>stderr.log"} {
		if escaped := strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(text); bytes.Contains(page, []byte(text)) || !bytes.Contains(page, []byte(escaped)) {
			t.Errorf("%s is not there as text", text)
		}
	}
}

func TestOneTestsSecretIsNotGivenToAnother(t *testing.T) {
	got := envFor([]string{"MINE=1", "THEIRS=2", "DEBUG=3"}, []string{"MINE"}, []string{"MINE", "THEIRS"})
	if want := []string{"MINE=1", "DEBUG=3"}; !slices.Equal(got, want) {
		t.Errorf("the test gets %q, want %q", got, want)
	}
}
