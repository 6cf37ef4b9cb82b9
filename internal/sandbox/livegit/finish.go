package livegit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

func (p *pass) finish(ctx context.Context) error {
	p.stopped = true
	p.removeDeadLocks()
	// What was refused gets another try.
	clear(p.Refused)
	for name, held := range p.Held {
		if !held.Kept {
			p.Held[name] = hold{Told: held.Told}
		}
	}
	if err := p.sync(ctx); err != nil || p.ReadOnly {
		return err
	}
	if err := p.retry(ctx, p.handOver); err != nil {
		return err
	}
	p.noteSaved()
	p.noteLeft()
	if p.unsettled != nil && (len(p.movedRefs()) > 0 || len(p.unsaved()) > 0 || p.headMoved() || !p.handedOver) {
		return fmt.Errorf("hand over the sandbox's commits: %w", p.unsettled)
	}
	var left []error
	for _, tip := range slices.Sorted(maps.Keys(p.Refused)) {
		left = append(left, fmt.Errorf("only the sandbox has %.12s: %s", tip, p.Refused[tip]))
	}
	for _, dir := range p.unpushedModules("modules", 0) {
		left = append(left, fmt.Errorf("only the sandbox has the commits of the submodule %q, which it cloned itself", strings.TrimPrefix(dir, "modules/")))
	}
	if len(left) > 0 {
		return fault.Hint(errors.Join(left...), "your folder has their files, which you can commit yourself; in a kept sandbox, change, push or drop those commits")
	}
	return nil
}

