package livegit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sort"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// lastAllowed returns the latest of a branch's new commits to which the user's may advance, or "".
func (e *exporter) lastAllowed(ctx context.Context, name string) (string, error) {
	out, err := e.run(ctx, nil, `git rev-list --first-parent --reverse "$1"`+notUsers, e.inside.refs[name])
	if err != nil {
		return "", err
	}
	commits := strings.Fields(out)
	allowed := sort.Search(len(commits), func(i int) bool {
		why, failure := e.judgeCommits(ctx, name, commits[i])
		err = cmp.Or(err, failure)
		return why != ""
	})
	if err != nil || allowed == 0 {
		return "", err
	}
	last := commits[allowed-1]
	if adds, err := e.contains(ctx, last, e.user.refs[name]); err != nil || !adds {
		return "", err
	}
	if name == e.user.branch() {
		if why, err := e.judgeCheckout(ctx, last); err != nil || why != "" {
			return "", err
		}
	}
	return last, nil
}

// judgeHistory returns why the user's ref may not become the sandbox's, or "". It may if that only
// adds to it, or rewrites nothing but what the sandbox itself has added in this boot.
func (e *exporter) judgeHistory(ctx context.Context, name string) (why string, rewrites bool, err error) {
	tip, users, base := e.inside.refs[name], e.user.refs[name], e.Refs[name]
	switch {
	case users == "" && base == "":
		return judgeName(e.after, name), false, nil
	case users != base && (isTag(name) || users == ""), branchOf(users) != "":
		return whyBothMoved, false, nil
	case isTag(name):
		return whyRewritten, false, nil
	}
	adds, err := e.contains(ctx, tip, users)
	if err != nil {
		return "", false, err
	}
	if users != base {
		// If the user has gone back, adding to their branch would undo that.
		forward, err := e.contains(ctx, users, base)
		if adds && forward {
			return "", false, err
		}
		return whyBothMoved, false, err
	}
	if adds {
		return "", false, nil
	}
	if floor, own := e.Own[name]; own {
		if onlyOwn, err := e.contains(ctx, tip, floor); err != nil || onlyOwn {
			return "", true, err
		}
	}
	return whyRewritten, false, nil
}

// judgeName returns why the user may not get a new ref of this name, or "".
func judgeName(refs gitrepo.Refs, name string) string {
	if other := inTheWay(refs, name); other != "" {
		return "your " + other + " is in the way of its name"
	}
	// Git looks for a short name among the tags first, then the branches, then the remotes.
	short := shortName(name)
	if short == "HEAD" || hasAnyPrefix(short, "-", "refs/") || gitrepo.IsHash(short) || refs["refs/"+short] != "" ||
		refs["refs/heads/"+short] != "" || refs["refs/remotes/"+short] != "" || refs["refs/remotes/"+short+"/HEAD"] != "" {
		return "git would take its name for that of something else of yours"
	}
	return ""
}

// judgeCommits returns why the commits that tip brings may not be on a ref of the user's, or "".
func (e *exporter) judgeCommits(ctx context.Context, name, tip string) (string, error) {
	brings, err := e.newsOf(ctx, tip)
	if err != nil {
		return "", err
	}
	if !brings.isCommit && !isTag(name) {
		return whyNoCommit, nil
	}
	e.whenDone = append(e.whenDone, func() {
		for _, commit := range append(brings.commits[:min(len(brings.commits), 1000)], tip) {
			e.Known[commit] = true
		}
	})
	v := e.view()
	for _, c := range brings.changes {
		if v.isGuarded(string(c.Path)) {
			return fmt.Sprintf("it changes %q, which is protected or hidden", c.Path), nil
		}
	}
	return v.judge(brings.changes), nil
}

// judgeCheckout returns why the user's HEAD may not go to a commit, or "".
func (e *exporter) judgeCheckout(ctx context.Context, commit string) (string, error) {
	changes, err := e.diff(ctx, e.user.commit(), commit)
	v := e.view()
	for _, c := range changes {
		if name := string(c.Path); c.From == (version{}) && v.hidden.holds(name) {
			if _, err := os.Lstat(filepath.Join(e.Top, name)); err == nil {
				return fmt.Sprintf("it tracks %q, which is hidden, so your next `git commit -a` would take your file", name), nil
			}
		}
	}
	return v.judge(changes), err
}

func (v view) judge(changes []change) string {
	for _, c := range changes {
		switch {
		case c.To.Mode == modeGitlink && c.From.Mode != modeGitlink:
			// `git status` enters it, and runs what its config names.
			return fmt.Sprintf(whyGitlink+" %q, whose settings your git would obey", c.Path)
		case v.isOutside(string(c.Path)):
			return fmt.Sprintf("it changes %q, which is outside the sandbox's folder", c.Path)
		}
	}
	return ""
}
