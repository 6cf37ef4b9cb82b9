//go:build integration && linux

// Package soak breaks the real programs at seeded random points, and then looks for
// what was leaked or lost. docs/faults.md says what that proves.
//
// The tests run one after another in namespaces of their own, so every process,
// mount and cgroup that they can see, and so all that they kill, is theirs.
package soak

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	guest "github.com/agentbox/agentbox/internal/guest/setup/namespaces"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
)

const enclosedVariable = "SOAK_ENCLOSED"

var (
	long = os.Getenv("SOAK") == "long"
	seed uint64
)

// size chooses between the two forms.
func size(brief, full int) int {
	if long {
		return full
	}
	return brief
}

func TestMain(m *testing.M) {
	var err error
	seed, err = strconv.ParseUint(cmp.Or(os.Getenv("SOAK_SEED"), "1"), 10, 64)
	switch {
	case err != nil:
		err = fmt.Errorf("read SOAK_SEED: %w", err)
	case os.Geteuid() != 0:
		m.Run() // each test says that it cannot run
	case os.Getenv(enclosedVariable) == "":
		err = enclose()
	case os.Getppid() != 1:
		err = errors.New(enclosedVariable + " is set, but this is no PID namespace of the soak's")
	default:
		if err = guest.RaiseLoopback(); err == nil {
			m.Run()
		}
	}
	if err != nil {
		fmt.Println("soak:", err)
		os.Exit(1)
	}
}

// enclose builds the programs and the images while there is a network, and then
// runs this program again without one.
func enclose() error {
	for _, pkg := range []string{"cmd/agentbox", "cmd/agentbox-guest", "examples/mover"} {
		if _, err := testenv.Build(pkg); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "agentbox")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, args := range [][]string{{"shell", "--rm", "--", "true"}, {program("mover"), "--script", "script"}} {
		cmd := exec.Command(program("agentbox"), append([]string{"run", "--provider", "local"}, args...)...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "AGENTBOX_HOME="+dir, "AGENTBOX_SERVER=")
		if err := os.WriteFile(filepath.Join(dir, "script"), []byte(script), 0o600); err != nil {
			return err
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("build the images: %w\n%s", err, out)
		}
	}
	self, err := os.Executable()
	if err = errors.Join(err, os.Setenv(enclosedVariable, "1")); err != nil {
		return err
	}
	return engines.Enclose(append([]string{self}, os.Args[1:]...)...)
}

func program(name string) string { return filepath.Join(os.Getenv("AGENTBOX_BIN"), name) }
