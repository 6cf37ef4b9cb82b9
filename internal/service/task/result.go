// Package task does one piece of review work. It runs a workload on a commit,
// judges on the host what that changed, and checks the resulting tree in a fresh
// sandbox. It pushes nothing by itself, and of a forge it knows only the neutral
// contracts.
package task

import (
	"time"

	"github.com/agentbox/agentbox"
)

// A State says where a task stands.
type State string

// The states. All but the first two are final.
const (
	Queued     State = "queued"
	Running    State = "running"
	Completed  State = "completed"
	NeedsHuman State = "needs-human"
	Failed     State = "failed"
	Cancelled  State = "cancelled"
	Superseded State = "superseded"
)

// A Result is what became of a task. Summary is in agentbox's own words; every
// other text may come from the repository or the sandbox.
type Result struct {
	State   State         `json:"state"`
	Summary string        `json:"summary"`
	Error   string        `json:"error,omitempty"`
	Mode    agentbox.Mode `json:"mode,omitempty"`
	// Report is what the workload printed.
	Report       string   `json:"report,omitempty"`
	Checks       []Check  `json:"checks,omitempty"`
	Replays      []Replay `json:"replays,omitempty"`
	ChangedFiles []string `json:"changed_files,omitempty"`
	// Protected are those of the changed files that only a person may change.
	Protected []string `json:"protected,omitempty"`
	Patch     string   `json:"patch,omitempty"`
	// RawPatch is set too if the patch is not UTF-8, which JSON would mangle.
	RawPatch []byte `json:"patch_base64,omitempty"`
	// Commit is the patch on top of the head. It is set only if it may be pushed.
	Commit string `json:"commit,omitempty"`
	Pushed bool   `json:"pushed,omitempty"`
}

// A Check is one command that was run on the resulting tree.
type Check struct {
	Kind     string        `json:"kind"` // setup or check
	Command  string        `json:"command"`
	Passed   bool          `json:"passed"`
	ExitCode int           `json:"exit_code"`
	Output   string        `json:"output,omitempty"`
	Duration time.Duration `json:"duration"`
}

// A Replay is one recorded run that was replayed against the resulting tree.
type Replay struct {
	Run         string   `json:"run"`
	Passed      bool     `json:"passed"`
	Differences []string `json:"differences,omitempty"`
}

// failures counts the checks and replays that did not pass.
func (r *Result) failures() (n int) {
	for _, c := range r.Checks {
		if !c.Passed {
			n++
		}
	}
	for _, replay := range r.Replays {
		if !replay.Passed {
			n++
		}
	}
	return n
}
