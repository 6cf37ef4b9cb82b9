//go:build integration

// Package kits tests the agentbox program with a real registry, real git
// servers and the real agents.
package kits

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/network/gateway/ca"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A user has a home for agentbox and a folder to work in.
type user struct {
	*testing.T
	program, home, dir string
	env                []string
	authority          *ca.Authority // that the gateway trusts
}

func newUser(t *testing.T) *user {
	testenv.Program(t, "cmd/agentbox-guest")
	u := &user{T: t, program: testenv.Program(t, "cmd/agentbox"), home: testenv.Home(t), dir: t.TempDir(), authority: must(ca.New("test"))}
	u.env = append(os.Environ(), "AGENTBOX_HOME="+u.home)
	write(filepath.Join(u.home, "config"), "ca.pem", u.authority.PEM())
	t.Cleanup(func() { u.ok("rm", "--all", "--force") })
	return u
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// write puts executable files into dir, from pairs of a name and a content.
func write(dir string, files ...string) string {
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		must(0, os.WriteFile(path, []byte(files[i+1]), 0o755))
	}
	return dir
}

func (u *user) command(args ...string) *exec.Cmd {
	cmd := exec.Command(u.program, args...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

func (u *user) run(stdin string, args ...string) (stdout, stderr string, status int) {
	var out, said bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &said
	_ = cmd.Run()
	return strings.TrimSpace(out.String()), said.String(), cmd.ProcessState.ExitCode()
}

// ok returns the output of a command that must succeed.
func (u *user) ok(args ...string) string {
	u.Helper()
	stdout, stderr, status := u.run("", args...)
	if status != 0 {
		u.Fatalf("agentbox %s: exit status %d\n%s\n%s", strings.Join(args, " "), status, stdout, stderr)
	}
	return stdout
}

func (u *user) prints(want string, args ...string) {
	u.Helper()
	if got := u.ok(args...); got != want {
		u.Errorf("agentbox %s\ngot  %q\nwant %q", strings.Join(args, " "), got, want)
	}
}

// serveTLS answers for every name, under the user's authority, until the result is closed.
func (u *user) serveTLS(listener net.Listener, handler http.Handler) io.Closer {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), TLSConfig: &tls.Config{
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if hello.ServerName == "" {
				return u.authority.Leaf("127.0.0.1")
			}
			return u.authority.Leaf(hello.ServerName)
		},
	}}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // it ends by being closed
	u.Cleanup(func() { server.Close() })
	return server
}
