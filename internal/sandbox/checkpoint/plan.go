package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Request says what to undo.
type Request struct {
	Scope Scope
	// To is a checkpoint's ID or label. Without it, the last session that changed anything is
	// undone, and what that did not touch is left alone.
	To string
	// Paths limits the undo to those files and folders, and keeps it from changing branches
	// and the index. They are from Scope.Dir, or if that is outside the session's folders, from the first of those.
	Paths []string
}

// A Plan is what an undo will do. Paths are from the checkpoint's first folder.
type Plan struct {
	// Checkpoint is the one to go back to. It is nil if no session has changed anything.
	Checkpoint *Checkpoint `json:"checkpoint"`
	Files      []FileStep  `json:"files"`
	Refs       []RefChange `json:"refs"`
	// Indexes are the repositories in which what is staged is restored.
	Indexes []string `json:"indexes"`
	Notes   []string `json:"notes,omitempty"`

	request Request
	log     string // the name of the session's
	folders []*folderPlan
	repos   []repoPlan
}

// A FileStep is what an undo does to one path. That of a folder ends in a slash.
type FileStep struct {
	Path   string `json:"path"`
	Action string `json:"action"`       // restore, delete or move
	To     string `json:"to,omitempty"` // where it is moved
	// ChangedSince is set if the path was changed after the session had ended.
	ChangedSince bool `json:"changed_since,omitempty"`
}

// NoPlan returns the plan that does nothing.
func NoPlan() *Plan { return &Plan{Files: []FileStep{}, Refs: []RefChange{}, Indexes: []string{}} }

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Files)+len(p.Refs)+len(p.Indexes) == 0 }

// A pathList is the paths that the user has named, from dir.
type pathList struct {
	dir   string
	names []string
	// fromAbove says that they are from dir even if that is above the session's folders.
	fromAbove bool
}

func (l pathList) absolute(folders []string) (paths []string) {
	base := l.dir
	if !slices.ContainsFunc(folders, func(folder string) bool { return within(folder, base) || l.fromAbove && within(base, folder) }) {
		base = folders[0]
	}
	for _, name := range l.names {
		if !filepath.IsAbs(name) {
			paths = append(paths, filepath.Join(base, name))
			continue
		}
		name = filepath.Clean(name)
		if !slices.ContainsFunc(folders, func(folder string) bool { return within(folder, name) }) {
			name = resolveAbove(name)
		}
		paths = append(paths, name)
	}
	return paths
}

// resolveAbove resolves the links in as much of path as exists.
func resolveAbove(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	return filepath.Join(resolveAbove(filepath.Dir(path)), filepath.Base(path))
}

// in returns a function that reports whether a path from the top of folders[i] is chosen.
func (l pathList) in(folders []string, i int) func(string) bool {
	paths := l.absolute(folders)
	return func(name string) bool {
		return len(paths) == 0 || slices.ContainsFunc(paths, func(path string) bool { return within(path, filepath.Join(folders[i], name)) })
	}
}

// Plan works out what an undo would do, and changes nothing in the folders.
func (s *Store) Plan(ctx context.Context, r Request) (*Plan, error) {
	p, v, err := s.plan(ctx, r, "")
	if v != nil {
		v.close()
	}
	return p, err
}

// plan also returns the open view, unless it fails or there is no checkpoint to go back to.
// If logName is set, that is the session.
func (s *Store) plan(ctx context.Context, r Request, logName string) (*Plan, *view, error) {
	p := NoPlan()
	p.request = r
	logs, err := s.logs(nil)
	if err != nil {
		return nil, nil, err
	}
	paths := pathList{r.Scope.Dir, r.Paths, r.Scope.Sandbox == ""}
	var v *view
	if r.To != "" {
		v, err = s.viewFrom(ctx, logs, r)
	} else {
		others := func(l *log) bool { return logName != "" && filepath.Base(l.path) != logName }
		v, err = s.lastChange(ctx, slices.DeleteFunc(r.Scope.choose(logs), others), r.Scope, paths)
	}
	if err == nil && v == nil && len(r.Paths) > 0 {
		err = fault.Hint(fault.Inputf("no session has changed %s", nameSome(r.Paths, len(r.Paths))), "`agentbox diff --name-status` lists what the last one changed")
	}
	if v == nil {
		return p, nil, err
	}
	if err := p.fill(ctx, v, logs, paths); err != nil {
		v.close()
		return nil, nil, err
	}
	return p, v, nil
}

