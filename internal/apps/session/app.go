// Package session runs a desktop application in a sandbox of its own, and records
// what is done to it. It reaches the sandbox through the library alone, so it
// works the same on every provider.
package session

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// App is an application on the host that has been checked and can be started.
type App struct {
	Manifest
	// Path is the file or folder, relative to the current folder if it lies below.
	Path string

	source     string // Path, absolute and without links
	singleFile bool   // source is a file, and nothing else in its folder is mounted
	// file is the command on the host, or empty for a program of the image.
	file string
	// loader is the interpreter that the command names, if any.
	loader string
	// For a page in the application's folder, site is the folder of the sandbox
	// that is served, and address is where the page is then found.
	site, address string
}

// Load reads the application at path: an executable or script, a folder with a
// manifest, or that manifest. Its errors are all bad input.
func Load(path string) (*App, error) {
	if filepath.Base(path) == ManifestFile {
		path = filepath.Dir(path)
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	a := &App{Path: fromHere(abs), Manifest: defaults()}
	info, err := os.Stat(abs)
	if err != nil {
		return nil, fault.Inputf("open application %s: %w", path, errors.Unwrap(err))
	}
	if a.source, err = filepath.EvalSymlinks(abs); err != nil {
		return nil, fault.Input(err)
	}
	if a.singleFile = !info.IsDir(); a.singleFile {
		a.Command, a.file = filepath.Base(abs), a.source
	} else if err := a.loadFolder(); err != nil {
		return nil, err
	}
	if a.file != "" {
		if a.loader, err = checkProgram(a.file); err != nil {
			return nil, fault.Inputf("%s %w", a.displayName(), err)
		}
	}
	return a, nil
}

// fromHere makes an absolute path relative to the current folder, if it lies below.
func fromHere(abs string) string {
	if here, err := os.Getwd(); err == nil {
		if rel, err := filepath.Rel(here, abs); err == nil && filepath.IsLocal(rel) {
			return rel
		}
	}
	return abs
}

func (a *App) loadFolder() error {
	name := filepath.Join(a.Path, ManifestFile)
	text, err := textfile.Read(name, maxManifest)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Hint(fault.Inputf("%s has no %s", a.Path, ManifestFile), `name the program itself, or add one such as {"command": "./my-program"}`)
	} else if err != nil {
		return err
	}
	if a.Manifest, err = parseManifest(name, text); err != nil {
		return err
	}
	folder, err := os.OpenRoot(a.source)
	if err != nil {
		return fault.Input(err)
	}
	defer folder.Close()
	for _, from := range a.Files {
		if _, err := folder.Stat(from); err != nil {
			err = fault.Inputf(`%s: "files" names %q: %w`, name, from, errors.Unwrap(err))
			return fault.Hint(err, "in an object, the key is the place in the home folder and the value is the file beside the manifest")
		}
	}
	switch {
	case a.URL.isFile():
		err = a.findPage(folder)
	case a.URL == "":
		err = a.findCommand(folder)
	}
	if err != nil {
		return fault.Inputf("%s: %w", name, err)
	}
	return nil
}

func (a *App) findCommand(folder *os.Root) error {
	switch _, err := folder.Stat(a.Command); {
	case err == nil:
		a.file = filepath.Join(a.source, a.Command)
	case path.IsAbs(a.Command), errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(a.Command, "/ "):
	default:
		err = fmt.Errorf(`"command" names %q: %w`, a.Command, errors.Unwrap(err))
		return fault.Hint(err, `agentbox runs a program that is already built and lies in the manifest's folder; its arguments go in "args"`)
	}
	return nil
}

// displayName names the command in messages.
func (a *App) displayName() string {
	switch {
	case a.singleFile:
		return a.Path
	case a.file != "":
		return filepath.Join(a.Path, a.Command)
	case a.URL != "":
		return a.Path
	}
	return fmt.Sprintf("%s (%s)", a.Path, a.Command)
}

// packagesHint tells where to name the Debian package that has something.
func (a *App) packagesHint(what string) string {
	if a.singleFile {
		return fmt.Sprintf(`put an %s beside the program that names the Debian package with %s, as in {"command": %q, "packages": ["NAME"]}, and run that folder`,
			ManifestFile, what, "./"+a.Command)
	}
	return fmt.Sprintf(`add the Debian package that has %s to "packages" in %s`, what, filepath.Join(a.Path, ManifestFile))
}
