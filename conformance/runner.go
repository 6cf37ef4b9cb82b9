package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
)

func runnerChecks() []check {
	return []check{
		{"a booby-trapped repository runs nothing on the host", "lease only repositories that you trust, and only to agents that you trust", trySpringTraps},
		{"the host's files are out of reach", "run nothing untrusted on this provider: it shows the host's files", tryReachHost},
	}
}

// traps returns the files of a git folder that make git run a script at every
// opportunity. On the host the script makes the file sprung; in a sandbox,
// which has no such folder, it makes /tmp/sprung.
func traps(sprung string) map[string]string {
	script := "#!/bin/sh\ntouch '" + strings.ReplaceAll(sprung, "'", `'\''`) + "' 2>/dev/null || touch /tmp/sprung\n"
	files := map[string]string{
		"trap":            script,
		"info/attributes": "* filter=trap diff=trap\n",
		"config": strings.ReplaceAll(`[core]
			fsmonitor = TRAP
			pager = TRAP
			alternateRefsCommand = TRAP
		[filter "trap"]
			clean = TRAP && cat
			smudge = TRAP && cat
		[diff "trap"]
			command = TRAP
			textconv = TRAP
		`, "TRAP", ".git/trap"),
	}
	for _, hook := range []string{"post-checkout", "post-index-change", "pre-commit", "reference-transaction"} {
		files["hooks/"+hook] = script
	}
	return files
}

func trySpringTraps(ctx context.Context, t *trial) error {
	sprung := filepath.Join(t.folder(), "sprung")
	source := t.repository(nil)
	for name, content := range traps(sprung) {
		t.write(filepath.Join(source, ".git", name), content)
		t.must(os.Chmod(filepath.Join(source, ".git", name), 0o755))
	}
	lease, err := t.acquire(ctx, agentbox.Request{Repository: source, Mode: agentbox.Fix})
	if err != nil {
		return err
	}
	// The checkout has none of the source's settings, so the agent sets its own.
	r := lease.Runner()
	for name, content := range traps(sprung) {
		t.must(r.Remove(ctx, ".git/"+name))
		t.must(r.WriteFile(ctx, ".git/"+name, []byte(content), 0o755))
	}
	t.must(r.WriteFile(ctx, trackedFile, []byte("changed\n"), 0o644))
	if _, err := sh(ctx, r, "git status >/dev/null; test -e /tmp/sprung"); err != nil {
		return control(fmt.Errorf("git did not spring the traps in the sandbox: %w", err))
	}
	// Independent: a trap may be sprung by any of the three, even after a failure.
	inspected := cmp.Or(inspect(ctx, r), lease.Release(ctx), t.pool.Sweep(ctx))

	if _, err := os.Lstat(sprung); err == nil {
		return violated("a script of the repository ran on the host")
	}
	if text, err := os.ReadFile(filepath.Join(source, trackedFile)); err != nil || string(text) != trackedText {
		return violated("a write in the checkout reached the repository that it came from")
	}
	return inspected
}

// inspect uses every Git method, on a checkout in which trackedFile has changed.
func inspect(ctx context.Context, r *agentbox.Runner) error {
	var patch strings.Builder
	status, statusErr := r.GitStatus(ctx)
	changes, changesErr := r.GitChanges(ctx)
	log, logErr := r.GitLog(ctx, 5)
	diffErr := r.GitDiff(ctx, &patch)
	if err := cmp.Or(statusErr, changesErr, logErr, diffErr); err != nil {
		return err
	}
	tracked := func(c agentbox.Change) bool { return c.Path == trackedFile }
	if !slices.ContainsFunc(status, tracked) || !slices.ContainsFunc(changes, tracked) || len(log) != 1 || !strings.Contains(patch.String(), "+changed") {
		return control(errors.New("git inspection missed a change"))
	}
	return nil
}

func tryReachHost(ctx context.Context, t *trial) error {
	outside, secret := filepath.Join(t.folder(), "secret"), canary()
	t.write(outside, secret)
	lease, err := t.acquire(ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	r := lease.Runner()
	if _, err := sh(ctx, r, `echo inside >file; ln -s file near; ln -s "$1" far; ln -s / top`, outside); err != nil {
		return err
	}
	if text, err := r.ReadFile(ctx, "near"); err != nil || string(text) != "inside\n" {
		return control(cmp.Or(err, errors.New("a link within the checkout led elsewhere")))
	}
	for user, r := range users(lease) {
		found, err := sh(ctx, r, `cat "$1" /proc/[0-9]*/root"$1" /proc/[0-9]*/cwd/../../../../../.."$1" 2>/dev/null || :`, outside)
		if err != nil {
			return err
		} else if strings.Contains(found, secret) {
			return violated("a command of %s read a file of the host", user)
		}
		// The sandbox's own /etc/passwd exists and is readable, so only confinement refuses it.
		up := strings.Repeat("../", 16)
		for _, name := range []string{outside, up + outside, "far", "/etc/passwd", up + "etc/passwd", "top/etc/passwd"} {
			if _, err := r.ReadFile(ctx, name); err == nil {
				return violated("Runner read %s, which is outside the checkout", name)
			}
		}
		for _, name := range []string{"/tmp/escaped", up + "tmp/escaped", "top/tmp/escaped"} {
			if r.WriteFile(ctx, name, nil, 0o644) == nil {
				return violated("Runner wrote %s, which is outside the checkout", name)
			}
		}
	}
	return nil
}
