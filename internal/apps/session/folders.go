package session

import (
	"context"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/live"
	"github.com/agentbox/agentbox/internal/sys/glob"
)

// included adds the application's program to the files that are shown, since git ignores it as a rule.
// That shows no other file, because Load takes only an executable for a program.
func (s *Session) included(a *App) []string {
	include := s.options.Include
	for _, folder := range s.options.Folders {
		if name, below := strings.CutPrefix(a.file, folder.Path+"/"); below && !a.singleFile {
			include = append(slices.Clip(include), "/"+glob.Quote(name))
		}
	}
	return include
}

// beginFolders makes the run one session on the live folders, which may be nil.
func (s *Session) beginFolders(ctx context.Context, folders *live.Folders) (err error) {
	if s.folders.Store(folders); folders == nil {
		return nil
	}
	s.say(folders.Summary())
	s.onFolders, err = folders.Begin(ctx, s.Trace.Run.Agent)
	return err
}

// SettleFolders returns once the commits made in the sandbox are the user's. It returns what there is to say of that.
func (s *Session) SettleFolders() []string {
	folders := s.folders.Load()
	if folders == nil {
		return nil
	}
	folders.Settle()
	notes := folders.Notes()
	s.say(notes)
	return notes
}

// release ends the lease, and finishes with the live folders.
func (s *Session) release(ctx context.Context, lease *agentbox.Lease) error {
	folders := s.folders.Swap(nil)
	err := (&sandbox.Instance{Lease: lease, Live: folders}).Release(ctx)
	if folders != nil {
		s.say(folders.Notes())
	}
	if s.onFolders != nil {
		for _, change := range s.onFolders.End(ctx) {
			if change.RunBy != "" {
				s.say([]string{change.Warning()})
			}
		}
	}
	s.onFolders = nil
	return err
}

func (s *Session) say(notes []string) {
	for _, note := range notes {
		s.options.Host.Notify(fault.Printable(note))
	}
}
