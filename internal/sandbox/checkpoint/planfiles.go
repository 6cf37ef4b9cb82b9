package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
)

// A folderPlan is what an undo does in one folder, in the order of the fields.
type folderPlan struct {
	path        string
	target, now *lookup
	byUser      map[string]bool

	from    filetree.Versions // the files that are replaced or deleted
	cleared []move            // what is not covered, and is in the way
	made    map[string]bool   // folders
	back    []move            // skipped files whose folder was moved
	removed []string          // folders, the deepest first
	evicted []move            // folders that cannot be emptied, and are in the way of a file
	files   map[string]entry  // an absent one is deleted
	modes   map[string]uint16 // of folders

	gone     map[string]bool // what is there now, and will not be
	steps    []FileStep
	left     []string
	lost     []string
	disarmed []string
}

type move struct {
	From text `json:"from"`
	To   text `json:"to"`
}

func (v *view) planFolder(ctx context.Context, i int, differences []difference, chosen func(string) bool, byUser []stretch) (*folderPlan, error) {
	f := v.stores[i]
	p := &folderPlan{
		path: v.log.paths()[i], target: f.lookup(v.from.States[i]), now: f.lookup(v.now[i].State), byUser: map[string]bool{},
		from: filetree.Versions{}, made: map[string]bool{}, files: map[string]entry{}, modes: map[string]uint16{}, gone: map[string]bool{},
	}
	for _, s := range byUser {
		edits, err := f.compare(s.before, s.after)
		if err != nil {
			return nil, err
		}
		for _, d := range edits {
			// What was only too large for one of the checkpoints has not changed.
			p.byUser[d.path] = p.byUser[d.path] || d.before.kind != tooLarge || d.before.stamp != d.after.stamp
		}
	}
	moved, err := p.movedSecrets(f, v.from.States[i], v.now[i].State)
	if err != nil {
		return nil, err
	}
	var unwanted []string
	for _, d := range differences {
		if !chosen(d.path) {
			continue
		}
		if d.before.kind == skipped {
			p.planSkipped(d.path, moved[d.path])
		} else if p.planEntry(d) {
			unwanted = append(unwanted, d.path)
		}
	}
	for _, name := range slices.Backward(unwanted) {
		p.planRemoval(name)
	}
	if err := p.disarm(ctx); err != nil {
		return nil, err
	}
	p.listSteps()
	return p, cmp.Or(p.target.err, p.now.err)
}

// movedSecrets returns where the skipped files of the target are now, by their old paths.
func (p *folderPlan) movedSecrets(f *folderStore, target, now state) (map[string]string, error) {
	before, err := f.sightings(target)
	if err != nil {
		return nil, err
	}
	after, err := f.sightings(now)
	places, moved := map[identity]text{}, map[string]string{}
	for _, s := range after {
		places[s.identity] = s.Path
	}
	for _, s := range before {
		if place := places[s.identity]; place != "" && place != s.Path && p.target.at(string(place[len(p.path)+1:])).kind == absent {
			moved[string(s.Path[len(p.path)+1:])] = string(place[len(p.path)+1:])
		}
	}
	return moved, err
}

// current returns what is at name once the folders above it are in place.
func (p *folderPlan) current(name string) entry {
	if p.made[path.Dir(name)] {
		return entry{}
	}
	return p.now.at(name)
}

func (p *folderPlan) planSkipped(name, movedTo string) {
	switch {
	case p.now.at(name).kind != absent:
	case movedTo == "":
		p.lost = append(p.lost, name)
	case p.needFolder(path.Dir(name)):
		p.back, p.gone[movedTo] = append(p.back, move{text(movedTo), text(name)}), true
	}
}

// planEntry plans to make a path as the target has it. It reports whether there is a folder
// that should go.
func (p *folderPlan) planEntry(d difference) (unwanted bool) {
	want, now := d.before, p.current(d.path)
	switch {
	case want.uncovered() || want.same(now):
		return false
	case want.kind == absent:
		if now.hasContent() {
			p.replace(d.path, entry{})
		} else if now.uncovered() && now.kind != skipped && p.now.at(path.Dir(d.path)).kind == folder {
			p.left = append(p.left, d.path)
		}
		return now.kind == folder && !d.after.hasContent()
	case want.kind == folder:
		if p.needFolder(d.path) {
			p.modes[d.path] = want.mode
		}
		return false
	case !p.needFolder(path.Dir(d.path)) || !p.clear(d.path):
		return false
	}
	p.replace(d.path, want)
	return p.current(d.path).kind == folder
}

