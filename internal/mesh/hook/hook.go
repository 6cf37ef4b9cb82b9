// Package hook is the startup hook of the agentmesh kit: it starts the node in the
// background and registers it with the sandbox's coding agents.
//
// The token goes from the hook's environment to the node through a pipe. It is in
// no file, no argument and no environment that outlives the hook.
package hook

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/mesh/node"
	"github.com/agentbox/agentbox/internal/mesh/register"
)

// The kit's arguments, under Agent Mesh's names for them.
const (
	controlPlaneVariable = "AGENTMESH_CONTROL_PLANE"
	tokenVariable        = "AGENTMESH_BOOTSTRAP_TOKEN"
	labelsVariable       = "AGENTMESH_LABELS"
)

const (
	folder  = ".agentmesh"
	nodeLog = "agentmesh-node.log"
	hookLog = "hooks.log"
	maxLog  = 1 << 20 // a larger log is rotated at the next boot

	listenTimeout = 20 * time.Second
	enrolTimeout  = 5 * time.Second // after this the sandbox starts, and the node goes on trying
)

// Dir returns the folder of the node that the hook starts for the user with that home.
func Dir(home string) string { return filepath.Join(home, folder) }

// Startup runs the hook for the user with that home. It cannot fail: what goes
// wrong is logged, and said on stderr. environ is the file with the environment that
// the agents run in, /proc/1/environ.
func Startup(home, environ string, stderr io.Writer) {
	dir := Dir(home)
	file, err := openLog(dir, hookLog)
	if err != nil {
		fmt.Fprintf(stderr, "agentmesh: %v\n", err)
		return
	}
	defer file.Close()
	log := node.NewLog(file)
	warn := func(problem string) {
		log.Error(problem)
		fmt.Fprintf(stderr, "agentmesh: %s\n", fault.Printable(problem))
	}

	mayEnrol := !link.Enrolled(dir) || os.Getenv(tokenVariable) != ""
	reports, err := launch(dir)
	if err != nil {
		warn("start the node: " + err.Error())
		return
	}
	defer reports.Close()
	next := reportsFrom(reports)
	started := next(listenTimeout, "the node did not start")
	if started.Problem != "" {
		warn(started.Problem + "; see ~/" + folder + "/" + nodeLog)
		return
	}
	log.Info("the node is running", "url", started.Endpoint.URL)
	server := register.Server{Name: node.Name, URL: started.Endpoint.URL, Headers: started.Endpoint.Headers()}
	for _, o := range register.All(home, readEnviron(environ, log), server) {
		if o.Err != nil {
			warn(fmt.Sprintf("%s is not registered, and %s is untouched: %v", o.Agent, o.Path, o.Err))
		} else {
			log.Info("registered", "agent", o.Agent, "file", o.Path, "changed", o.Changed)
		}
	}
	if mayEnrol { // other boots do not wait for the control plane
		if joined := next(enrolTimeout, "the control plane has not answered yet"); joined.Problem != "" {
			warn("not in the mesh: " + joined.Problem + advice(joined.Problem) + "; see ~/" + folder + "/" + nodeLog)
		} else {
			log.Info("enrolled")
		}
	}
}

// advice returns a hint for a common mistake: giving the sandbox a loopback address for a
// control plane on the host.
func advice(problem string) string {
	if !strings.Contains(problem, "dial tcp 127.0.0.1:") && !strings.Contains(problem, "dial tcp [::1]:") {
		return ""
	}
	return "; that address is the sandbox's own: for a control plane on the host, use one of its --host names with --add-host NAME=127.0.0.1"
}

// launch starts this program again as the node, and returns the pipe that it reports on.
func launch(dir string) (*os.File, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	log, err := openLog(dir, nodeLog)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	reports, reporter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reporter.Close()
	cmd := exec.Command(self, DaemonCommand, dir)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, tokenVariable+"=") })
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, strings.NewReader(os.Getenv(tokenVariable)), log, log
	cmd.ExtraFiles = []*os.File{reporter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		reports.Close()
		return nil, err
	}
	return reports, nil
}

// reportsFrom returns a function that waits for the node's next report.
func reportsFrom(pipe *os.File) func(timeout time.Duration, otherwise string) report {
	decoder := json.NewDecoder(pipe)
	return func(timeout time.Duration, otherwise string) (r report) {
		if pipe.SetReadDeadline(time.Now().Add(timeout)) != nil || decoder.Decode(&r) != nil {
			r.Problem = otherwise
		}
		return r
	}
}

func readEnviron(path string, log *slog.Logger) (getenv func(string) string) {
	environ, err := os.ReadFile(path)
	if err != nil {
		log.Warn("looking for agents on the hook's own PATH", "error", err)
		return os.Getenv
	}
	variables := map[string]string{}
	for variable := range strings.SplitSeq(string(environ), "\x00") {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return func(name string) string { return variables[name] }
}

func openLog(dir, name string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, name)
	if info, err := os.Stat(path); err == nil && info.Size() > maxLog {
		_ = os.Rename(path, path+".1") // on failure the log just keeps growing
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
}
