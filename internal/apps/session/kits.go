package session

import (
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// DescribeKits returns the kits as a run records them, with paths as seen from the current folder.
func (b Sandbox) DescribeKits() (kits []trace.Kit) {
	if b.Kits == nil {
		return nil
	}
	for _, r := range b.Kits.Records {
		k := trace.Kit{Name: r.Name, Ref: r.Ref, Pin: r.Pin, Args: r.Args, SecretArgs: r.SecretArgs}
		if r.Files != "" {
			k.Ref, k.Path, k.Digest = "", fromHere(r.Ref), b.kitDigest(r.Files)
		}
		kits = append(kits, k)
	}
	return kits
}

// kitDigest covers dotfiles, unlike an application's, since many kits consist of them.
func (b Sandbox) kitDigest(files string) string {
	hidden := b.hidden()
	return digestFolder(files, files, func(name string, entry fs.DirEntry) bool {
		return entry.Name() == ".git" || entry.Name() == ".agentbox" || slices.Contains(hidden, name)
	})
}

// LookupSecret returns the value that an action's secret refers to: a variable of Env, or a secret kit arg.
func (b Sandbox) LookupSecret(name string) (value string, given bool) {
	if value, given = b.LookupEnv(name); !given {
		value, given = b.kitSecrets()[name]
	}
	return value, given
}

// kitSecrets returns the secret kit args, under names that an action's secret may have.
func (b Sandbox) kitSecrets() map[string]string {
	if b.Kits == nil {
		return nil
	}
	secrets, notInName := map[string]string{}, regexp.MustCompile(`\W`)
	for _, name := range slices.Sorted(maps.Keys(b.Kits.Secrets)) {
		secrets["kit_"+notInName.ReplaceAllString(name, "_")] = b.Kits.Secrets[name]
	}
	return secrets
}

// hidden returns all the files that look empty in the sandbox.
func (b Sandbox) hidden() []string {
	if b.Kits == nil {
		return b.Hidden
	}
	return slices.Concat(b.Hidden, b.Kits.Hidden)
}

// within returns those of the files that lie in the application's folder, relative to it.
func (a *App) within(files []string) (names []string) {
	for _, file := range files {
		if name, err := filepath.Rel(a.source, file); err == nil && filepath.IsLocal(name) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// RealPaths returns where the named files of the application's folder really are, for
// [Sandbox.Hidden]. It leaves out those that do not exist, and names that lead out.
func (a *App) RealPaths(names []string) (files []string) {
	for _, name := range names {
		if file, err := filepath.EvalSymlinks(filepath.Join(a.source, name)); err == nil && filepath.IsLocal(name) {
			files = append(files, file)
		}
	}
	return files
}