func (s *Store) viewFrom(ctx context.Context, logs []*log, r Request) (*view, error) {
	l, from, err := find(logs, r.Scope, r.To)
	if err != nil {
		return nil, err
	}
	v, err := s.openView(ctx, l)
	if err != nil {
		return nil, err
	}
	v.from = from
	if err := v.readNow(ctx); err != nil {
		v.close()
		return nil, err
	}
	v.to = v.nowStates()
	return v, nil
}

func (p *Plan) fill(ctx context.Context, v *view, logs []*log, paths pathList) error {
	if err := v.readNow(ctx); err != nil {
		return err
	}
	if err := v.checkPaths(paths); err != nil {
		return err
	}
	c, err := v.stores.compare(v.log.Folders, v.from.States, v.to)
	if err != nil {
		return err
	}
	p.Checkpoint, p.log, p.Notes = new(v.log.describe(v.from)), filepath.Base(v.log.path), append(v.notes, c.notes...)
	for i, f := range v.stores {
		byUser := []stretch{{v.to[i], v.now[i].State}}
		if p.request.To != "" {
			byUser = betweenSessions(logs, v.log.paths()[i], v.from, v.now[i].State)
		}
		fp, err := v.planFolder(ctx, i, c.differences[i], paths.in(v.log.paths(), i), byUser)
		if err != nil {
			return err
		}
		p.folders = append(p.folders, fp)
		for _, step := range fp.steps {
			if step.Path = shownPath(v.log.Folders, i, step.Path); step.To != "" {
				step.To = shownPath(v.log.Folders, i, step.To)
			}
			p.Files = append(p.Files, step)
		}
		if p.Notes = append(p.Notes, fp.notes()...); len(paths.names) > 0 {
			continue
		}
		for _, repo := range v.log.Folders[i].Repos {
			if err := p.planRepo(ctx, v, f, i, repo, byUser); err != nil {
				return fmt.Errorf("the repository %s: %w", repo.Top, err)
			}
		}
	}
	return nil
}

// checkPaths refuses a path that neither the checkpoint nor the folders have, which is likely a slip,
// and one that the checkpoint does not cover.
func (v *view) checkPaths(paths pathList) error {
	folders := v.log.paths()
	for n, path := range paths.absolute(folders) {
		known := false
		for i, folder := range folders {
			if known = known || within(path, folder); known || !within(folder, path) {
				continue
			}
			if v.stores[i].lookup(v.from.States[i]).at(path[len(folder)+1:]).uncovered() {
				return fault.Inputf("checkpoint %s does not cover %q: it is hidden, generated, too large or unreadable", v.from.ID, paths.names[n])
			}
			for _, s := range []state{v.from.States[i], v.to[i], v.now[i].State} {
				known = known || v.stores[i].lookup(s).at(path[len(folder)+1:]).kind != absent
			}
		}
		if !known {
			return fault.Inputf("%q is neither in the checkpoint nor in %s now", paths.names[n], nameSome(folders, len(folders)))
		}
	}
	return nil
}

// A stretch is a time in which no session ran, so that what changed is the user's work.
type stretch struct{ before, after state }

// betweenSessions returns the stretches of a folder from one checkpoint until now.
func betweenSessions(logs []*log, path string, from point, now state) (stretches []stretch) {
	type event struct {
		point
		state state
	}
	var events []event
	for _, l := range logs {
		for _, p := range l.points {
			s, has := l.stateOf(p, path)
			if !has {
				break
			}
			if events = append(events, event{p, s}); p.ID == l.last().ID && !l.ended() && !l.running() {
				// It cannot be told when it was killed, so it is safer to name too much.
				events = append(events, event{point{Time: p.Time, Kind: atEnd}, s})
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(a.Time.UnixNano(), b.Time.UnixNano()) })
	events = append(events, event{state: now})
	running, reached := 0, false
	for i, e := range events[:len(events)-1] {
		switch e.Kind {
		case atStart:
			running++
		case atEnd:
			running--
		}
		if reached = reached || e.ID == from.ID; reached && running == 0 {
			stretches = append(stretches, stretch{e.state, events[i+1].state})
		}
	}
	return stretches
}
