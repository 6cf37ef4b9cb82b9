package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/hide"
)

// A view is a session as another command sees it, with its folders' stores locked.
type view struct {
	store  *Store
	log    *log
	stores folderStores
	notes  []string
	// from is where the changes of interest start, and to is where they end.
	from point
	to   []state

	alsoHidden []string // absolute paths, besides those that hide finds

	now      []latest  // once readNow has been called
	readings []reading // by which now was read
	// blind is why it could not be told what is hidden now. Then only what the session's
	// checkpoints cover has been read.
	blind error
}

func (s *Store) openView(ctx context.Context, l *log) (*view, error) {
	notes, err := s.recover(ctx, l.paths())
	if err != nil {
		return nil, err
	}
	v := &view{store: s, log: l, notes: notes}
	if v.stores, err = s.lockFolders(ctx, l.paths()); err != nil {
		return nil, err
	}
	for _, f := range v.stores {
		if err := f.openPacks(f.names); err != nil {
			v.close()
			return nil, err
		}
	}
	if len(l.points) > 0 {
		v.from = l.first()
	}
	return v, nil
}

func (v *view) close() { v.stores.close() }

// readNow stores the folders as they are.
func (v *view) readNow(ctx context.Context) error {
	if v.now != nil {
		return nil
	}
	limits, err := v.store.limits()
	if err != nil {
		return err
	}
	for i, logged := range v.log.Folders {
		if _, err := os.Lstat(string(logged.Path)); errors.Is(err, os.ErrNotExist) {
			return fault.Hint(fault.Inputf("the folder %s is gone", logged.Path), "move it back, or make an empty one there and give --to with a checkpoint from `agentbox history`")
		}
		r := reading{Folder: logged.folder(), limits: limits, room: limits.checkpoint(), lasting: true}
		if len(v.log.points) > 0 {
			r.earlier = []state{v.from.States[i], v.log.last().States[i]}
			if !v.log.ended() {
				r.recheckSince = v.log.first().Time
			}
		}
		if err := v.findSkip(ctx, v.stores[i], &r); err != nil {
			return err
		}
		v.readings = append(v.readings, r)
	}
	return v.readAgain(ctx)
}

func (v *view) readAgain(ctx context.Context) (err error) {
	v.now = make([]latest, len(v.stores))
	for i, f := range v.stores {
		if v.now[i], _, err = f.read(ctx, v.readings[i]); err != nil {
			return v.store.withHint(fmt.Errorf("read %s: %w", v.readings[i].Path, err))
		}
		v.now[i].Partial = v.blind != nil
		_ = f.saveLatest(v.now[i]) // it only saves time
	}
	return nil
}

// findSkip sets r.Skip to what is hidden now, or was in the session. What the session's
// checkpoints cover is not skipped, or a sandbox could keep its changes from being undone by
// having git ignore them.
func (v *view) findSkip(ctx context.Context, f *folderStore, r *reading) error {
	covered, hidden := map[string]bool{}, map[string]bool{}
	for _, s := range r.earlier {
		all, err := f.compare(state{}, s)
		if err != nil {
			return err
		}
		for _, d := range all {
			covered[r.Path+"/"+d.path] = d.after.kind != skipped
		}
	}
	for _, s := range append(r.earlier, f.latest.State) {
		seen, _ := f.sightings(s) // hide remembers them too
		for _, known := range seen {
			hidden[string(known.Path)] = true
		}
	}
	for _, path := range v.alsoHidden {
		hidden[path] = true
	}
	set, err := hide.Find(ctx, v.store.dirs, r.Path, r.Repos, r.Rules)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		v.blind = cmp.Or(v.blind, err)
		v.notes = append(v.notes, fmt.Sprintf("It cannot be told which files are hidden (%v), so those that no checkpoint of the session has are left alone.", err))
		r.Skip = func(path string, _ bool) bool { return !covered[path] }
		return nil
	}
	r.Skip = func(path string, isDir bool) bool { return !covered[path] && (hidden[path] || set.Skips(path, isDir)) }
	r.LeftOut = set.Generated()
	return set.Close()
}

func (v *view) nowStates() (states []state) {
	for _, now := range v.now {
		states = append(states, now.State)
	}
	return states
}

// toEnd makes the view that of the whole session, which if it has not ended is up to now.
func (v *view) toEnd(ctx context.Context) error {
	if last := v.log.last(); v.log.ended() {
		if v.to = last.States; last.Late {
			v.notes = append(v.notes, "The session was killed, so what changed until the next one began counts as its work.")
		}
		return nil
	}
	if v.log.running() {
		v.notes = append(v.notes, "The session is still running.")
	} else {
		v.notes = append(v.notes, "The session was killed, so all that has changed since it began counts as its work.")
	}
	err := v.readNow(ctx)
	v.to = v.nowStates()
	return err
}

// lastChange returns the last of logs, which are those in scope, that changed anything, or any of paths. If none
// did, it returns nil. An undo of some paths does not hide the rest of the session that it undid.
func (s *Store) lastChange(ctx context.Context, logs []*log, scope Scope, paths pathList) (*view, error) {
	now := time.Now()
	active := map[*log]time.Time{}
	if len(logs) == 0 {
		return nil, scope.none("")
	}
	for _, l := range logs {
		if active[l] = l.last().Time; l.running() {
			active[l] = now
		}
	}
	slices.SortStableFunc(logs, func(a, b *log) int { return active[a].Compare(active[b]) })
	for _, l := range slices.Backward(logs) {
		sameGit := slices.EqualFunc(l.first().States, l.last().States, func(a, b state) bool { return a.Git == b.Git })
		if l.ended() && l.last().Changes == 0 && sameGit || l.Undo == undoSome && len(paths.names) == 0 {
			continue
		}
		v, err := s.openView(ctx, l)
		if err != nil {
			return nil, err
		}
		changed, err := v.changedAny(ctx, paths)
		if err == nil && changed {
			return v, nil
		}
		if v.close(); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (v *view) changedAny(ctx context.Context, paths pathList) (bool, error) {
	if err := v.toEnd(ctx); err != nil {
		return false, err
	}
	c, err := v.stores.compare(v.log.Folders, v.from.States, v.to)
	if err != nil {
		return false, err
	}
	if len(paths.names) > 0 {
		for i, differences := range c.differences {
			chosen := paths.in(v.log.paths(), i)
			if slices.ContainsFunc(differences, func(d difference) bool { _, listed := d.change(); return listed && chosen(d.path) }) {
				return true, nil
			}
		}
		return false, nil
	}
	if c.count() > 0 {
		return true, nil
	}
	staged, err := v.changedIndexes(ctx)
	return len(staged) > 0, err
}
