// Package e2btest runs the scripts of integration/e2b against a real server, for
// the test there and for the benchmark.
package e2btest

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/testenv"
)

// Serve starts the program's server, and returns a command that runs a script
// with nothing but E2B's variables to find it by.
func Serve(ctx context.Context, program, home, script string) (node *exec.Cmd, stop func(), err error) {
	dir := filepath.Join(testenv.Root(), "integration", "e2b")
	if out, err := exec.CommandContext(ctx, "npm", "--prefix", dir, "run", "build").CombinedOutput(); err != nil {
		return nil, nil, fmt.Errorf("build the scripts: %w\n%s", err, out)
	}
	keys := []string{"E2B_API_KEY=" + server.NewSecret(), "SECOND_KEY=" + server.NewSecret()}
	serve := exec.CommandContext(ctx, program, "serve", "--listen", "127.0.0.1:0", "--config", filepath.Join(dir, "server.yaml"))
	var log bytes.Buffer
	serve.Env, serve.Stderr = append(append(os.Environ(), keys...), "AGENTBOX_HOME="+home), &log
	stdout, _ := serve.StdoutPipe() // it cannot fail before Start
	if err := serve.Start(); err != nil {
		return nil, nil, err
	}
	stop = func() { _, _ = serve.Process.Signal(os.Interrupt), serve.Wait() }
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if url = strings.TrimSpace(url); err != nil {
		stop()
		return nil, nil, fmt.Errorf("start the server: %w\n%s", err, &log)
	}
	node = exec.CommandContext(ctx, "node", filepath.Join(dir, "node_modules", ".built", script+".mjs"))
	node.Env = append(keys, "E2B_API_URL="+url, "E2B_SANDBOX_URL="+url)
	return node, stop, nil
}