func (p *folderPlan) replace(name string, with entry) {
	p.files[name] = with
	if now := p.current(name); now.hasContent() {
		p.from[name], p.gone[name] = now.version(), with.kind == absent
	}
}

// clear sets aside what is at name if no checkpoint covers it. It reports false for what is
// skipped, which is never touched.
func (p *folderPlan) clear(name string) bool {
	switch now := p.current(name); {
	case now.kind == skipped:
		if !slices.Contains(p.left, name) {
			p.left = append(p.left, name)
		}
		return false
	case now.uncovered():
		p.cleared = append(p.cleared, move{text(name), text(p.freeName(name, ".before-undo"))})
	}
	return true
}

// freeName returns a name beside name, with that ending, that nothing has or will have.
func (p *folderPlan) freeName(name, ending string) string {
	dir, base := path.Split(name)
	for n, suffix := 2, ending; ; n, suffix = n+1, "."+strconv.Itoa(n)+ending {
		free := dir + base[:min(len(base), 200)] + suffix
		if _, planned := p.files[free]; !planned && p.current(free).kind == absent && p.target.at(free).kind == absent {
			return free
		}
	}
}

// needFolder plans that there be a folder at name, and reports whether there can be.
func (p *folderPlan) needFolder(name string) bool {
	if name == "." || p.made[name] {
		return true
	}
	if !p.needFolder(path.Dir(name)) || !p.clear(name) {
		return false
	}
	now := p.current(name)
	if now.hasContent() {
		p.replace(name, entry{})
	}
	if now.kind != folder {
		p.made[name], p.modes[name] = true, p.target.at(name).mode
	}
	return true
}

// planRemoval removes a folder if the plan empties it.
func (p *folderPlan) planRemoval(name string) {
	if !slices.ContainsFunc(p.now.children(p.now.at(name)), func(e entry) bool { return !p.gone[name+"/"+e.name] }) {
		p.removed, p.gone[name] = append(p.removed, name), true
	} else if p.files[name].kind != absent {
		p.evicted = append(p.evicted, move{text(name), text(p.freeName(name, ".before-undo"))})
	}
}

func (p *folderPlan) listSteps() {
	add := func(name, action string, to text) {
		p.steps = append(p.steps, FileStep{name, action, string(to), p.byUser[strings.TrimSuffix(name, "/")]})
	}
	for _, m := range slices.Concat(p.cleared, p.back, p.evicted) {
		add(string(m.From), "move", m.To)
	}
	for name, e := range p.files {
		if e.kind == absent {
			add(name, "delete", "")
		} else {
			add(name, "restore", "")
		}
	}
	parents := map[string]bool{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(p.files)), slices.Collect(maps.Keys(p.made)), p.removed) {
		parents[path.Dir(name)] = true
	}
	// A folder that comes or goes with what is in it needs no line.
	for name := range p.modes {
		if !p.made[name] || !parents[name] {
			add(name+"/", "restore", "")
		}
	}
	for _, name := range p.removed {
		if !parents[name] {
			add(name+"/", "delete", "")
		}
	}
	slices.SortStableFunc(p.steps, func(a, b FileStep) int { return strings.Compare(a.Path, b.Path) })
}

func (p *folderPlan) notes() (notes []string) {
	for _, list := range []struct {
		format string
		names  []string
	}{
		{"In %s, these are left as they are, since they are hidden or no checkpoint covers them: %s.", p.left},
		{"In %s, these are gone, and were left out of the checkpoint as hidden or generated: %s.", p.lost},
		{"In %s, these belong to a repository that a sandbox could write, so they get a name under which git does not run them: %s.", p.disarmed},
	} {
		if len(list.names) > 0 {
			notes = append(notes, fmt.Sprintf(list.format, filetree.Quote(p.path), nameSome(list.names, len(list.names))))
		}
	}
	return notes
}
