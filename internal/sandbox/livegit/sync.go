package livegit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// lockWait is how long git may hold a lock before a Sync goes on without that file. The lock's
// removal calls for another Sync.
const lockWait = 2 * time.Second

// A pass is one Open, Sync or Finish, which has the Repo's lock.
type pass struct {
	*state
	folders
	store *store
	book  folder // the Repo's own
	dir   string
	pool  *agentbox.Pool
	lock  *os.File
	isNew bool

	config       gitrepo.Config // nil until it is needed
	user, inside side
	stopped      bool   // the sandbox has stopped, and all must be handed over
	lastTry      bool   // a lock of git's is not waited for any more
	blocked      bool   // git has refused a write, so no ref is moved
	refusal      string // what git said then, if anything
	partial      bool   // an export has left something for another
	handedOver   bool
	unsettled    error // a lock that was given up on
}

// begin starts a pass. With a source, there need be no state yet.
func begin(ctx context.Context, pool *agentbox.Pool, dir string, source *Source) (_ *pass, err error) {
	p := &pass{store: &store{dir: dir}, dir: dir, pool: pool}
	if p.lock, err = filelock.Lock(ctx, filepath.Join(dir, "lock")); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.lock.Close()
		}
	}()
	p.state, err = p.store.load()
	if source != nil && isMissing(err) {
		p.state, p.isNew = newState(), true
		err = p.describe(*source, dir)
	} else if source != nil && err == nil {
		p.Top, p.GitDir, p.Common = source.Repo.Top, source.Repo.GitDir, source.Repo.Common
	}
	if err != nil {
		return nil, err
	}
	private := filepath.Join(dir, "git")
	if err := os.MkdirAll(private, 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Stat(private); err == nil && info.Mode().Perm()&0o700 != 0o700 {
		_ = os.Chmod(private, 0o755) // the sandbox's doing; opening it says if this failed
	}
	if p.folders, err = openFolders(p.repo(), private); err != nil {
		return nil, err
	}
	if p.book, err = openFolder(dir); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *pass) end() {
	p.book.Close()
	p.close()
	p.lock.Close()
}

func (p *pass) save() error { return p.store.save(p.state) }

// owner is the target of the locks that this Repo takes.
func (p *pass) owner() string { return "agentbox-" + digest(p.dir)[:8] }

func (p *pass) note(format string, args ...any) {
	text := "In " + p.Top + ", " + fmt.Sprintf(format, args...) + "."
	p.Notes = append(p.Notes, strings.ReplaceAll(fault.Printable(text), "\n", `\n`))
}

// noteOnce is note, unless the same has been told in this boot.
func (p *pass) noteOnce(format string, args ...any) {
	if key := digest(fmt.Sprintf(format, args...)); !p.Told[key] {
		p.Told[key] = true
		p.note(format, args...)
	}
}

func (p *pass) userConfig(ctx context.Context) (_ gitrepo.Config, err error) {
	if p.config == nil {
		p.config, err = gitrepo.ReadConfig(ctx, p.repo())
	}
	return p.config, err
}

func (p *pass) userIndex(ctx context.Context) (*index, error) {
	x, err := p.own.readIndex("index", p.HashSize)
	if err != nil {
		return nil, err
	}
	return x, x.expand(ctx, p.repo())
}

// insideIndex returns the private index, or a copy of base if the sandbox has left none that can be merged.
func (p *pass) insideIndex(base *index) *index {
	x, err := p.private.readIndex("index", p.HashSize)
	if err != nil || x.isSparse() || !p.private.has("index") {
		return &index{entries: slices.Clone(base.entries), modified: base.modified}
	}
	return x
}

