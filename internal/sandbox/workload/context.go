package workload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/wire"
)

// The lines around what agentbox writes in a profile. The rest is the user's.
const (
	sectionStart = "<!-- agentbox: start -->\n"
	sectionEnd   = "<!-- agentbox: end -->\n"
)

const guidance = `You are in an agentbox sandbox. It reaches only the hosts that were allowed, and a refusal
names the command that the user can run to allow another. Keys in the environment are placeholders,
which work as they are: the real ones are added outside.`

// writeContext puts the kits' guidance into each profile that an agent reads.
func (b *setUp) writeContext(ctx context.Context) error {
	bodies := []string{guidance}
	if b.folders != "" {
		bodies = append(bodies, b.folders)
	}
	var profiles, defaults []string
	for i, c := range b.Setup.Contexts {
		if fspath.WithinAny(b.userFolders, c.Directory) { // the user's own profile stays as it is, and agents look above it too
			profiles = append(profiles, path.Join(path.Dir(b.lease.Info().Dir), c.Filename))
		} else if c.Directory != "" {
			profiles = append(profiles, path.Join(c.Directory, c.Filename))
		} else if c.Filename != "" {
			defaults = []string{path.Join(path.Dir(b.lease.Info().Dir), c.Filename)} // beside the workspace, never in it
			if beside := path.Join(path.Dir(path.Clean(b.Dir)), c.Filename); b.linksWorkdir() && beside != defaults[0] && !fspath.WithinAny(b.userFolders, beside) {
				defaults = append(defaults, beside)
			}
		}
		switch {
		case c.Inline && c.Content != "":
			bodies = append(bodies, c.Content)
		case c.Content != "":
			name := c.Kit
			if slices.ContainsFunc(bodies, func(body string) bool { return strings.Contains(body, "/"+name+".md") }) {
				name = fmt.Sprint(name, "-", i)
			}
			c.Path = path.Join(wire.AgentHome, "kits-memory", name+".md")
			if err := b.files.WriteFile(ctx, c.Path, []byte(c.Content), 0o644); err != nil {
				return fmt.Errorf("kit %s: %w", c.Kit, err)
			}
		}
		if c.Path != "" {
			bodies = append(bodies, fmt.Sprintf("For what the kit %s adds, read %s", c.Kit, c.Path))
		}
	}
	if profiles == nil {
		profiles = defaults
	}
	for _, profile := range profiles {
		old, err := b.files.At("/", "root").ReadFile(ctx, profile)
		if updated := withSection(string(old), strings.Join(bodies, "\n\n")); updated != string(old) && (err == nil || errors.Is(err, fs.ErrNotExist)) {
			err = b.writeProfile(ctx, profile, updated)
		}
		if err != nil {
			return fmt.Errorf("write the agent's guidance: %w", err)
		}
	}
	return nil
}

// writeProfile falls back on root, since the folder beside a workspace may be root's.
func (b *setUp) writeProfile(ctx context.Context, name, text string) error {
	err := b.files.WriteFile(ctx, name, []byte(text), 0o644)
	if errors.Is(err, fs.ErrPermission) {
		err = b.files.At("/", "root").WriteFile(ctx, name, []byte(text), 0o644)
	}
	return err
}

// withSection returns profile with body as its managed section.
func withSection(profile, body string) string {
	section := sectionStart + strings.ReplaceAll(body, "<!-- agentbox:", "<!-- kit:") + "\n" + sectionEnd
	if end := strings.Index(profile, sectionEnd); end >= 0 {
		if start := strings.LastIndex(profile[:end], sectionStart); start >= 0 {
			return profile[:start] + section + profile[end+len(sectionEnd):]
		}
	}
	return section + profile
}
