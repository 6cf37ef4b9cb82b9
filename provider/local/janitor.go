//go:build linux

package local

import (
	"fmt"
	"os/exec"
	"syscall"

	"github.com/agentbox/agentbox/internal/backend/localstate"
)

const shell = "/bin/sh"

// A janitor cleans up after a sandbox if its owner is killed. The guest ends by
// itself then, but it has no way back to the host's folders and cgroups.
//
// It is a shell that waits for its input to end, because that takes a tenth of
// a Go program's memory, and that then runs the guest program for the work.
type janitor struct{ cmd *exec.Cmd }

func startJanitor(program string, dir localstate.Dir, keep bool) (*janitor, error) {
	job := "destroy"
	if keep {
		job = "stop"
	}
	cmd := exec.Command(shell, "-c", `read -r _; exec "$@"`, "agentbox-janitor", program, job, string(dir))
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", []string{}, &syscall.SysProcAttr{Setsid: true}
	_, err := cmd.StdinPipe() // cmd holds it open
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the sandbox's janitor: %w", err)
	}
	return &janitor{cmd}, nil
}

func (j *janitor) stop() {
	_ = j.cmd.Process.Kill()
	_ = j.cmd.Wait() // which closes the input
}
