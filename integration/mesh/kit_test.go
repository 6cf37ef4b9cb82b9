//go:build integration

package mesh

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/testenv"
)

var whoami = []string{"--", "agentbox-node", "call", "mcp://tools/whoami"}

func TestASandboxKeepsItsIdentityAndNeverItsToken(t *testing.T) {
	u, o := newUser(t), newOrganisation(t)
	token := o.Token("agent")
	secret := strings.Split(token, ".")[1]
	create := slices.Concat([]string{"create", "shell", ".", "--name", "box"}, u.kitFlags(o, "agentmesh", token))
	call := append([]string{"exec", "box"}, whoami...)
	u.ok(create...)
	identity := u.ok(call...)
	u.contains(identity, " agent site=laptop,team=ml")

	seen := u.ok("exec", "box", "--", "sh", "-c", `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $(find ~ . /tmp /run /etc/agentbox -type f) 2>/dev/null; true`)
	if u.contains(seen, "agentbox-node\x00daemon", "token_id"); strings.Contains(seen, secret) {
		t.Error("the sandbox can see the token")
	}
	u.contains(u.ok("policy", "check", "--sandbox", "box", "mesh.test:"+port(o.Address)), "agentmesh")
	if said, status := u.run("policy", "check", "--sandbox", "box", "mesh.test:22"); status != 1 {
		t.Errorf("the kit opens more than the control plane: %s", said)
	}
	u.ok("stop", "box")
	meshtest.Check(t, filepath.WalkDir(u.home, func(path string, d fs.DirEntry, _ error) error {
		if d.Type().IsRegular() {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), secret) {
				t.Errorf("the token is kept in %s", path)
			}
		}
		return nil
	}))
	if again := u.ok(call...); again != identity {
		t.Errorf("after a restart it is %q, not %q", again, identity)
	}

	o.Revoke(strings.Fields(identity)[0])
	said, _ := u.run(call...)
	u.contains(said, "revoked")

	// A fresh token brings it back under a new id, whether it is running or stopped.
	set := []string{"set", "box", "--kit-args-file", "agentmesh-kit-args"}
	for round, commands := range [][][]string{{set}, {create, set}, {{"stop", "box"}, create}} {
		u.kitFlags(o, "agentmesh", o.Token("agent"))
		for _, command := range commands {
			u.ok(command...)
		}
		fresh := u.ok(call...)
		if u.contains(fresh, " agent site=laptop,team=ml"); fresh == identity {
			t.Errorf("in round %d it has its old identity", round)
		}
		identity = fresh
		o.Revoke(strings.Fields(identity)[0])
	}

	u.ok("rm", "--force", "box")
	said, status := u.run(create...)
	u.contains(said, "needs a fresh token")
	u.contains(u.ok("exec", "box", "--", "sh", "-c", "cat ~/.agentmesh/agentmesh-node.log"), "already used")
	if status != 0 || len(o.service.Log()) != 5 {
		t.Errorf("creating again ended with %d, and the service had %d calls", status, len(o.service.Log()))
	}
}

func TestAControlPlaneThatIsDownDoesNotBlockTheSandbox(t *testing.T) {
	u, o := newUser(t), newOrganisation(t)
	flags := u.kitFlags(o, "agentmesh", o.Token("agent"))
	o.Stop()
	u.ok(append([]string{"create", "shell", "--name", "box"}, flags...)...)
	u.contains(u.ok("exec", "box", "--", "sh", "-c", "cat ~/.agentmesh/hooks.log"), "not in the mesh")
	u.ok("stop", "box")
	o.Start() // the token is unspent, so it was kept for the next boot
	o.AwaitServices(1)
	u.contains(u.ok(append([]string{"exec", "box"}, whoami...)...), "team=ml")
}

