package clone

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// asCommitted stands in Start for a file that is taken to have come as the user's commit has it.
const asCommitted filetree.Version = "="

// startScript reads the user's commits. It prints the folder of a repository's history, the
// commit that it started from, and the branch. Its reflog begins with the first move from there.
const startScript = `
	known=$(cat)
	basename "$(head -n 1 .git/objects/info/alternates 2>/dev/null)"
	head=$(head -n 1 .git/logs/HEAD 2>/dev/null | cut -d ' ' -f 1 || git rev-parse --quiet --verify HEAD || true)
	if [ -z "$head" ] || ! grep -qxF "^$head" <<<"$known"; then
		first=$(git rev-list --ignore-missing --first-parent --stdin HEAD -- <<<"$known" | tail -n 1)
		head=$(git rev-parse --quiet --verify "${first:-HEAD}${first:+^}" || true)
	fi
	echo "$head"
	left=$(sed -n 's/.*\tcheckout: moving from \([^ ]*\) to .*/\1/p' .git/logs/HEAD 2>/dev/null | sed -n 1p || true)
	if [ -n "$left" ]; then echo "refs/heads/$left"; else git symbolic-ref --quiet HEAD || echo; fi`

// upgrade works out what a clone of format 1 did not record. That is stored with the next change.
func (c *Clone) upgrade(ctx context.Context, box gitbox.Git, tree *os.Root, r Review) error {
	if c.state.Version == cloneFormat {
		return nil
	}
	for _, name := range c.changedSinceBase(r.now) {
		if users, err := loadAs(c.Top(), name, c.state.Base[name]); err == nil {
			_ = c.keep(users) // without it the file is only harder to merge, and a full disk must not stop a review
		}
	}
	for _, dir := range r.repositories {
		out, err := gitIn(box, dir).run(ctx, excluding(c.state.Origin), startScript)
		if err != nil {
			return err
		}
		lines := strings.Split(out, "\n")
		if len(lines) < 3 || lines[1] != "" && !gitrepo.IsHash(lines[1]) {
			return unexpected(out)
		}
		repo := repository{Dir: dir, History: lines[0], Head: lines[1], Branch: lines[2]}
		if dir == "." {
			repo.History = "0"
		} else if _, err := strconv.ParseUint(repo.History, 10, 16); err != nil || !isFolder(filepath.Join(c.path("objects"), repo.History)) {
			continue // the sandbox made it
		}
		c.state.Repositories = append(c.state.Repositories, repo)
	}
	c.findApplied(tree, r)
	c.state.Version = cloneFormat
	return nil
}

// findApplied marks the files whose version in Base is the agent's, from an earlier apply. Both
// sides have written those since the clone was made: a copy keeps the time of the user's file.
func (c *Clone) findApplied(tree *os.Root, r Review) {
	made, err := os.Stat(c.path("objects"))
	if err != nil {
		return
	}
	isLater := func(info fs.FileInfo, err error) bool {
		return err == nil && info.Mode().IsRegular() && info.ModTime().After(made.ModTime())
	}
	c.state.Start = filetree.Versions{}
	for name, v := range c.state.Base {
		if !isLater(tree.Lstat(name)) || !isLater(os.Lstat(filepath.Join(c.Top(), name))) {
			continue
		}
		// If the user has edited it since, all that tells is that the agent has not.
		if _, err := loadAs(c.Top(), name, v); err == nil || r.now[name] == v && len(c.state.Taken) > 0 {
			c.state.Start[name] = asCommitted
		}
	}
}