func (p *pass) sync(ctx context.Context) error {
	if err := p.recover(ctx); err != nil {
		return err
	}
	// The rest of an rm -rf may destroy the new folder too.
	for range 3 {
		err := p.exchange(ctx)
		if err == nil || p.isIntact() {
			return err
		}
		if err := p.rebuild(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return errDestroyed
}

var errDestroyed = errors.New("the sandbox keeps destroying its .git")

func (p *pass) exchange(ctx context.Context) error {
	if !p.ReadOnly {
		if err := p.retry(ctx, p.export); err != nil {
			return err
		}
	}
	if err := p.retry(ctx, p.carry); err != nil {
		return err
	}
	if p.stopped {
		return nil
	}
	if p.Stamps["config"] != p.common.stamp("config") {
		if err := p.retry(ctx, p.updateSettings); err != nil {
			return err
		}
	}
	if p.FiltersSet {
		return nil
	}
	_, err := p.installFilters(ctx)
	return err
}

// retry looks at both sides and does a step, again while git is in its way.
func (p *pass) retry(ctx context.Context, step func(context.Context) error) error {
	deadline := time.Now().Add(lockWait)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		p.lastTry = time.Now().After(deadline) || p.hasOldLock()
		err := p.look()
		if err == nil {
			err = step(ctx)
		}
		if !errors.Is(err, errLocked) {
			return err
		}
		if p.lastTry {
			p.unsettled = err
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// hasOldLock reports whether an index has been locked for long, as it is while an editor is open.
func (p *pass) hasOldLock() bool {
	return slices.ContainsFunc([]folder{p.own, p.private}, func(f folder) bool {
		info, err := f.Lstat("index.lock")
		return err == nil && time.Since(info.ModTime()) > lockWait
	})
}

// look reads both sides, and takes down where they agree.
func (p *pass) look() error {
	refs, err := readUserRefs(p.repo())
	if err != nil {
		return err
	}
	self := fspath.Relative(p.Common, p.GitDir)
	others := slices.DeleteFunc(p.common.worktrees(), func(dir string) bool { return dir == self })
	if self != "" && !p.Bare {
		others = append(others, ".")
	}
	p.user = readSide(refs, p.own, p.common, others)

	refs, err = p.readInsideRefs()
	if !p.isIntact() {
		return errDestroyed
	} else if err != nil {
		return err
	}
	p.inside = readSide(refs, p.private, p.private, p.private.worktrees())

	for _, name := range keysOf(p.Refs, p.user.refs, p.inside.refs) {
		if p.user.refs[name] != p.Refs[name] {
			p.disown(name)
		}
		if p.user.refs[name] == p.inside.refs[name] {
			p.agree(name, p.user.refs[name])
		}
	}
	maps.DeleteFunc(p.Held, func(name string, _ hold) bool { return p.inside.refs[name] == p.Refs[name] })
	if p.user.operation == p.inside.operation {
		p.Operation = p.user.operation
	}
	if p.user.commit() == p.inside.commit() {
		p.Commit = p.user.commit()
	}
	return nil
}

// disown takes down that the user has changed a ref. A branch that they move or push is theirs.
func (p *pass) disown(name string) {
	delete(p.Own, name)
	if rest, ok := strings.CutPrefix(name, "refs/remotes/"); ok {
		_, short, _ := strings.Cut(rest, "/")
		if branch := "refs/heads/" + short; p.user.refs[name] == p.user.refs[branch] {
			delete(p.Own, branch)
		}
	}
}

func (p *pass) readInsideRefs() (gitrepo.Refs, error) {
	refs, err := gitrepo.ReadRefs(gitrepo.Repo{GitDir: p.private.Name(), Common: p.private.Name()})
	maps.DeleteFunc(refs, func(name, value string) bool {
		return !isShared(name) || branchOf(value) == "" && !p.isHash(value)
	})
	return refs, err
}

func (p *pass) isHash(s string) bool {
	return len(s) == 2*p.HashSize && gitrepo.IsHash(s) && strings.Trim(s, "0") != ""
}

// agree records the value that both sides have for a ref.
func (p *pass) agree(name, value string) {
	setRef(p.Refs, name, value)
	delete(p.Held, name)
}

// yield makes the sandbox's version of a ref count as unchanged, so that the user's replaces it.
func (p *pass) yield(name string) { p.agree(name, p.inside.refs[name]) }
