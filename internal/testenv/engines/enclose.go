package engines

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Enclose runs a command as an engine is run, so that the only processes, cgroups
// and network that it sees are its own. It starts in a folder that goes when it
// has ended, and has this process's environment and output.
func Enclose(command ...string) (err error) {
	dir, err := os.MkdirTemp("", "agentbox-rig-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, (&Engine{dir: dir}).Close()) }()
	script := filepath.Join(dir, "box.sh")
	if err := os.WriteFile(script, boxScript, 0o600); err != nil {
		return err
	}
	box := exec.Command("sh", append([]string{script, filepath.Base(dir)}, command...)...)
	box.Dir, box.Stdout, box.Stderr, box.SysProcAttr = dir, os.Stdout, os.Stderr, endsWithParent()
	return box.Run()
}
