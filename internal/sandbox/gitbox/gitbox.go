// Package gitbox runs git in throwaway sandboxes. That is the only place where git
// reads what another sandbox has written, or changes the user's repository.
package gitbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

// MaxAnswer is how many bytes git may print, unless the caller names a limit.
const MaxAnswer = 8 << 20

// With calls work with a temporary sandbox that has the mounts and no network.
// Its commands start in dir.
func With(ctx context.Context, pool *agentbox.Pool, dir string, mounts []agentbox.Mount, work func(Git) error) error {
	lease, err := pool.Acquire(ctx, agentbox.Request{
		Task: "run git on " + dir, Mounts: mounts, Dir: dir, Wait: true,
		Network: agentbox.Network{Mode: agentbox.NetworkNone},
	})
	if err != nil {
		return err
	}
	g := Git{lease.Runner()}
	if _, err = g.Run(ctx, "/", nil, `git config --global safe.directory '*'`); err == nil {
		err = work(g)
	}
	return errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
}

// Git runs scripts in such a sandbox.
type Git struct{ Runner *agentbox.Runner }

// Command returns the command that runs a bash script, in which git runs no hooks.
func (g Git) Command(dir, script string, args ...string) agentbox.Command {
	const quiet = `git() { command git --no-optional-locks -c core.fsmonitor=false -c core.hooksPath=/dev/null -c gc.auto=0 "$@"; }; `
	return agentbox.Command{Dir: dir, Args: append([]string{"bash", "-euo", "pipefail", "-c", quiet + script, "git"}, args...)}
}

// Run returns what a script prints when it is given lines as its input.
func (g Git) Run(ctx context.Context, dir string, lines []string, script string, args ...string) (string, error) {
	return g.RunUpTo(ctx, MaxAnswer, dir, lines, script, args...)
}

// RunUpTo is Run for a script that may print limit bytes.
func (g Git) RunUpTo(ctx context.Context, limit int64, dir string, lines []string, script string, args ...string) (string, error) {
	var out strings.Builder
	command := g.Command(dir, script, args...)
	command.Stdout = capture.AtMost(&out, limit)
	if len(lines) > 0 {
		command.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	}
	result, err := g.Runner.Run(ctx, command)
	return out.String(), cmp.Or(err, result.Err())
}

// Hashes is like Run, for a script that prints the hashes of commits.
func (g Git) Hashes(ctx context.Context, lines []string, script string, args ...string) ([]string, error) {
	out, err := g.Run(ctx, ".", lines, script, args...)
	hashes := strings.Fields(out)
	if err == nil && slices.ContainsFunc(hashes, func(s string) bool { return !gitrepo.IsHash(s) }) {
		err = fmt.Errorf("git answered %.80q, which is no commit", out)
	}
	return hashes, err
}
