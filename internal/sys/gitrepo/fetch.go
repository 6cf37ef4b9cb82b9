package gitrepo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

// IsURL tells a remote repository from a folder, as git does: by a colon that
// comes before any slash.
func IsURL(name string) bool {
	before, _, found := strings.Cut(name, ":")
	return found && !strings.Contains(before, "/")
}

// IsHash reports whether s is the full name of a git object.
func IsHash(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// Fetch makes a bare repository in dir with the host's git and credentials, and
// returns the name that revision of url has there.
func Fetch(ctx context.Context, url, revision, dir string) (string, error) {
	if err := git(ctx, "init", "--quiet", "--bare", "--template=", dir); err != nil {
		return "", err
	}
	fetch := []string{"--git-dir", dir, "fetch", "--quiet", "--no-tags", "--update-head-ok", "--", url}
	if !strings.ContainsAny(revision, ":*") && git(ctx, append(fetch, revision+":refs/fetched")...) == nil {
		return "refs/fetched", nil
	}
	// A server accepts names and full hashes, but no other way to write a revision. For those,
	// fetch everything.
	return revision, git(ctx, append(fetch, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")...)
}

func git(ctx context.Context, args ...string) error {
	return Git(ctx, nil, "https:http:ssh:git", args...)
}

// Git runs the host's git, which may use the protocols in a colon-separated
// list. It is only for a repository that agentbox has just made.
func Git(ctx context.Context, stdout io.Writer, protocols string, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", args...)
	// If this process was run from a git hook, these variables would point git at the hook's
	// repository.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE"}, name)
	})
	cmd.Env = append(cmd.Env, "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL="+protocols)
	said := capture.Buffer{Limit: 2000}
	cmd.Stdout, cmd.Stderr = stdout, &said
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return fault.Hint(err, "install git, which fetches remote repositories")
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return fmt.Errorf("git: %w: %s", err, fault.Printable(string(bytes.TrimSpace(said.Bytes()))))
	}
	return nil
}
