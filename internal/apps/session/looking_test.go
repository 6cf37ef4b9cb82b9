package session

import (
	"testing"
	"time"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/private"
)

// A live page looks at the screen at instants at which a replay does not.
func TestLookingChangesNoKeyRepeat(t *testing.T) {
	t.Parallel()
	const secondRepeat = 700 * time.Millisecond
	logs := map[bool]string{}
	for _, looks := range []bool{false, true} {
		s := start(t, map[string]string{
			ManifestFile: `{"command": "wish", "args": ["keys.tcl"], "packages": ["tk"], "gl": false}`,
			"keys.tcl":   "pack [label .l -text Keys]; bind . <KeyPress> {puts stderr %t}", // it draws nothing, or filming would look too
		})
		down, err := private.Of(s.Desktop).Perform(t.Context(), action.Action{Type: action.KeyDown, Key: "Right"})
		must(t, err)
		must(t, s.Desktop.Advance(t.Context(), down+secondRepeat))
		if looks {
			_, err := s.Desktop.Screenshot(t.Context())
			must(t, err)
		}
		do(t, s, action.Action{Type: action.KeyUp, Key: "Right"})
		log, err := finish(t, s, nil).ReadFile(trace.StderrFile)
		must(t, err)
		logs[looks] = string(log)
	}
	if logs[true] != logs[false] || logs[true] == "" {
		t.Errorf("with a look:\n%swithout:\n%s", logs[true], logs[false])
	}
}
