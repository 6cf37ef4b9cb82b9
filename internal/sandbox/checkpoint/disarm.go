package checkpoint

import (
	"bytes"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/agentbox/agentbox/internal/sandbox/gitguard"
)

// disarmedEnding has the form of the guard's own.
const disarmedEnding = ".disarmed~undone"

// maxJudged is the size above which a file of a git folder counts as armed, if its content matters.
const maxJudged = 512 << 20

// disarm changes the plan so that it arms no git folder. A checkpoint may have caught one before
// the guard had made it harmless, and parts of two harmless states may add up to a harmful one.
func (p *folderPlan) disarm(ctx context.Context) error {
	added := map[string]map[string]bool{} // by folder, the names at or below which something is put, in lower case
	for _, name := range slices.AppendSeq(slices.Sorted(maps.Keys(p.files)), maps.Keys(p.made)) {
		if e := p.files[name]; e.kind == absent && !p.made[name] {
			continue
		} else if e.kind != absent && strings.EqualFold(path.Base(name), ".git") { // it could lead anywhere
			p.restoreAside(name)
			continue
		}
		for ; name != "."; name = path.Dir(name) {
			if added[path.Dir(name)] == nil {
				added[path.Dir(name)] = map[string]bool{}
			}
			added[path.Dir(name)][strings.ToLower(path.Base(name))] = true
		}
	}
	newJudge := sync.OnceValues(func() (gitguard.Judge, error) { return gitguard.NewJudge(ctx) })
	for _, dir := range slices.Sorted(maps.Keys(added)) {
		has := func(base string) bool {
			return slices.ContainsFunc(p.now.children(p.current(dir)), func(e entry) bool { return strings.EqualFold(e.name, base) })
		}
		willHave := func(base string) bool { return added[dir][strings.ToLower(base)] || has(base) }
		if !gitguard.IsGitFolder(path.Base(dir), willHave) {
			continue
		}
		judge, err := newJudge()
		if err != nil {
			return err
		}
		if err := p.disarmFolder(judge, dir, gitguard.IsGitFolder(path.Base(dir), has)); err != nil {
			return err
		}
	}
	return nil
}

// disarmFolder judges what is put in a git folder, and unless it is one already, what stays there.
func (p *folderPlan) disarmFolder(judge gitguard.Judge, dir string, wasGit bool) (err error) {
	content := func(e entry) []byte {
		var data bytes.Buffer
		if err == nil && e.kind == file && e.size <= maxJudged {
			err = p.now.objects.writeContent(&data, e)
		}
		return data.Bytes()
	}
	inert := func(name string, e entry) bool {
		tooLarge := false
		read := func() []byte { tooLarge = e.size > maxJudged; return content(e) }
		return e.kind == file && judge.Inert(strings.TrimPrefix(name, dir+"/"), read) && !tooLarge
	}
	for _, name := range slices.Sorted(maps.Keys(p.files)) {
		if e := p.files[name]; within(dir, name) && e.kind != absent && !inert(name, e) {
			p.restoreAside(name)
		}
	}
	var walk func(string, entry)
	walk = func(name string, e entry) {
		_, planned := p.files[name]
		if e.kind != folder && e.kind != absent && e.kind != skipped && !planned && !inert(name, e) {
			p.moveAside(name)
		}
		for _, child := range p.now.children(e) {
			walk(path.Join(name, child.name), child)
		}
	}
	if !wasGit {
		walk(dir, p.current(dir))
	}
	head, config := path.Join(dir, "HEAD"), path.Join(dir, "config")
	settings, changed := p.files[config]
	if !changed && !p.gone[config] {
		settings = p.current(config)
	}
	switch placed := p.files[head].kind != absent; {
	case judge.Cancels(content(settings)):
	case placed:
		p.restoreAside(head)
	case (changed || !wasGit) && p.current(head).hasContent() && !p.gone[head]:
		p.moveAside(head)
	}
	return err
}

// restoreAside restores a file under another name, and leaves what has its own. A link becomes a
// file that holds its target.
func (p *folderPlan) restoreAside(name string) {
	e := p.files[name]
	if e.kind == link {
		e.kind, e.mode = file, 0o644
	}
	delete(p.files, name)
	delete(p.from, name)
	p.files[p.freeName(name, disarmedEnding)], p.disarmed = e, append(p.disarmed, name)
}

func (p *folderPlan) moveAside(name string) {
	p.cleared = append(p.cleared, move{text(name), text(p.freeName(name, disarmedEnding))})
	p.gone[name], p.disarmed = true, append(p.disarmed, name)
}
