package meshcmd_test

import (
	"context"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentbox/agentbox/internal/mesh/meshtest"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestScripts(t *testing.T) {
	testenv.Program(t, "cmd/agentbox-node")
	testenv.Scripts(t, testscript.Params{
		Setup: func(env *testscript.Env) error {
			env.Setenv("SERVICE", meshtest.NewService(t).HTTP.URL)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"await": await, "sql": runSQL, "expand": expand},
	})
}

// await VARIABLE PATTERN PROGRAM ARG... runs a program until its output matches, and
// sets the variable to the pattern's last group.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[1])
	for deadline := time.Now().Add(meshtest.Timeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		_ = ts.Exec(args[2], args[3:]...) // it may fail on the earlier tries
		if match := pattern.FindStringSubmatch(ts.ReadFile("stdout")); match != nil {
			ts.Setenv(args[0], match[len(match)-1])
			return
		}
	}
	ts.Fatalf("no match for %s", args[1])
}

// sql DATABASE STATEMENT runs a statement.
func runSQL(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sqldb.Open(context.Background(), ts.MkAbs(args[0]))
	ts.Check(err)
	defer db.Close()
	_, err = db.Exec(args[1])
	ts.Check(err)
}

// expand FILE... replaces the variables in files.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(os.Expand(ts.ReadFile(name), ts.Getenv)), 0o600))
	}
}
