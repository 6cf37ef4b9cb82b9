//go:build integration

package kits

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/agentbox/agentbox/internal/testenv"
)

const agentKit = `schemaVersion: "3"
kind: workload
provides: [agent@1.0]
build: |
  FROM agentbox/base
  ENV FROM_IMAGE=yes
  ENTRYPOINT ["sh", "-c"]
  CMD ["echo $FROM_IMAGE"]
capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/agent-context@1, config: {filename: AGENTS.md}}
`

// nodeKit has the shape of Agent Mesh's kit: a program out of another image, and one hook that takes the args.
var nodeKit = []string{
	"node/node.yaml", `schemaVersion: "3"
kind: mixin
args:
  tag: {default: "1", buildArg: TAG}
  controlPlane: {required: true, env: CONTROL_PLANE, pattern: "^[A-Za-z0-9.-]+$"}
  token: {required: true, env: TOKEN}
  labels: {default: "", env: LABELS}
capabilities:
  - type: com.docker.sandbox/network-policy@1
    config: {runtime: {allow: ["${{ kit.args.controlPlane }}"]}}
  - type: com.docker.sandbox/lifecycle@1
    config: {startup: [{command: /usr/local/lib/node/startup.sh, user: "1000", env: [CONTROL_PLANE, TOKEN, LABELS]}]}
  - type: com.docker.sandbox/agent-context@1
    config: {contentFile: ./context.md}
`,
	"node/context.md", "Use the node.\n",
	"node/files/startup.sh", "#!/bin/sh\necho $CONTROL_PLANE ${#TOKEN} $LABELS $(od -An -tx1 /usr/local/bin/node) >> ~/boots\n",
}

const (
	args   = "controlPlane=mesh.test\ntoken=one-time-token\nlabels=site=laptop,team=ml\n"
	booted = "mesh.test 14 site=laptop,team=ml 00 ff 0d 0a"
)

func TestKitsFromEverySource(t *testing.T) {
	u := newUser(t)
	registry, stopRegistry := u.startRegistry()
	author := write(t.TempDir(), append(nodeKit,
		"agent/agent.yaml", agentKit,
		"program/program.yaml", "schemaVersion: '3'\nkind: mixin\nbuild: |\n  FROM scratch\n  COPY node /\n", "program/node", "\x00\xff\r\n",
		"node/node.dockerfile", "ARG TAG\nFROM "+registry+"/program:${TAG} AS program\nFROM scratch\nCOPY --from=program /node /usr/local/bin/node\nCOPY --chmod=0755 files/ /usr/local/lib/node/\n")...)
	u.ok("kit", "push", author+"/program", registry+"/program:1")
	pin := u.ok("kit", "push", author+"/node", registry+"/sbx/node:latest")
	u.ok("kit", "push", author+"/agent", registry+"/sbx/agent:latest")
	publishPlain(registry+"/sbx/agent:latest", registry+"/plain:1")

	for _, git := range []string{"init -b main", "add .", "-c user.name=Ada -c user.email=ada@example.com commit -m kits"} {
		must(exec.Command(testenv.Need(t, "git"), append([]string{"-C", author}, strings.Fields(git)...)...).Output())
	}
	https, httpsServer := u.serveGitHTTPS(author)
	ssh, sshServer := u.serveGitSSH(author)
	write(u.dir, "kit-args", args)

	// With no layers of its own, this user has to pull everything.
	u.env = append(u.env, "AGENTBOX_IMAGES="+filepath.Join(u.home, "images"))
	sources := map[string]string{
		"tag": registry + "/sbx/node:latest", "digest": pin, "folder": author + "/node/",
		"https": "git+" + https + "/.git#dir=node", "ssh": "git+" + ssh + "/kits.git#dir=node&ref=main",
	}
	run := func(name, source string, more ...string) []string {
		return append([]string{"run", registry + "/sbx/agent:latest", "--name", name, "--kit", source, "--kit-args-file", "kit-args"}, more...)
	}
	if _, said, status := u.run("", run("refused", pin)...); status != 2 || !strings.Contains(said, "mesh.test") || strings.Contains(u.ok("ls"), "refused") {
		t.Errorf("without --yes: status %d\n%s", status, said)
	}
	for name, source := range sources {
		u.prints(booted+"\nUse the node.", run(name, source, "--yes", "--", "cat ~/boots kit-args $(grep -o '/[^ ]*md$' ../AGENTS.md) 2>/dev/null; true")...)
	}
	u.prints("yes", "run", registry+"/plain:1", "--rm")
	if _, said, status := u.run("", "kit", "push", author+"/program", strings.Replace(registry, "127.0.0.1", "localhost", 1)+"/program:2"); status != 2 || !strings.Contains(said, "docker login") {
		t.Errorf("without a login: status %d\n%s", status, said)
	}

	stopRegistry()
	httpsServer.Close()
	sshServer.Close()
	for name, source := range sources {
		u.prints(booted, run(name+"-offline", source, "--rm", "--", "cat ~/boots")...)
	}
	must(0, os.RemoveAll(author))
	for name := range sources {
		u.prints(booted+"\n"+booted, "exec", name, "cat", "/home/agent/boots")
	}
	if shown := u.ok("ls", "--json") + u.ok("kit", "inspect", pin, "--json", "--kit-args-file", "kit-args"); strings.Contains(shown, "one-time-token") || !strings.Contains(shown, pin) {
		t.Errorf("got %s", shown)
	}
}

// publishPlain copies a kit's image without the annotations that make it a kit.
func publishPlain(from, to string) {
	login := remote.WithAuth(&authn.Basic{Username: "ada", Password: "registry-password"})
	published := must(remote.Image(must(name.ParseReference(from)), login))
	plain := mutate.Annotations(published, map[string]string{"vnd.docker.sandbox.kit.descriptor": ""}).(v1.Image)
	must(0, remote.Write(must(name.ParseReference(to)), plain, login))
}
