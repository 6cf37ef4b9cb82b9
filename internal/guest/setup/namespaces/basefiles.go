//go:build linux

package namespaces

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/sudo"
	"github.com/agentbox/agentbox/internal/wire"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// AddBaseFiles adds what every sandbox has to whatever image it runs: the agent's
// account, a name for the machine, and the guest's program as sudo, su and runuser. It writes
// only what is missing, so an image that has it all starts sooner.
//
// In a kept sandbox the workload may have changed these files. What it broke
// stays broken, but must not keep the sandbox from starting.
func AddBaseFiles(hostname, program string, uid, gid int) error {
	for dir, mode := range map[string]uint32{"/tmp": 0o1777, "/root": 0o700, "/etc": 0o755, wire.AgentHome: 0o755} {
		if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			if err := os.MkdirAll(dir, 0o755); err != nil {
				return fmt.Errorf("add the sandbox's base files: %w", err)
			}
			if err := unix.Chmod(dir, mode); err != nil {
				return fmt.Errorf("add the sandbox's base files: %w", err)
			}
		}
	}
	shell := "/bin/bash"
	if _, err := os.Stat(shell); err != nil {
		shell = "/bin/sh"
	}
	edit("/etc/passwd", func(lines []string) []string {
		return withAccount(lines, "root:x:0:0::/root:"+shell, fmt.Sprintf("agent:x:%d:%d::%s:%s", uid, gid, wire.AgentHome, shell))
	})
	edit("/etc/group", func(lines []string) []string { return withAccount(lines, "root:x:0:", fmt.Sprintf("agent:x:%d:", gid)) })
	edit("/etc/hosts", func(lines []string) []string {
		return withLines(lines, "127.0.0.1\tlocalhost", "::1\tlocalhost", "127.0.1.1\t"+hostname)
	})
	if _, err := os.Stat("/etc/shadow"); err == nil {
		// Without an entry, su and sshd refuse the account.
		edit("/etc/shadow", func(lines []string) []string {
			if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "agent:") }) {
				return lines
			}
			return append(lines, "agent:*:::::::")
		})
	}
	// The image's own programs rely on their setuid bits, and scripts name sudo by its path.
	link(program, "/usr/local/bin/sudo")
	if own := sudo.ImageProgram("sudo"); own != "" {
		link(guestconfig.Program, own)
	}
	for _, name := range []string{"su", "runuser"} {
		if sudo.ImageProgram(name) != "" {
			_ = os.Symlink(guestconfig.Program, "/usr/local/bin/"+name) // it may be there already
		}
	}
	return nil
}

// keepAptRoot is for a sandbox that has no other users, real or emulated. Apt would refuse to
// download anything there, since it checks that it has become the user _apt.
func keepAptRoot() {
	edit("/etc/apt/apt.conf.d/00agentbox-root", func(lines []string) []string { return withLines(lines, `APT::Sandbox::User "root";`) })
}

// link makes name a link to target, in the place of whatever it is.
func link(target, name string) {
	if present, _ := os.Readlink(name); present != target {
		_ = os.MkdirAll(path.Dir(name), 0o755)
		_ = os.Remove(name)
		_ = os.Symlink(target, name)
	}
}

// edit rewrites a small regular file, if change changes its lines.
func edit(name string, change func(lines []string) []string) {
	const flags, limit = unix.O_NONBLOCK | unix.O_NOFOLLOW, 1 << 20
	var before []byte
	if f, err := os.OpenFile(name, os.O_RDONLY|flags, 0); err == nil {
		defer f.Close()
		if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
			return
		}
		before, _ = io.ReadAll(f)
	}
	lines := strings.FieldsFunc(string(before), func(r rune) bool { return r == '\n' })
	if changed := change(slices.Clone(lines)); !slices.Equal(lines, changed) {
		if f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|flags, 0o644); err == nil {
			defer f.Close()
			_, _ = f.WriteString(strings.Join(changed, "\n") + "\n")
		}
	}
}

func withLines(lines []string, wanted ...string) []string {
	for _, line := range wanted {
		if !slices.ContainsFunc(lines, func(have string) bool { return slices.Equal(strings.Fields(have), strings.Fields(line)) }) {
			lines = append(lines, line)
		}
	}
	return lines
}

// withAccount adds each entry unless its name has that id already. An entry goes
// first, so that it wins over one of the image's with the same name or id.
func withAccount(lines []string, entries ...string) []string {
	key := func(line string) string {
		fields := append(strings.Split(line, ":"), "", "")
		return fields[0] + ":" + fields[2]
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(lines, func(line string) bool { return key(line) == key(entry) }) {
			lines = slices.Insert(lines, 0, entry)
		}
	}
	return lines
}
