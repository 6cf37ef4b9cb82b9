package trace

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func FuzzOpen(f *testing.F) {
	const step = `{"step":1,"action":{"type":"press","keys":["a"]},"after":{"screenshot":"a.png"}}` + "\n"
	f.Add([]byte(`{"schema_version":"1","status":"succeeded","step_count":1}`), []byte(step))
	f.Add([]byte(`{"schema_version":"1","status":"running"}`), []byte(step+"{\"message\":\"\xc3\x00"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, run, steps []byte) {
		if err := errors.Join(os.WriteFile(filepath.Join(dir, RunFile), run, 0o600), os.WriteFile(filepath.Join(dir, StepsFile), steps, 0o600)); err != nil {
			t.Fatal(err)
		}
		switch got, err := Open(dir); {
		case err != nil && fault.Status(err) != fault.StatusInput:
			t.Errorf("%v is not marked as bad input", err)
		case err == nil && (got.Status == Running || got.StepCount != len(got.Steps)):
			t.Errorf("got %+v", got)
		}
	})
}
