package cli_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli"
	"github.com/agentbox/agentbox/internal/cli/clitest"
	"github.com/agentbox/agentbox/internal/cli/console"
)

func TestEveryCommandsHelpShowsAValidExampleOfIt(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		path := cmd.CommandPath()
		called, err := clitest.Check(cmd.Example)
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if !slices.ContainsFunc(called, func(c string) bool { return strings.HasPrefix(c+" ", path+" ") }) {
			t.Errorf("%s: the example calls only %q", path, called)
		}
		if help := run(t, append(strings.Fields(path)[1:], "--help")...); !strings.Contains(help, "Examples:\n"+cmd.Example) {
			t.Errorf("%s: the help lacks the example:\n%s", path, help)
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(cli.Root(console.Standard()))
}

func TestAWrongExampleIsFound(t *testing.T) {
	for _, script := range []string{
		"agentbox lss", "agentbox mesh token make", "agentbox completion csh", "agentbox ls --jsn", "agentbox apply",
		"agentbox run shell --memory lots", `true && echo "$(agentbox ls --jsn)"`, "agentbox ls '",
	} {
		if _, err := clitest.Check(script); err == nil {
			t.Errorf("%s passes", script)
		}
	}
}

func TestCompletion(t *testing.T) {
	for typed, want := range map[string]string{
		"re":                    "replay\tRun a run again as a test, without its agent\n:4\n",
		"run cl":                "claude\n:0\n",
		"run ./":                ":0\n",
		"run claude cl":         ":0\n",
		"kit inspect sh":        "shell\n:0\n",
		"replay l":              "latest\n:0\n",
		"doctor --provider loc": "local\ndocker\n",
	} {
		if got := run(t, append([]string{cobra.ShellCompRequestCmd}, strings.Fields(typed)...)...); !strings.HasPrefix(got, want) {
			t.Errorf("after %q it offers %q, want %q", typed, got, want)
		}
	}
}

func TestVersionIsTheSameInJSON(t *testing.T) {
	var got struct{ Version string }
	if err := json.Unmarshal([]byte(run(t, "version", "--json")), &got); err != nil || run(t, "version") != "agentbox version "+got.Version+"\n" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	var out, said strings.Builder
	root := cli.Root(&console.Console{Out: &out, Err: &said})
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		t.Errorf("%q: %v\n%s", args, err, &said)
	}
	return out.String()
}
