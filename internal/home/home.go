// Package home says where agentbox keeps its files and finds its companion
// programs. It creates nothing.
package home

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/fault"
)

// Dirs are agentbox's folders, as absolute paths. They may not exist yet; create
// them with mode 0700.
type Dirs struct {
	State  string // leases, kept sandboxes and logs
	Config string // policy, secrets and approvals
	Images string // layers, which homes may share
}

// Find returns the folders under $AGENTBOX_HOME, or else the XDG ones.
// $AGENTBOX_IMAGES moves the images alone.
func Find() (Dirs, error) { return At("") }

// At is like Find, but uses root instead of $AGENTBOX_HOME unless root is empty.
func At(root string) (Dirs, error) {
	if root == "" {
		root = os.Getenv("AGENTBOX_HOME")
	}
	var d Dirs
	if root != "" {
		d = Dirs{filepath.Join(root, "state"), filepath.Join(root, "config"), filepath.Join(root, "images")}
	} else {
		user, err := os.UserHomeDir()
		if err != nil {
			return d, fault.Hint(fault.Inputf("find agentbox's folders: %w", err), "set AGENTBOX_HOME")
		}
		// Images are data, not cache: a kept sandbox cannot boot without its layers.
		d = Dirs{
			State:  xdg("XDG_STATE_HOME", user, ".local/state"),
			Config: xdg("XDG_CONFIG_HOME", user, ".config"),
			Images: filepath.Join(xdg("XDG_DATA_HOME", user, ".local/share"), "images"),
		}
	}
	if images := os.Getenv("AGENTBOX_IMAGES"); images != "" {
		d.Images = images
	}
	for _, dir := range []*string{&d.State, &d.Config, &d.Images} {
		abs, err := filepath.Abs(*dir)
		if err != nil {
			return d, err
		}
		*dir = abs
	}
	return d, nil
}

func xdg(variable, user, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "agentbox")
	}
	return filepath.Join(user, fallback, "agentbox")
}

// Program returns the absolute path of a companion program such as
// agentbox-guest: in $AGENTBOX_BIN, beside this program, or on PATH.
func Program(name string) (string, error) {
	dirs := []string{os.Getenv("AGENTBOX_BIN")}
	if self, err := os.Executable(); err == nil {
		if self, err = filepath.EvalSymlinks(self); err == nil {
			dirs = append(dirs, filepath.Dir(self))
		}
	}
	for _, dir := range dirs {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); dir != "" && err == nil && info.Mode().IsRegular() {
			return filepath.Abs(path)
		}
	}
	if path, err := exec.LookPath(name); err == nil {
		return filepath.Abs(path)
	}
	return "", fault.Hint(fmt.Errorf("find %s: it is neither beside this program nor on PATH", name),
		"install agentbox's programs together with `CGO_ENABLED=0 go install ./cmd/...`, or set AGENTBOX_BIN to their folder")
}
