package testenv

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// Scripts runs test scripts, by default those in testdata/script, against the
// real agentbox program. Each has a home of its own, whose sandboxes are
// removed at its end, and these commands besides the usual ones:
//
//	status N PROGRAM ARG...   run a program that must exit with status N
//	await FILE                wait until a file exists
func Scripts(t *testing.T, params testscript.Params) {
	t.Helper()
	program := Program(t, "cmd/agentbox")
	Program(t, "cmd/agentbox-guest")
	if params.Dir == "" && params.Files == nil {
		params.Dir = filepath.Join("testdata", "script")
	}
	setup := params.Setup
	params.Setup = func(env *testscript.Env) error {
		home, err := os.MkdirTemp("", "agentbox")
		if err != nil {
			return err
		}
		env.Setenv("AGENTBOX_HOME", home)
		env.Setenv("PATH", binDir()+string(filepath.ListSeparator)+env.Getenv("PATH"))
		for _, name := range []string{
			"GORACE", "AGENTBOX_IMAGES", "AGENTBOX_PROVIDER", "DOCKER_HOST", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
			"SSL_CERT_FILE", "http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
		} {
			if value, ok := os.LookupEnv(name); ok {
				env.Setenv(name, value)
			}
		}
		env.Defer(func() {
			cleanup := exec.Command(program, "rm", "--all", "--force", "--server=")
			cleanup.Env = env.Vars
			if out, err := cleanup.CombinedOutput(); errors.Join(err, removeHome(home)) != nil {
				t.Errorf("clean up %s: %v\n%s", home, err, out)
			}
		})
		if setup != nil {
			return setup(env)
		}
		return nil
	}
	commands := map[string]func(*testscript.TestScript, bool, []string){"status": status, "await": await}
	maps.Copy(commands, params.Cmds) // a test's own command replaces one of these
	params.Cmds = commands
	testscript.Run(t, params)
}

func status(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N PROGRAM ARG...")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit status %d, want %s", code, args[0])
	}
}

func await(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 1 {
		ts.Fatalf("usage: await FILE")
	}
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(ts.MkAbs(args[0])); err == nil {
			return
		}
	}
	ts.Fatalf("%s did not appear", args[0])
}
