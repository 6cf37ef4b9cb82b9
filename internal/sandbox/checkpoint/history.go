package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Scope chooses sessions: those of a sandbox, which may have been removed since, or else
// those on a folder or on one above it. Those on a folder below it count too, if it is in their
// repository or has had a session itself, so that a folder of many projects chooses none.
type Scope struct {
	Sandbox string
	Dir     string // absolute, without links
}

// choose returns the logs that are in scope.
func (s Scope) choose(logs []*log) []*log {
	holdsDir := func(path string) bool { return within(path, s.Dir) }
	isProject := slices.ContainsFunc(logs, func(l *log) bool { return slices.ContainsFunc(l.paths(), holdsDir) })
	has := func(f loggedFolder) bool {
		inRepository := slices.ContainsFunc(f.Repos, func(r loggedRepo) bool { return holdsDir(string(r.Top)) })
		return holdsDir(string(f.Path)) || within(s.Dir, string(f.Path)) && (isProject || inRepository)
	}
	return slices.DeleteFunc(slices.Clone(logs), func(l *log) bool {
		if s.Sandbox != "" {
			return l.Sandbox != s.Sandbox
		}
		return !slices.ContainsFunc(l.Folders, has)
	})
}

// ErrNone means that there is no such checkpoint or session.
var ErrNone = errors.New("there is no checkpoint")

func (s Scope) none(what string) error {
	if s.Sandbox != "" {
		return fault.Hint(fault.Inputf("%w%s of sandbox %s", ErrNone, what, s.Sandbox), "`agentbox history "+s.Sandbox+"` lists those there are")
	}
	return fault.Hint(fault.Inputf("%w%s of %s", ErrNone, what, s.Dir), "`agentbox history` lists those there are; one is taken before each command that has the folder live")
}

// A Checkpoint is the state of a session's folders at one time.
type Checkpoint struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Kind is "start", "turn" or "end" of a session, or "mark" for one that the user asked for.
	Kind    string `json:"kind"`
	Label   string `json:"label,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
	Command string `json:"command,omitempty"`
	// Undo says that the session is an undo.
	Undo bool `json:"undo,omitempty"`
	// Changes counts, at the end of a session, the paths and refs that it changed.
	Changes int      `json:"changes,omitempty"`
	Folders []string `json:"folders"`
	// LeftOut are dependency and build folders. NotCovered names what else is missing, and why.
	LeftOut    []string `json:"left_out,omitempty"`
	NotCovered []string `json:"not_covered,omitempty"`
}

func (l *log) describe(p point) Checkpoint {
	c := Checkpoint{ID: p.ID, Time: p.Time, Kind: p.Kind, Label: p.Label, Sandbox: l.Sandbox, Command: l.Command, Undo: l.Undo != "", Changes: p.Changes, Folders: l.paths()}
	for i, f := range l.Folders {
		c.LeftOut = append(c.LeftOut, convert[string](f.LeftOut)...)
		if p.States[i].Gaps != "" {
			c.NotCovered = append(c.NotCovered, p.States[i].Gaps)
		}
	}
	return c
}

// History returns the checkpoints in scope, the oldest first.
func (s *Store) History(scope Scope) ([]Checkpoint, error) {
	logs, err := s.logs(nil)
	var all []Checkpoint
	for _, l := range scope.choose(logs) {
		for _, p := range l.points {
			all = append(all, l.describe(p))
		}
	}
	slices.SortStableFunc(all, func(a, b Checkpoint) int { return a.Time.Compare(b.Time) })
	return all, err
}

// find returns the checkpoint with that ID, or the newest with that label. An ID need not be
// of the current folder.
func find(logs []*log, scope Scope, name string) (*log, point, error) {
	chosen := scope.choose(logs)
	for _, l := range slices.Backward(logs) {
		inScope := slices.Contains(chosen, l)
		for _, p := range l.points {
			if p.ID == name && (scope.Sandbox == "" || inScope) || p.Label == name && inScope {
				return l, p, nil
			}
		}
	}
	return nil, point{}, scope.none(fmt.Sprintf(" %q", name))
}
