package workload

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/wire"
)

// gitConfig is the least of git's files, so the user's and a repository's own settings win.
const gitConfig = "/etc/gitconfig"

// ReadGitIdentity starts to read the user's name and email, and returns a function
// that waits for them. It is for [SetUpOptions].
func ReadGitIdentity() func() []byte {
	identity := sync.OnceValue(gitIdentity)
	go identity()
	return identity
}

// gitIdentity returns the user's name and email, and nothing else of theirs, as a file of git's settings.
func gitIdentity() []byte {
	settings := map[string]string{}
	home, _ := os.UserHomeDir()
	for _, file := range []string{os.Getenv("GIT_CONFIG_GLOBAL"), filepath.Join(home, ".gitconfig"), filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config"), "git/config")} {
		if _, err := os.Stat(file); err != nil {
			continue
		}
		git := exec.Command("git", "config", "--null", "--get-regexp", `^user\.(name|email)$`)
		git.Dir = "/" // outside any repository that a sandbox may have touched
		out, _ := git.Output()
		for entry := range strings.SplitSeq(string(out), "\x00") {
			key, value, _ := strings.Cut(entry, "\n")
			settings[key] = value
		}
		break
	}
	var config []byte
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for _, key := range []string{"name", "email"} {
		if value := cmp.Or(os.Getenv("GIT_AUTHOR_"+strings.ToUpper(key)), settings["user."+key]); value != "" {
			config = fmt.Appendf(config, "\t%s = \"%s\"\n", key, quote.Replace(value))
		}
	}
	if config == nil {
		return nil
	}
	return append([]byte("[user]\n"), config...)
}

func (b *setUp) writeGitIdentity(ctx context.Context, config []byte) error {
	if config == nil {
		return nil
	}
	files := b.files.At("/", agentbox.Root)
	own, _ := files.ReadFile(ctx, gitConfig) // the image's, if it has one
	return files.WriteFile(ctx, gitConfig, append(config, own...), 0o644)
}

func isWholeIdentity(config []byte) bool {
	return bytes.Contains(config, []byte("\n\tname = ")) && bytes.Contains(config, []byte("\n\temail = "))
}

// writeGlobalIdentity puts the name and email last in the agent's own settings, where they beat the image's.
func (b *setUp) writeGlobalIdentity(ctx context.Context) error {
	const file = wire.AgentHome + "/.gitconfig"
	own, err := b.files.ReadFile(ctx, file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if bytes.Contains(own, []byte(b.GitIdentity)) {
		return nil
	}
	return b.files.WriteFile(ctx, file, append(own, "\n"+b.GitIdentity...), 0o644)
}

func (b *setUp) writeGitIgnores(ctx context.Context, rules string) error {
	const file = wire.AgentHome + "/.config/git/ignore"
	own, _ := b.files.ReadFile(ctx, file) // the image's, if it has one
	return b.files.WriteFile(ctx, file, append([]byte(rules+"\n"), own...), 0o644)
}
