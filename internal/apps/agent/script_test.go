package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func load(t *testing.T, text string) (*Script, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "s.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := LoadScript(path)
	if err != nil {
		return nil, err
	}
	return s, s.Prepare(320, 120, func(name string) (string, bool) {
		value, given := map[string]string{"PASSWORD": "opensesame"}[name]
		return value, given
	})
}

func TestScriptSucceedsWithoutDoneAndRepeatsWhatAPersonOvertook(t *testing.T) {
	script, err := load(t, "\uFEFF# log in\r\n\r\n  {\"type\":\"type\",\"secret\":\"PASSWORD\"}  \r\n// go\r\n{\"type\":\"wait\",\"ms\":5}")
	if err != nil {
		t.Fatal(err)
	}
	s := fakeDesktop{overtakeAt: 2}
	if err := Run(t.Context(), script, &s, script.Steps()); err != nil {
		t.Fatal(err)
	}
	if len(s.steps) != 4 || s.steps[0].Action.Text != "opensesame" || s.steps[2].Action.MS != 5 || !s.last().Success {
		t.Errorf("steps are %+v", s.steps)
	}
}

func TestScriptGoesOnWithWhatIsLeftOfAWaitThatWasCutShort(t *testing.T) {
	for keptMS, want := range map[int]string{
		850:  "[wait 100 ms wait 4000 ms press x done (success)]",
		9000: "[wait 100 ms press x done (success)]",
	} {
		script, err := load(t, `{"type":"wait","ms":5000}`+"\n"+`{"type":"press","keys":["x"]}`)
		if err != nil {
			t.Fatal(err)
		}
		s := fakeDesktop{cutAt: 1, keptMS: keptMS}
		err = Run(t.Context(), script, &s, script.Steps())
		if got := fmt.Sprint(Input{History: s.steps}.Actions()); err != nil || strings.ReplaceAll(got, "for ", "") != want {
			t.Errorf("after a person's %d ms: got %s, %v; want %s", keptMS, got, err, want)
		}
	}
}

func TestScriptErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"\n\n{\"type\":\"jump\"}":                                              `line 3: unknown action type "jump"`,
		`{"type":"click","x":320,"y":0}`:                                       "line 1: click: (320, 0) is off the 320x120 screen",
		`{"type":"type","secret":"TOKEN"}`:                                     "line 1: type: the secret TOKEN has no value",
		"{\"type\":\"done\",\"success\":true}\n{\"type\":\"wait\",\"ms\":1}\n": "line 2: wait follows done",
		"# nothing\n": "s.jsonl has no action",
	} {
		if _, err := load(t, text); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error is %v, want %s", text, err, want)
		}
	}
}

func FuzzScript(f *testing.F) {
	f.Add("# hello\n{\"type\":\"wait\",\"ms\":1}\n")
	f.Fuzz(func(t *testing.T, text string) {
		var s Script
		if err := s.parse([]byte(text)); err != nil && !strings.Contains(err.Error(), " line ") {
			t.Errorf("error names no line: %v", err)
		}
		for _, l := range s.lines {
			if err := l.action.Validate(); err != nil {
				t.Errorf("line %d was accepted: %v", l.number, err)
			}
		}
	})
}
