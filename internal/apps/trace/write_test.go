package trace

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestAHalfMadeRunIsNotListedAndGoesWithTheNext(t *testing.T) {
	root := t.TempDir()
	draft := filepath.Join(root, draftDir)
	check(t, os.Mkdir(draft, 0o700))
	check(t, os.WriteFile(filepath.Join(draft, RunFile), []byte("{"), 0o600))
	if runs := must(List(root)); len(runs) != 0 {
		t.Errorf("listed %+v", runs)
	}
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			if err := must(Create(root, Run{})).Finish(Succeeded, ""); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if runs, entries := must(List(root)), must(os.ReadDir(root)); len(runs) != 4 || len(entries) != 4 {
		t.Errorf("there are %d runs in %v", len(runs), entries)
	}
}

func TestAStepThatIsNotStoredHasNoNumber(t *testing.T) {
	w := must(Create(t.TempDir(), Run{}))
	w.close()
	if step := (&Step{}); w.Append(step) == nil || step.Number != 0 {
		t.Errorf("the step has the number %d", step.Number)
	}
}
