package task

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/service/forge"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
)

const (
	maxPatch   = 4 << 20
	maxListing = 16 << 20
)

// A Clone is a task's bare repository on the host. No sandbox can write to it
// and it has no working tree, so the host's git can safely judge and push there.
type Clone struct {
	// Dir is an empty private folder, which the caller removes.
	Dir        string
	Base, Head string

	authorization string
}

func (c *Clone) gitDir() string { return filepath.Join(c.Dir, "repository.git") }

// git returns what git prints, up to limit bytes. The credential travels in the
// environment, so it is neither on the disk nor among the arguments.
func (c *Clone) git(ctx context.Context, stdin io.Reader, limit int64, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_SSL_")
	})
	config := []string{"core.hooksPath=" + os.DevNull, "core.fsmonitor=false", "credential.helper=", "http.followRedirects=false",
		"gc.auto=0", "maintenance.auto=false"}
	if c.authorization != "" {
		config = append(config, "http.extraHeader=Authorization: "+c.authorization)
	}
	for i, entry := range config {
		key, value, _ := strings.Cut(entry, "=")
		cmd.Env = append(cmd.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, value))
	}
	cmd.Env = append(cmd.Env, fmt.Sprint("GIT_CONFIG_COUNT=", len(config)), "GIT_DIR="+c.gitDir(), "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=https:http")
	for _, role := range []string{"AUTHOR", "COMMITTER"} { // unlike user.name, these beat the operator's author.name
		cmd.Env = append(cmd.Env, "GIT_"+role+"_NAME="+gitName, "GIT_"+role+"_EMAIL="+gitEmail)
	}
	var out bytes.Buffer
	said := capture.Buffer{Limit: 2000}
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = c.Dir, stdin, capture.AtMost(&out, limit), &said, 5*time.Second
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return "", fault.Hint(err, "install git, with which the host judges a task's changes")
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil:
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, bytes.TrimSpace(said.Bytes()))
	}
	return out.String(), nil
}

// ask runs git without input, and returns its output without the last newline.
func (c *Clone) ask(ctx context.Context, args ...string) (string, error) {
	out, err := c.git(ctx, nil, maxListing, args...)
	return strings.TrimSuffix(out, "\n"), err
}

func (c *Clone) create(ctx context.Context, commit string) error {
	if !gitrepo.IsHash(commit) {
		return fmt.Errorf("%.80q is no commit", commit)
	}
	format := "sha1"
	if len(commit) > 40 {
		format = "sha256"
	}
	_, err := c.ask(ctx, "init", "--quiet", "--bare", "--template=", "--object-format="+format)
	return err
}

// Fetch fills the clone from a forge. The base is the tip of the base branch.
func (c *Clone) Fetch(ctx context.Context, remote forge.Remote, pull forge.PullRequest) (err error) {
	c.authorization, c.Head = remote.Authorization, pull.HeadSHA
	if err := c.create(ctx, c.Head); err != nil {
		return err
	}
	for _, from := range [][2]string{
		{remote.URL, "refs/heads/" + pull.BaseBranch + ":refs/heads/base"},
		{cmp.Or(remote.HeadURL, remote.URL), remote.HeadRef + ":refs/heads/head"},
	} {
		if _, err := c.ask(ctx, "fetch", "--quiet", "--no-tags", "--update-head-ok", "--", from[0], from[1]); err != nil {
			return err
		}
	}
	if !c.Contains(ctx, c.Head) {
		return fmt.Errorf("the forge does not serve the commit %s yet", c.Head)
	}
	c.Base, err = c.ask(ctx, "rev-parse", "--verify", "refs/heads/base")
	return err
}

// Contains reports whether a commit is in the history of the head that was fetched.
func (c *Clone) Contains(ctx context.Context, commit string) bool {
	_, err := c.ask(ctx, "merge-base", "--is-ancestor", commit, "refs/heads/head")
	return err == nil
}

// Push adds a commit to a branch, never by force.
func (c *Clone) Push(ctx context.Context, remote forge.Remote, commit, branch string) error {
	c.authorization = remote.Authorization
	_, err := c.ask(ctx, "push", "--quiet", "--no-follow-tags", "--", remote.URL, commit+":refs/heads/"+branch)
	return err
}

// Import copies a revision of a local repository into the clone, and returns
// its commit. A sandbox reads that repository, since another may have touched it.
func (c *Clone) Import(ctx context.Context, pool *agentbox.Pool, dir, revision string) (commit string, err error) {
	lease, err := pool.Acquire(ctx, agentbox.Request{Task: "read a repository", Repository: dir, Commit: revision})
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lease.Release(context.WithoutCancel(ctx))) }()
	commit, runner := lease.Info().Commit, lease.Runner()
	if err := c.create(ctx, commit); err != nil {
		return "", err
	}
	pack, w := io.Pipe()
	defer pack.Close()
	go func() {
		result, err := runner.Run(ctx, agentbox.Command{Args: shell("echo HEAD | git pack-objects --quiet --revs --stdout"), Streams: agentbox.Streams{Stdout: w}})
		if err == nil {
			err = result.Err()
		}
		w.CloseWithError(err)
	}()
	if _, err := c.git(ctx, pack, maxListing, "index-pack", "--stdin"); err != nil {
		return "", err
	}
	if cut, err := runner.ReadFile(ctx, ".git/shallow"); err == nil {
		name := filepath.Join(c.gitDir(), "shallow")
		earlier, _ := os.ReadFile(name) // there is none at first
		return commit, os.WriteFile(name, append(earlier, cut...), 0o644)
	}
	return commit, nil
}

// Settings reads those of the base commit, which a pull request cannot change.
func (c *Clone) Settings(ctx context.Context) (Settings, error) {
	if found, err := c.ask(ctx, "ls-tree", c.Base, SettingsFile); err != nil || found == "" {
		return Settings{}, err
	}
	text, err := c.git(ctx, nil, 1<<20, "cat-file", "blob", c.Base+":"+SettingsFile)
	if err != nil {
		return Settings{}, fault.Inputf("%s must be a file of at most 1 MiB: %w", SettingsFile, err)
	}
	return parseSettings([]byte(text))
}

// files lists those that differ in a range of commits.
func (c *Clone) files(ctx context.Context, span string) ([]string, error) {
	out, err := c.ask(ctx, "diff", "--name-only", "--no-renames", "--no-ext-diff", "--ignore-submodules=none", "-z", span, "--")
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

// commit puts a patch on top of the head. Nothing that the sandbox says about
// the patch is believed: all that is judged, checked and shown is this commit.
func (c *Clone) commit(ctx context.Context, patch []byte) (string, error) {
	if _, err := c.ask(ctx, "read-tree", c.Head); err != nil {
		return "", err
	}
	if _, err := c.git(ctx, bytes.NewReader(patch), maxListing, "apply", "--cached", "--whitespace=nowarn"); err != nil {
		return "", fault.Inputf("apply the workload's changes: %w", err)
	}
	tree, err := c.ask(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	return c.ask(ctx, "commit-tree", "-p", c.Head, "-m", "Address review feedback", "-m", "Made by agentbox, and checked in a fresh sandbox.", tree)
}
