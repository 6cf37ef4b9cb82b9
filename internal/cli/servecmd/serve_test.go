package servecmd_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	testenv.Scripts(t, testscript.Params{Cmds: map[string]func(*testscript.TestScript, bool, []string){"awaitenv": awaitEnv}})
}

// awaitEnv sets the variable args[0] to the line in the file args[1], once there is one.
func awaitEnv(ts *testscript.TestScript, _ bool, args []string) {
	for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if text, _ := os.ReadFile(ts.MkAbs(args[1])); strings.HasSuffix(string(text), "\n") {
			ts.Setenv(args[0], strings.TrimSpace(string(text)))
			return
		}
	}
	ts.Fatalf("%s never had a line", args[1])
}
