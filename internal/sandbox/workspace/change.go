package workspace

import "fmt"

// A Change is a file that the sandbox has changed, and that differs from the user's.
type Change struct {
	Path   string `json:"path"`
	Status string `json:"status"` // added, modified or deleted
	// Conflict is set if the user has changed the file too, and the two cannot be merged.
	Conflict bool `json:"conflict,omitempty"`
	// Merged is set if they can.
	Merged bool `json:"merged,omitempty"`
	// Reverted is set if the change was applied, and the user has then reverted it.
	Reverted bool `json:"reverted,omitempty"`
	// Pushed is set if the change is in a commit that the sandbox has pushed.
	Pushed bool `json:"pushed,omitempty"`
	// RunBy names the tool that runs the file automatically, such as "direnv", if any does.
	RunBy string `json:"run_by,omitempty"`
	// Branched is set if the change is already on a branch of the user's.
	Branched bool `json:"branched,omitempty"`
}

// Warning says why a change with a RunBy deserves a second look.
func (c Change) Warning() string {
	return fmt.Sprintf("review %q: it is run or obeyed unasked, by %s", c.Path, c.RunBy)
}