// handOver keeps the commits that only a reflog has and the content that only an index has,
// and lets go of the stashes that the sandbox has applied or dropped.
func (p *pass) handOver(ctx context.Context) error {
	logged := p.loggedCommits()
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(logged)), func(commit string) bool { return p.Known[commit] })
	staged := p.stagedOnly()
	var gone []update
	stashes := p.stashes()
	for name, tip := range p.Saved {
		if ref := p.keptRef(name); strings.HasPrefix(name, "stash/") && !slices.Contains(stashes, tip) && p.user.refs[ref] == tip {
			gone = append(gone, update{ref, tip, ""})
		}
	}
	if len(unknown) > 0 || len(staged) > 0 || len(gone) > 0 {
		err := p.withBox(ctx, func(b *box) error {
			if err := b.write(ctx, gone, "", nil); err != nil {
				return err
			}
			if len(unknown) > 0 {
				if err := b.keepUnreachable(ctx, unknown); err != nil {
					return err
				}
			}
			for _, dir := range slices.Sorted(maps.Keys(staged)) {
				if err := b.keepStaged(ctx, dir, staged[dir]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	maps.DeleteFunc(p.Saved, func(name, tip string) bool {
		return strings.HasPrefix(name, "stash/") && !slices.Contains(stashes, tip)
	})
	p.Known, p.handedOver = logged, true
	return nil
}

// isNewCommit reports whether a reflog's message is of a commit that somebody made, as opposed
// to a step of a rebase or a move to one that existed.
func isNewCommit(message string) bool {
	return hasAnyPrefix(message, "commit", "cherry-pick", "revert", "am:") || strings.Contains(message, ": Merge made by")
}

// loggedCommits returns the commits that were made in the sandbox, by its reflogs, except those
// that have been refused by name.
func (p *pass) loggedCommits() map[string]bool {
	commits := map[string]bool{}
	for _, dir := range append(p.private.worktrees(), ".") {
		for _, logged := range readReflog(p.private, path.Join(dir, "logs/HEAD")) {
			if p.isHash(logged.commit) && isNewCommit(logged.message) && p.Refused[logged.commit] == "" {
				commits[logged.commit] = true
			}
		}
	}
	return commits
}

// stagedOnly returns, for each private index, what the sandbox has staged and the working tree does
// not have, as records for update-index.
func (p *pass) stagedOnly() map[string][]string {
	base, err := p.book.readIndex("index", p.HashSize)
	if err != nil {
		base = &index{}
	}
	tree, err := openFolder(p.Top)
	if err != nil {
		return nil
	}
	defer tree.Close()
	staged := map[string][]string{}
	for _, dir := range append(p.private.worktrees(), ".") {
		x, err := p.private.readIndex(path.Join(dir, "index"), p.HashSize)
		if err != nil {
			continue // git cannot read it either
		}
		var records []string
		changed := x.changedSince(base)
		for _, name := range keysOf(changed) {
			if len(changed[name]) == 0 {
				continue
			}
			e := changed[name][0]
			if e.flags&flagStage != 0 || e.more&intentToAdd != 0 || e.mode() == modeGitlink || e.mode() == modeFolder ||
				dir == "." && tree.hasContent(e) {
				continue
			}
			records = append(records, fmt.Sprintf("%o %s\t%s", e.mode(), e.version().Hash, e.path))
		}
		if len(records) > 0 && p.Saved["index/"+dir] != digest(records...) {
			staged[dir] = records
		}
	}
	return staged
}

// hasContent reports whether a working file is, byte for byte, what an entry has.
func (f folder) hasContent(e entry) bool {
	sum := newHash(len(e.hash))
	if target, err := f.Readlink(e.path); err == nil {
		fmt.Fprintf(sum, "blob %d\x00%s", len(target), target)
		return string(sum.Sum(nil)) == e.hash
	}
	file, err := f.OpenFile(e.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxIndex {
		return false
	}
	fmt.Fprintf(sum, "blob %d\x00", info.Size())
	_, err = io.CopyN(sum, file, info.Size())
	return err == nil && string(sum.Sum(nil)) == e.hash
}

// stagedScript reads records, and makes a commit on $1, if that is not empty, with those whose
// content only the folder of objects $2 has. It prints the commit and their number, and leaves
// its objects in /tmp/staged.
const stagedScript = `
	cat >/tmp/records
	has() { tr '\n\0' ' \n' </tmp/records | cut -f1 | cut -d' ' -f2 | git cat-file --batch-check='%(objecttype)'; }
	has >/tmp/users
	users=$(cd "$(git rev-parse --git-common-dir)/objects" && pwd)
	rm -rf /tmp/staged /tmp/made /tmp/index; mkdir -p /tmp/staged/pack /tmp/made
	export GIT_OBJECT_DIRECTORY=/tmp/made GIT_ALTERNATE_OBJECT_DIRECTORIES=\"$users\":$2 GIT_INDEX_FILE=/tmp/index
	has >/tmp/either
	count=0
	while IFS= read -r -d '' record && read -r user <&3 && read -r either <&4; do
		if [ "$user" != blob ] && [ "$either" = blob ]; then printf '%s\0' "$record"; count=$((count + 1)); fi
	done </tmp/records 3</tmp/users 4</tmp/either >/tmp/only
	[ $count != 0 ] || exit 0
	plain() { git -c core.splitIndex=false -c core.sparseCheckout=false -c index.sparse=false "$@"; }
	[ -z "$1" ] || plain read-tree "$1"
	plain update-index -z --index-info </tmp/only
	commit=$(git commit-tree --no-gpg-sign ${1:+-p "$1"} -m 'What a sandbox had staged' "$(plain write-tree --missing-ok)")
	git rev-list --objects "$commit" ${1:+"^$1"} -- | git pack-objects --quiet --stdout | GIT_OBJECT_DIRECTORY=/tmp/staged git index-pack --stdin >/dev/null
	echo "$commit $count"`

func (b *box) keepStaged(ctx context.Context, dir string, records []string) error {
	// Git would wait for ever on a FIFO among the objects.
	limited, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	out, err := b.feed(limited, records, stagedScript, b.user.commit(), boxObjects)
	if err != nil {
		return fmt.Errorf("keep what the sandbox has staged: %w", err)
	}
	var commit string
	var count int
	if n, _ := fmt.Sscan(out, &commit, &count); n == 2 && b.isHash(commit) {
		refused, err := b.take(ctx, "/tmp/staged", []string{commit})
		if err != nil {
			return err
		}
		if reason := refused[commit]; reason != nil {
			b.Refused["its index"] = reason.Error()
			return nil
		}
		ref, err := b.keep(ctx, "staged/"+commit[:12], commit)
		if err != nil {
			return err
		}
		b.note("the sandbox had staged content of %s that your folder does not have; `git show %s` shows it", plural.Count(count, "file"), shellWord(ref))
	}
	b.Saved["index/"+dir] = digest(records...)
	return nil
}

// unpushedModules returns the git folders, below dir, of submodules that were cloned inside and
// whose last commit there is on no remote's branch.
func (p *pass) unpushedModules(dir string, depth int) (found []string) {
	const maxDepth = 16
	var last string
	for _, logged := range readReflog(p.private, dir+"/logs/HEAD") {
		if isNewCommit(logged.message) {
			last = logged.commit
		}
	}
	if last != "" {
		at := filepath.Join(p.private.Name(), dir)
		refs, _ := gitrepo.ReadRefs(gitrepo.Repo{GitDir: at, Common: at})
		held, pushed := false, false
		for name, value := range refs {
			held, pushed = held || value == last, pushed || value == last && strings.HasPrefix(name, "refs/remotes/")
		}
		if held && !pushed {
			found = append(found, dir)
		}
	}
	isRepository := p.private.has(dir + "/HEAD")
	for _, entry := range p.private.list(dir) {
		if entry.IsDir() && depth < maxDepth && (!isRepository || entry.Name() == "modules") {
			found = append(found, p.unpushedModules(dir+"/"+entry.Name(), depth+1)...)
		}
	}
	return found
}