func TestTheKitWorksFromAFolderGitAndARegistry(t *testing.T) {
	u, o := newUser(t), newOrganisation(t)
	repository := t.TempDir()
	folder := filepath.Join(repository, "agentmesh")
	meshtest.Check(t, os.CopyFS(folder, os.DirFS(filepath.Join(testenv.Root(), "internal/sandbox/kit/builtin/agentmesh"))))
	for _, args := range []string{"init", "add .", "-c user.name=test -c user.email=test@example.com commit -m kit"} {
		meshtest.Check(t, u.command(testenv.Need(t, "git"), append([]string{"-C", repository}, strings.Fields(args)...)...).Run())
	}
	registry := meshtest.Reserve(t)
	u.start(registry, testenv.Need(t, "docker-registry"), "serve",
		u.write("registry.yaml", "version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nstorage: {inmemory: {}}\nhttp: {addr: '"+registry+"'}\n"))
	u.ok("kit", "push", folder, registry+"/kits/agentmesh:1")

	for _, kit := range []string{folder, "git+file://" + repository + "#dir=agentmesh", registry + "/kits/agentmesh:1"} {
		u.contains(u.ok(slices.Concat([]string{"run", "shell", "--rm"}, u.kitFlags(o, kit, o.Token("agent")), whoami)...), "team=ml")
	}
}

func TestAgentMeshsOwnKitIsNotGivenOurToken(t *testing.T) {
	u, o := newUser(t), newOrganisation(t)
	folder := filepath.Join(t.TempDir(), "agentmesh")
	meshtest.Check(t, os.Mkdir(folder, 0o755))
	meshtest.Check(t, os.WriteFile(filepath.Join(folder, "agentmesh.yaml"), []byte(`schemaVersion: "3"
kind: mixin
provides: [agentmesh]
args:
  controlPlane: {required: true, env: AGENTMESH_CONTROL_PLANE, pattern: "[A-Za-z0-9.-]+"}
  token: {required: true, env: AGENTMESH_BOOTSTRAP_TOKEN}
  labels: {default: "", env: AGENTMESH_LABELS}
`), 0o644))
	said, status := u.run(append([]string{"create", "shell"}, u.kitFlags(o, folder, o.Token("agent"))...)...)
	if u.contains(said, "--kit agentmesh"); status != 2 {
		t.Errorf("exit status %d", status)
	}
}

func TestTheDemo(t *testing.T) {
	u := newUser(t)
	cmd := u.command(filepath.Join(testenv.Root(), "examples/mesh/demo.sh"))
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(u.program)+":"+os.Getenv("PATH"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("the demo failed: %v", err)
	}
	u.contains(string(out), "reserved 2 GPUs for team ml", `reason="mcp://cluster admits only callers with the label team=ml"`, `reason="this node was revoked"`, "is intact")
}

func TestAForkHasAMeshIdentityOfItsOwn(t *testing.T) {
	u, o := newUser(t), newOrganisation(t)
	u.ok(slices.Concat([]string{"create", "shell", "--name", "box"}, u.kitFlags(o, "agentmesh", o.Token("agent")))...)
	who := func(name string) []string { return append([]string{"exec", name}, whoami...) }
	identity := u.ok(who("box")...)
	var stored struct{ Key string }
	meshtest.Check(t, json.Unmarshal([]byte(u.ok("exec", "box", "--", "sh", "-c", "cat ~/.agentmesh/identity.json")), &stored))

	u.ok("fork", "box", "bare")
	if said, status := u.run(who("bare")...); status == 0 {
		t.Errorf("a fork without a token is in the mesh: %s", said)
	}
	u.kitFlags(o, "agentmesh", o.Token("agent"))
	u.ok("fork", "box", "joined", "--kit-args-file", "agentmesh-kit-args")
	own := u.ok(who("joined")...)
	if u.contains(own, " agent site=laptop,team=ml"); own == identity || u.ok(who("box")...) != identity {
		t.Errorf("the fork is %q, and its origin was %q", own, identity)
	}
	for name, want := range map[string]int{"box": 0, "bare": 1, "joined": 1} {
		if said, status := u.run("exec", "-u", "root", name, "--", "grep", "-rlF", "-D", "skip", "-e", stored.Key, "/home", "/root", "/tmp", "/etc"); status != want {
			t.Errorf("looking for the origin's key in %s ended with %d: %s", name, status, said)
		}
	}
}
