package livegit

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// pushed returns the remote-tracking refs that the sandbox has set by pushing a branch that it
// made, each with the branch. The user gets no others: one that was forged for a branch of
// theirs would make `git pull --rebase` drop their unpushed commits.
func (p *pass) pushed() map[string]string {
	pushed := map[string]string{}
	for branch, floor := range p.Own {
		for _, remote := range p.remotes() {
			name := trackingRef(remote, branch)
			value := p.inside.refs[name]
			if floor == "" && value == p.user.refs[branch] && value != p.Refs[name] && p.user.refs[name] == p.Refs[name] && p.Held[name].Seen != value {
				pushed[name] = branch
			}
		}
	}
	return pushed
}

func trackingRef(remote, branch string) string {
	return "refs/remotes/" + remote + "/" + shortName(branch)
}

// remotes returns the names of the user's.
func (p *pass) remotes() (names []string) {
	for key := range p.Settings {
		if rest, ok := strings.CutPrefix(key, "remote."); ok && strings.HasSuffix(rest, ".url") {
			names = append(names, strings.TrimSuffix(rest, ".url"))
		}
	}
	return names
}

// setUpstreams passes on what `git push -u` and `git switch` have set for the sandbox's new
// branches: an upstream of the same name, on a remote that is as the user has it.
func (b *box) setUpstreams(ctx context.Context, updates []update) error {
	pushed := b.pushed()
	branches := slices.Collect(maps.Values(pushed))
	for _, u := range updates {
		if u.from == "" && isBranch(u.name) {
			branches = append(branches, u.name)
		}
	}
	if len(branches) == 0 || len(b.remotes()) == 0 {
		return nil
	}
	inside, err := b.insideSettings(ctx)
	if err != nil {
		return err
	}
	isUsers := func(remote string) bool {
		url, pushURL := "remote."+remote+".url", "remote."+remote+".pushurl"
		return len(inside[url]) > 0 && slices.Equal(inside[url], b.Settings[url]) && slices.Equal(inside[pushURL], b.Settings[pushURL])
	}
	var tracking []update
	for name, branch := range pushed {
		remote := strings.TrimSuffix(strings.TrimPrefix(name, "refs/remotes/"), "/"+shortName(branch))
		if isUsers(remote) && inTheWay(b.user.refs, name) == "" && branchOf(b.user.refs[name]) == "" {
			tracking = append(tracking, update{name, b.user.refs[name], b.inside.refs[name]})
		}
	}
	var args []string
	for _, branch := range branches {
		key := "branch." + shortName(branch)
		if remote := inside[key+".remote"]; len(remote) == 1 && isUsers(remote[0]) && slices.Equal(inside[key+".merge"], []string{branch}) && b.Settings[key+".merge"] == nil {
			args = append(args, key, remote[0], branch)
		}
	}
	if len(args) > 0 {
		if b.common.has("config.lock") {
			return errLocked
		}
		err := b.guarded(ctx, []string{"config"}, func(ctx context.Context) error {
			_, err := b.run(ctx, nil, `for ((; $#; )); do
					git config "$1.merge" >/dev/null || { git config "$1.remote" "$2"; git config "$1.merge" "$3"; }
					shift 3
				done`, args...)
			return err
		})
		if err != nil {
			return err
		}
		for ; len(args) > 0; args = args[3:] {
			b.Settings[args[0]+".remote"], b.Settings[args[0]+".merge"] = []string{args[1]}, []string{args[2]}
		}
		b.config = nil
	}
	if err := b.write(ctx, tracking, "", nil); err != nil {
		return err
	}
	for name := range pushed {
		b.Held[name] = hold{Seen: b.inside.refs[name]}
	}
	for _, u := range tracking {
		b.agree(u.name, u.to)
	}
	return nil
}

// insideSettings returns what the private config says of remotes and branches, or nothing if it is broken.
func (b *box) insideSettings(ctx context.Context) (settings, error) {
	out, err := b.feed(ctx, []string{b.private.text("config")},
		`tr -d '\0' >/tmp/config; git config --file /tmp/config --null --get-regexp '^(remote|branch)\.' 2>/dev/null || true`)
	found := settings{}
	for record := range strings.SplitSeq(out, "\x00") {
		key, value, _ := strings.Cut(record, "\n")
		found[key] = append(found[key], value)
	}
	return found, err
}
