package gitfilter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sys/gitrepo"
	"github.com/agentbox/agentbox/internal/wire/filtertable"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

// maxSettings limits the sandbox's config and attributes files, which Install adds to.
const maxSettings = 16 << 20

// A Source is the user's repository, and how much of it a sandbox is shown.
type Source struct {
	Repo   gitrepo.Repo
	Config gitrepo.Config
	// Folders are the parts of the working tree that are shown, or none for all. Hidden are the
	// absolute paths in it that are not. Install copies no file that the sandbox cannot see.
	Folders []string
	Hidden  []string
	// Objects, if set, is where the sandbox has the user's git objects. The user's LFS objects are
	// then mounted at ../lfs/objects from there, where the real git-lfs finds them too.
	Objects string
}

// Install has git use the guest's filter in the place of each of the user's, in the private git
// folder dir. Call it once that folder has its config and info/attributes, whenever those have
// been rewritten, and whenever the user's index has changed. It runs git only if the user has
// a filter other than Git LFS. The notes are sentences for the user.
func Install(ctx context.Context, s Source, dir string) (mounts []agentbox.Mount, notes []string, err error) {
	private, err := openFolder(dir)
	if err == nil {
		defer private.Close()
		notes, err = install(ctx, s, private)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("set up git's filters for %s: %w", s.Repo.Top, err)
	}
	return s.lfsMounts(), notes, nil
}

func install(ctx context.Context, s Source, private folder) (notes []string, err error) {
	drivers := DriversIn(s.Config)
	if _, err := private.Lstat(filtertable.Dir); len(drivers) == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	files, notes, err := updateTable(ctx, s, drivers, private)
	if err != nil {
		return nil, err
	}
	if err := replaceBlock(private, "info/attributes", pinnedAttributes(files)); err != nil {
		return nil, err
	}
	const settings = filtertable.Dir + "/config"
	if err := private.write(settings, driverSettings(s, drivers)); err != nil {
		return nil, err
	}
	config, err := readIfPresent(private, "config")
	if err != nil || bytes.Contains(config, []byte(settings)) {
		return notes, err
	}
	return notes, private.write("config", fmt.Appendf(config, "\n[include]\n\tpath = %s\n", settings))
}

func driverSettings(s Source, drivers Drivers) (settings []byte) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	for _, name := range drivers.Named(LFS, Crypt, Other) {
		argument := s.lfsTarget()
		if drivers[name] != LFS {
			argument = "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
		}
		// With exec, git is the filter's parent, whose arguments the filter reads.
		command := fmt.Sprintf("exec %s git-filter %s %s", guestconfig.Program, drivers[name], argument)
		settings = fmt.Appendf(settings, "[filter \"%s\"]\n\tprocess = \"%s\"\n\trequired = true\n", escape(name), escape(command))
	}
	return settings
}

// pinnedAttributes keeps the files under their filters whatever becomes of .gitattributes.
func pinnedAttributes(files []trackedFile) (lines string) {
	var pinned strings.Builder
	for _, file := range files {
		pinned.WriteString(`"/`)
		for _, c := range []byte(file.path) {
			switch {
			case c == '\\':
				pinned.WriteString(`\\\\`)
			case c == '*' || c == '?' || c == '[':
				pinned.WriteString(`\\` + string(c))
			case c < ' ' || c == '"' || c >= 0x7f:
				fmt.Fprintf(&pinned, `\%03o`, c)
			default:
				pinned.WriteByte(c)
			}
		}
		pinned.WriteString(`" filter=` + file.filter + "\n")
	}
	return pinned.String()
}

// replaceBlock replaces the lines that it wrote to a file before, and keeps the others.
func replaceBlock(private folder, name, lines string) error {
	const start, end = "\n# agentbox: filtered files\n", "# agentbox: end\n"
	old, err := readIfPresent(private, name)
	if err != nil {
		return err
	}
	before, rest, found := bytes.Cut(old, []byte(start))
	if !found && lines == "" {
		return nil
	}
	_, after, _ := bytes.Cut(rest, []byte(end))
	return private.write(name, slices.Concat(before, after, []byte(start+lines+end)))
}

func readIfPresent(private folder, name string) ([]byte, error) {
	content, _, err := private.read(name, maxSettings)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}
