//go:build integration

// Package mesh tests the agent mesh with the real programs: sandboxes with the kit,
// the coding agents from npm, a registry and an ACME server.
package mesh

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/control"
	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A user has a home for agentbox and a folder to work in.
type user struct {
	*testing.T
	program, home, dir string
	env                []string
}

func newUser(t *testing.T) *user {
	testenv.Program(t, "cmd/agentbox-guest")
	testenv.Program(t, "cmd/agentbox-node")
	u := &user{T: t, program: testenv.Program(t, "cmd/agentbox"), home: testenv.Home(t), dir: t.TempDir()}
	u.env = append(os.Environ(), "AGENTBOX_HOME="+u.home)
	t.Cleanup(func() { u.ok("rm", "--all", "--force") })
	return u
}

func (u *user) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// run returns all that agentbox prints, and its status.
func (u *user) run(args ...string) (string, int) {
	cmd := u.command(u.program, args...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// ok returns the standard output of an agentbox command that must succeed.
func (u *user) ok(args ...string) string {
	u.Helper()
	cmd := u.command(u.program, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		u.Fatalf("agentbox %s: %v\n%s\n%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// start runs a server until the test ends, and waits until it listens at address.
func (u *user) start(address, program string, args ...string) {
	cmd := u.command(program, args...)
	cmd.Stdout, cmd.Stderr = u.Output(), u.Output()
	meshtest.Check(u, cmd.Start())
	u.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	meshtest.Eventually(u, program+" to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

func (u *user) write(name, content string) string {
	path := filepath.Join(u.dir, name)
	meshtest.Check(u, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func port(address string) string { return address[strings.LastIndex(address, ":")+1:] }

func (u *user) contains(got string, want ...string) {
	u.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			u.Errorf("no %q in:\n%s", part, got)
		}
	}
}

// An organisation has a control plane, mesh.test, with mcp://tools for team=ml.
type organisation struct {
	*meshtest.Plane
	service *meshtest.Service
}

func newOrganisation(t *testing.T) organisation {
	o := organisation{meshtest.NewPlane(t, control.Config{Hosts: []string{"mesh.test"}}), meshtest.NewService(t)}
	o.Apply(meshtest.Policy)
	o.Join("service", "", o.service.As("tools", mesh.Labels{"team": "ml"}))
	o.AwaitServices(1)
	return o
}

// kitFlags returns the flags that join a sandbox to o.
func (u *user) kitFlags(o organisation, kit, token string) []string {
	file := u.write("agentmesh-kit-args", fmt.Sprintf("controlPlane=mesh.test:%s\ntoken=%s\nlabels=site=laptop,team=ml\n", port(o.Address), token))
	return []string{"--kit", kit, "--kit-args-file", file, "--add-host", "mesh.test=127.0.0.1", "--yes"}
}
