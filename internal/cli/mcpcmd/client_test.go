package mcpcmd_test

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A client drives the real program through the protocol's own Go client.
type client struct {
	t       *testing.T
	dir     string // where the server runs, with the mover example in ./game
	home    string
	server  *exec.Cmd
	hangUp  func() error
	session *sdk.ClientSession
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newClient(t *testing.T) *client {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	game := filepath.Join(dir, "game")
	check(t, os.Mkdir(game, 0o755))
	for _, from := range []string{testenv.Program(t, "examples/mover"), filepath.Join(testenv.Root(), "examples/mover/agentbox.json")} {
		data, err := os.ReadFile(from)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(game, filepath.Base(from)), data, 0o755))
	}
	return &client{t: t, dir: dir, home: testenv.Home(t)}
}

func (c *client) command(args ...string) *exec.Cmd {
	cmd := exec.Command(testenv.Program(c.t, "cmd/agentbox"), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = c.dir, append(os.Environ(), "AGENTBOX_HOME="+c.home), c.t.Output()
	return cmd
}

func (c *client) connect(transport sdk.Transport) {
	var err error
	c.session, err = sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(c.t.Context(), transport, nil)
	check(c.t, err)
	c.t.Cleanup(func() { c.session.Close() })
}

func (c *client) overStdio(args ...string) *client {
	c.server = c.command(append([]string{"mcp"}, args...)...)
	stdin, err := c.server.StdinPipe()
	check(c.t, err)
	stdout, err := c.server.StdoutPipe()
	check(c.t, err)
	check(c.t, c.server.Start())
	c.hangUp = stdin.Close
	c.t.Cleanup(func() {
		stdin.Close()
		_ = c.server.Wait()
	})
	c.connect(&sdk.IOTransport{Reader: stdout, Writer: stdin})
	return c
}

// listen starts a server on HTTP, and returns what it prints.
func (c *client) listen() (url, authorization string) {
	c.server = c.command("mcp", "--http", "0")
	stdout, err := c.server.StdoutPipe()
	check(c.t, err)
	check(c.t, c.server.Start())
	c.t.Cleanup(func() {
		_ = c.server.Process.Signal(os.Interrupt)
		_ = c.server.Wait()
	})
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	url = lines.Text()
	lines.Scan()
	return url, strings.TrimPrefix(lines.Text(), "Authorization: ")
}

type authorized string

func (a authorized) RoundTrip(r *http.Request) (*http.Response, error) {
	r.Header.Set("Authorization", string(a))
	return http.DefaultTransport.RoundTrip(r)
}

// An answer is a tool's result.
type answer struct {
	text   string
	png    []byte
	failed bool
}

func (c *client) try(ctx context.Context, tool, arguments string) (a answer, err error) {
	result, err := c.session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	if err != nil {
		return a, err
	}
	for _, content := range result.Content {
		switch content := content.(type) {
		case *sdk.TextContent:
			a.text += content.Text + "\n"
		case *sdk.ImageContent:
			a.png = content.Data
		}
	}
	a.failed = result.IsError
	return a, nil
}

func (c *client) call(tool, arguments string, failed bool, want string) answer {
	c.t.Helper()
	a, err := c.try(c.t.Context(), tool, arguments)
	if err != nil || a.failed != failed || !strings.Contains(a.text, want) {
		c.t.Fatalf("%s %s: failed %t (%v), want %t and %q in:\n%.2000s", tool, arguments, a.failed, err, failed, want, a.text)
	}
	return a
}

func (c *client) succeeds(tool, arguments, want string) answer {
	c.t.Helper()
	return c.call(tool, arguments, false, want)
}

func (c *client) fails(tool, arguments, want string) answer {
	c.t.Helper()
	return c.call(tool, arguments, true, want)
}

// sh runs a script, whose result must hold want.
func (c *client) sh(script, want string) answer {
	c.t.Helper()
	arguments, _ := json.Marshal(map[string]string{"command": script})
	return c.succeeds("run_command", string(arguments), want)
}

// recorded returns the only run and the text of its steps.
func (c *client) recorded() (run trace.Run, steps string) {
	c.t.Helper()
	files, _ := filepath.Glob(filepath.Join(c.dir, trace.Root, "*", trace.RunFile))
	if len(files) != 1 {
		c.t.Fatalf("runs: %q", files)
	}
	data, err := os.ReadFile(files[0])
	check(c.t, err)
	check(c.t, json.Unmarshal(data, &run))
	data, err = os.ReadFile(filepath.Join(filepath.Dir(files[0]), trace.StepsFile))
	check(c.t, err)
	return run, string(data)
}
