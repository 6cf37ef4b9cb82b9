package mcpcmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
)

const greeter = `schemaVersion: "3"
kind: mixin
args:
  greeting: {required: true, env: GREETING}
capabilities:
  - type: com.docker.sandbox/network-policy@1
    config:
      runtime:
        allow: [example.test]
`

func newClientWithKit(t *testing.T) *client {
	c := newClient(t)
	check(t, os.MkdirAll(filepath.Join(c.dir, "kits/greeter"), 0o755))
	check(t, os.WriteFile(filepath.Join(c.dir, "kits/greeter/greeter.yaml"), []byte(greeter), 0o644))
	check(t, os.WriteFile(filepath.Join(c.dir, "game/args"), []byte("greeting=swordfish\n"), 0o644))
	return c
}

func TestAClientGetsTheKitsAndCannotChangeThem(t *testing.T) {
	c := newClientWithKit(t).overStdio(".", "--kit", "./kits/greeter", "--kit-args-file", "game/args", "--yes")
	c.succeeds("launch", `{"path":"game"}`, `"title":"Mover"`)
	c.sh(`echo "[$GREETING] [$(cat args)] [$(cat `+c.dir+`/game/args)]"`, "[swordfish] [] []")
	c.sh(`echo >>`+c.dir+`/kits/greeter/greeter.yaml`, "Read-only file system")
	c.sh(`cd `+c.dir+` && mv kits other`, "busy")
	c.succeeds("release", `{}`, "succeeded")
	run, steps := c.recorded()
	if len(run.Kits) != 1 || run.Kits[0].Path != "kits/greeter" || run.Conditions.Virtual() || strings.Contains(steps, "swordfish") {
		t.Errorf("the run is %+v, with the steps\n%s", run, steps)
	}
}

func TestAKitThatHoldsAWritableFolderIsRefused(t *testing.T) {
	cmd := newClientWithKit(t).command("mcp", "kits/greeter", "--kit", "./kits/greeter", "--kit-arg", "greeting=hello", "--yes")
	cmd.Stderr = nil
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "the client could change the kit") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestConsentIsNeverReadFromStdin(t *testing.T) {
	keyboard, terminal, err := pty.Open()
	check(t, err)
	defer keyboard.Close()
	defer terminal.Close()
	_, err = keyboard.WriteString("y\n\x04") // yes, and the end of input
	check(t, err)
	cmd := newClientWithKit(t).command("mcp", "--kit", "./kits/greeter", "--kit-arg", "greeting=hello")
	cmd.Stdin, cmd.Stderr = terminal, terminal
	if out, _ := cmd.Output(); cmd.ProcessState.ExitCode() != 2 || len(out) > 0 {
		t.Errorf("%v, with the output %q", cmd.ProcessState, out)
	}
}
