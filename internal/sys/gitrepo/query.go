package gitrepo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/agentbox/agentbox/internal/fault"
)

// Query returns the host's git with args, on r. It is only for subcommands that read
// names and settings: config, ls-files, check-ignore and check-attr. With the switches
// here, those run no program that a repository names. For the zero Repo, git sees only
// the user's and the system's settings.
func Query(ctx context.Context, r Repo, args ...string) *exec.Cmd {
	git := exec.CommandContext(ctx, "git", append([]string{"--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=false"}, args...)...)
	git.Dir = cmp.Or(r.Top, "/")
	git.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // a Ctrl-C or Ctrl-Z is for the caller to act on
	// A hook that runs agentbox has variables that name its own repository.
	git.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GIT_") && !strings.HasPrefix(v, "GIT_CONFIG_")
	})
	git.Env = append(git.Env, "GIT_ALLOW_PROTOCOL=none", "GIT_DIR="+cmp.Or(r.GitDir, os.DevNull))
	if r.Top != "" {
		git.Env = append(git.Env, "GIT_WORK_TREE="+r.Top)
	}
	return git
}

// Output runs a Query. Its error has what git said, and matches [exec.ErrNotFound] without git.
func Output(git *exec.Cmd) ([]byte, error) {
	out, err := git.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return out, fmt.Errorf("git in %s: %w: %s", git.Dir, err, fault.Printable(string(bytes.TrimSpace(exit.Stderr))))
	}
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fault.Hint(fault.Input(err), "install git, which agentbox asks for a repository's settings and ignored files")
	}
	return out, err
}

// A Setting is one line of git's configuration.
type Setting struct {
	Scope string // system, global, local, worktree or command
	File  string // where it stands, if in a file
	// Key has its section and its name in lower case. A key that stands alone has the value "true".
	Key, Value string
}

// Config is all that git reads for a repository, in order, with its includes followed.
// It may hold credentials.
type Config []Setting

// ReadConfig returns the settings that the user's git has in r.
func ReadConfig(ctx context.Context, r Repo) (Config, error) {
	out, err := Output(Query(ctx, r, "config", "--list", "--null", "--show-scope", "--show-origin"))
	if err != nil {
		return nil, fmt.Errorf("read git's settings: %w", err)
	}
	var config Config
	for fields := strings.Split(string(out), "\x00"); len(fields) >= 3; fields = fields[3:] {
		key, value, hasValue := strings.Cut(fields[2], "\n")
		if !hasValue {
			value = "true"
		}
		file, inFile := strings.CutPrefix(fields[1], "file:")
		if !inFile {
			file = ""
		}
		config = append(config, Setting{Scope: fields[0], File: file, Key: key, Value: value})
	}
	// The first of the command's settings is Query's own.
	if own := slices.IndexFunc(config, func(s Setting) bool { return s.Scope == "command" && s.Key == "core.fsmonitor" }); own >= 0 {
		config = slices.Delete(config, own, own+1)
	}
	return config, nil
}

// Get returns the value in force for key, or "".
func (c Config) Get(key string) string {
	for _, setting := range slices.Backward(c) {
		if setting.Key == key {
			return setting.Value
		}
	}
	return ""
}
