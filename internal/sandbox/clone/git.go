package clone

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sandbox/gitbox"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// git runs scripts on one repository, in a throwaway sandbox. Its answers are bounded and checked.
type git struct {
	box     gitbox.Git
	dir     string
	prelude string // runs before each script
}

// withoutFilters turns off every filter that a repository's settings name.
const withoutFilters = `export GIT_CONFIG_COUNT=0
	while IFS= read -r -d '' key; do
		export "GIT_CONFIG_KEY_$GIT_CONFIG_COUNT=$key" "GIT_CONFIG_VALUE_$GIT_CONFIG_COUNT=" GIT_CONFIG_COUNT=$((GIT_CONFIG_COUNT + 1))
	done < <(git config -z --name-only --get-regexp '^filter\.')
`

func gitIn(box gitbox.Git, dir string) git { return git{box: box, dir: dir} }

// raw returns git that takes and gives files as they are, whatever their filter.
func (g git) raw() git { return git{g.box, g.dir, g.prelude + withoutFilters} }

// history returns git on the objects that came from one of the user's repositories, and nothing else.
func (c *Clone) history(box gitbox.Git, repo repository) git {
	format := "sha1"
	if len(repo.Head) > 40 {
		format = "sha256"
	}
	return git{box, "/", fmt.Sprintf(`export GIT_DIR=~/history-%[1]s; [ -d "$GIT_DIR" ] || git init --quiet --bare --object-format=%[1]s
		export GIT_ALTERNATE_OBJECT_DIRECTORIES=%[2]s
	`, format, path.Join(historyTarget(c.dir), repo.History))}
}

func (g git) stream(ctx context.Context, in io.Reader, out io.Writer, script string, args ...string) error {
	command := g.box.Command(g.dir, "export GIT_NO_LAZY_FETCH=1; "+g.prelude+script, args...)
	command.Stdin, command.Stdout = in, out
	result, err := g.box.Runner.Run(ctx, command)
	if err != nil {
		return err
	}
	return result.Err()
}

func (g git) runUpTo(ctx context.Context, limit int, input, script string, args ...string) (string, error) {
	var (
		in  io.Reader
		out strings.Builder
	)
	if input != "" {
		in = strings.NewReader(input)
	}
	err := g.stream(ctx, in, capture.AtMost(&out, int64(limit)), script, args...)
	return out.String(), err
}

func (g git) run(ctx context.Context, input, script string, args ...string) (string, error) {
	return g.runUpTo(ctx, gitbox.MaxAnswer, input, script, args...)
}

// records returns the texts that a script prints, each ended by a NUL.
func (g git) records(ctx context.Context, input, script string, args ...string) ([]string, error) {
	out, err := g.runUpTo(ctx, maxListing, input, script, args...)
	if err == nil && strings.Count(out, "\x00") > 2*maxFiles {
		err = fmt.Errorf("there are more than %d files", maxFiles)
	}
	if err != nil || out == "" {
		return nil, err
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00"), nil
}

// hashes returns the hashes that a script prints.
func (g git) hashes(ctx context.Context, input, script string, args ...string) ([]string, error) {
	out, err := g.run(ctx, input, script, args...)
	hashes := strings.Fields(out)
	if err == nil && slices.ContainsFunc(hashes, func(s string) bool { return !gitrepo.IsHash(s) }) {
		err = unexpected(out)
	}
	return hashes, err
}

// hash returns the first of those, or "".
func (g git) hash(ctx context.Context, input, script string, args ...string) (string, error) {
	hashes, err := g.hashes(ctx, input, script, args...)
	if err != nil || len(hashes) == 0 {
		return "", err
	}
	return hashes[0], nil
}

func unexpected(answer string) error {
	return fmt.Errorf("git gave the unexpected answer %.80q", answer)
}

// terminated joins items, with end after each.
func terminated(items []string, end string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, end) + end
}

// excluding returns the input that makes `git rev-list --stdin` leave out what the commits lead to.
func excluding(commits ...[]string) string {
	var lines strings.Builder
	for _, commit := range union(commits...) {
		lines.WriteString("^" + commit + "\n")
	}
	return lines.String()
}

func (g git) head(ctx context.Context) (string, error) {
	return g.hash(ctx, "", `git rev-parse --quiet --verify HEAD || true`)
}

// isAncestor is false if either commit is missing.
func (g git) isAncestor(ctx context.Context, ancestor, of string) (bool, error) {
	out, err := g.run(ctx, "", `if git merge-base --is-ancestor "$1" "$2" 2>/dev/null; then echo yes; fi`, ancestor, of)
	return out != "", err
}

// pack writes the objects that tip needs, and the known commits do not.
func (g git) pack(ctx context.Context, tip string, known []string, to io.Writer) error {
	return g.stream(ctx, strings.NewReader(tip+"\n"+excluding(known)), capture.AtMost(to, filetree.MaxFile),
		`git rev-list --ignore-missing --objects --stdin | git pack-objects --quiet --stdout`)
}
