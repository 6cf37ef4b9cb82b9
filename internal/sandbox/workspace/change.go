package workspace

import "fmt"

// A Change is a file that the sandbox has changed, and that differs from the user's.
type Change struct {
	Path   string `json:"path"`
	Status string `json:"status"` // added, modified or deleted
	// Conflict is set if the user has changed the file too.
	Conflict bool `json:"conflict,omitempty"`
	// RunBy names the tool that runs the file automatically, such as "direnv", if any does.
	RunBy string `json:"run_by,omitempty"`
	// Branched is set if the change is already on a branch of the user's.
	Branched bool `json:"branched,omitempty"`
}

// Warning says why a change with a RunBy deserves a second look.
func (c Change) Warning() string {
	return fmt.Sprintf("review %q: it is run or obeyed unasked, by %s", c.Path, c.RunBy)
}
