//go:build integration && linux

package docs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/clitest"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/testenv"
)

var (
	makeTarget = regexp.MustCompile(`^make ([a-z0-9-]+)`)
	goPackage  = regexp.MustCompile(`\bgo (?:test|build|install|run) .*?(\./[\w/-]+)`)
)

func TestEveryCommandExists(t *testing.T) {
	makefile := "\n" + string(must(os.ReadFile(filepath.Join(testenv.Root(), "Makefile"))))
	var all []string
	for _, p := range pages(t) {
		if _, err := clitest.Check(p.script()); err != nil {
			t.Errorf("%s: %v", p.name(), err)
		}
		for _, command := range p.commands(t) {
			all = append(all, command)
			if target := makeTarget.FindStringSubmatch(command); target != nil && !strings.Contains(makefile, "\n"+target[1]+":") {
				t.Errorf("%s: %s: there is no such target", p.name(), command)
			}
			if dir := goPackage.FindStringSubmatch(command); dir != nil {
				if _, err := os.Stat(filepath.Join(testenv.Root(), dir[1])); err != nil {
					t.Errorf("%s: %s: %v", p.name(), command, err)
				}
			}
		}
	}
	for _, exception := range notRun {
		if !slices.ContainsFunc(all, regexp.MustCompile(exception.pattern).MatchString) {
			t.Errorf("no command needs the exception %s", exception.pattern)
		}
	}
}

// Each page is one shell session, in a network of its own that has only loopback.
func TestCommandsWork(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "giving each page its own ports and host names takes root")
	}
	for _, program := range []string{"curl", "git", "ip", "jq", "openssl"} {
		testenv.Need(t, program)
	}
	for _, pkg := range []string{"cmd/agentbox", "cmd/agentbox-node", "examples/mover"} {
		testenv.Program(t, pkg)
	}
	// No mirror is in reach later.
	pool := testenv.Pool(t, agentbox.Config{})
	for _, image := range []agentbox.Image{{Packages: []string{"jq"}}, {Packages: []string{"postgresql"}}, {Desktop: true, Packages: []string{"tk"}}} {
		if _, err := pool.Prepare(t.Context(), image); err != nil {
			t.Fatal(err)
		}
	}
	if err := private.Of(pool).PrepareDocker(t.Context(), ""); err != nil {
		t.Fatal(err)
	}
	shop := filepath.Join(testenv.Root(), "examples/shop") // its browser's packages are agentbox's choice
	first := exec.CommandContext(t.Context(), testenv.Program(t, "cmd/agentbox"), "run", shop, "--script", shop+"/script.jsonl")
	first.Dir, first.Env = t.TempDir(), append(os.Environ(), "AGENTBOX_HOME="+testenv.Home(t))
	if out, err := first.CombinedOutput(); err != nil {
		t.Fatalf("build the image of %s: %v\n%s", shop, err, out)
	}
	for _, p := range pages(t) {
		session := p.session(t)
		if session == "" {
			continue
		}
		t.Run(p.name(), func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 6*time.Minute)
			defer cancel()
			script := fmt.Sprintf(". \"$TESTDATA/reader.sh\"\n. \"$TESTDATA/pages.sh\"\nhook before\n%shook after\n", session)
			cmd := exec.CommandContext(ctx, "unshare", "--mount", "--net", "bash", "-eu", "-o", "pipefail", "-c", script)
			cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, time.Minute
			cmd.Dir, cmd.Env = t.TempDir(), []string{
				"PAGE=" + p.name(), "SOURCE=" + testenv.Root(), "TESTDATA=" + must(filepath.Abs("testdata")),
				"HOME=" + testenv.Home(t), "AGENTBOX_IMAGES=" + os.Getenv("AGENTBOX_IMAGES"), "BROWSER=true",
				"PATH=" + os.Getenv("AGENTBOX_BIN") + ":/usr/sbin:/usr/bin:/sbin:/bin",
			}
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}

// commands returns the statements of the page's script, without their comments.
func (p page) commands(t *testing.T) (commands []string) {
	script := p.script()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), p.name())
	if err != nil {
		t.Fatal(err)
	}
	for _, statement := range file.Stmts {
		commands = append(commands, script[statement.Pos().Offset():statement.End().Offset()])
	}
	return commands
}

// session returns the commands to run, as calls of testdata/reader.sh.
func (p page) session(t *testing.T) string {
	var session strings.Builder
	quote := func(text string) string { return must(syntax.Quote(text, syntax.LangBash)) }
commands:
	for _, command := range p.commands(t) {
		for _, exception := range notRun {
			if regexp.MustCompile(exception.pattern).MatchString(command) {
				t.Logf("%s: not run, as %s: %s", p.name(), exception.reason, command)
				continue commands
			}
		}
		for _, server := range servers {
			if regexp.MustCompile(server.pattern).MatchString(command) {
				command, stays := strings.CutSuffix(command, "&")
				fmt.Fprintln(&session, "start", quote(command), quote(server.ready))
				if !stays {
					fmt.Fprintln(&session, "interrupt")
				}
				continue commands
			}
		}
		fmt.Fprintln(&session, "enter", quote(command))
	}
	return session.String()
}
