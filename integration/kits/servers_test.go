//go:build integration

package kits

import (
	"crypto/ed25519"
	"fmt"
	"io"
	"net"
	"net/http/cgi"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/crypto/ssh"

	"github.com/agentbox/agentbox/internal/testenv"
)

// startRegistry starts Docker's registry, whose password the user has only in a credential helper.
func (u *user) startRegistry() (host string, stop func()) {
	program, dir := testenv.Need(u, "docker-registry"), u.TempDir()
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	host = free.Addr().String()
	free.Close()
	write(dir,
		"htpasswd", "ada:"+string(must(bcrypt.GenerateFromPassword([]byte("registry-password"), bcrypt.MinCost))),
		"registry.yaml", fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %[1]s/data}}\nhttp: {addr: %[2]q}\nauth: {htpasswd: {realm: test, path: %[1]s/htpasswd}}\n", dir, host),
		"config.json", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, host),
		"docker-credential-test", "#!/bin/sh\n"+`echo '{"Username": "ada", "Secret": "registry-password"}'`)
	u.env = append(u.env, "DOCKER_CONFIG="+dir, "PATH="+dir+":"+u.getenv("PATH"))
	registry := exec.Command(program, "serve", dir+"/registry.yaml")
	must(0, registry.Start())
	stop = func() { _, _ = registry.Process.Kill(), registry.Wait() }
	u.Cleanup(stop)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", host); err == nil {
			conn.Close()
			return host, stop
		} else if time.Now().After(deadline) {
			u.Fatal("the registry did not start:", err)
		}
	}
}

func (u *user) getenv(name string) (value string) {
	for _, variable := range u.env {
		if rest, ok := strings.CutPrefix(variable, name+"="); ok {
			value = rest
		}
	}
	return value
}

// serveGitHTTPS serves the repositories under root with git's own backend.
func (u *user) serveGitHTTPS(root string) (url string, server io.Closer) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	u.env = append(u.env, "GIT_SSL_CAINFO="+filepath.Join(u.home, "config/ca.pem"))
	backend := &cgi.Handler{Path: testenv.Need(u, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}}
	return "https://" + listener.Addr().String(), u.serveTLS(listener, backend)
}

// serveGitSSH answers every command of OpenSSH's client with git's upload-pack of one repository.
func (u *user) serveGitSSH(repository string) (url string, server io.Closer) {
	testenv.Need(u, "ssh")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	u.Cleanup(func() { listener.Close() })
	_, key, _ := ed25519.GenerateKey(nil)
	signer, config := must(ssh.NewSignerFromKey(key)), &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	known := write(u.TempDir(), "hosts", "* "+string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	u.env = append(u.env, "GIT_SSH_COMMAND=ssh -F /dev/null -o BatchMode=yes -o HostKeyAlias=git -o UserKnownHostsFile="+known+"/hosts")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			if _, channels, requests, err := ssh.NewServerConn(conn, config); err == nil {
				go ssh.DiscardRequests(requests)
				uploadPack(<-channels, repository)
			}
		}
	}()
	return "ssh://git@" + listener.Addr().String(), listener
}

func uploadPack(opened ssh.NewChannel, repository string) {
	channel, requests, err := opened.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	for request := range requests {
		if _ = request.Reply(request.Type == "exec", nil); request.Type != "exec" {
			continue
		}
		git := exec.Command("git", "upload-pack", repository)
		git.Stdout = channel
		go io.Copy(must(git.StdinPipe()), channel) //nolint:errcheck // git's status tells
		_ = git.Run()
		_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{uint32(git.ProcessState.ExitCode())}))
		return
	}
}
