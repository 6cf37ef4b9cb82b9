// Package engines starts real container engines and a real PostgreSQL for tests and
// the benchmark. An engine needs root and Linux. It has its own namespaces and
// cgroups, so the machine's network and settings stay as they are.
package engines

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed box.sh
var boxScript []byte

// An Engine is a running engine with Docker's API, no images and no network.
type Engine struct {
	// Host is its address, as DOCKER_HOST takes it.
	Host string

	dir    string
	box    *exec.Cmd
	exited chan struct{}
}

// Docker starts dockerd, with runsc as a second runtime if that is installed.
func Docker(ctx context.Context) (*Engine, error) {
	settings := "{}"
	if runsc, err := exec.LookPath("runsc"); err == nil {
		// An old runsc on a new kernel takes any network namespace for the host's, and refuses it.
		settings = fmt.Sprintf(`{"runtimes": {"runsc": {"path": %q, "runtimeArgs": ["--network=none"]}}}`, runsc)
	}
	return start(ctx, settings, func(dir, host string) []string {
		return []string{
			"dockerd", "--host", host, "--data-root", filepath.Join(dir, "data"), "--config-file", filepath.Join(dir, "settings"),
			"--iptables=false", "--bridge=none", "--ip-forward=false", "--ip-masq=false",
		}
	})
}

// Podman starts Podman's service.
func Podman(ctx context.Context) (*Engine, error) {
	return start(ctx, "", func(dir, host string) []string {
		return []string{
			"podman", "--root", filepath.Join(dir, "data"), "--cgroup-manager", "cgroupfs", "--events-backend", "file",
			"system", "service", "--time", "0", host,
		}
	})
}

// start runs a command in a new folder, whose file "settings" has that text.
func start(ctx context.Context, settings string, command func(dir, host string) []string) (*Engine, error) {
	return startUntil(settings, command, func(e *Engine) error { return e.await(ctx, filepath.Join(e.dir, "socket")) })
}

// startUntil is start for a command that is up when ready returns.
func startUntil(settings string, command func(dir, host string) []string, ready func(*Engine) error) (_ *Engine, err error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("start a private engine: it needs root")
	}
	dir, err := os.MkdirTemp("", "agentbox-rig-")
	if err != nil {
		return nil, err
	}
	socket, script := filepath.Join(dir, "socket"), filepath.Join(dir, "box.sh")
	e := &Engine{Host: "unix://" + socket, dir: dir, exited: make(chan struct{})}
	args := command(dir, e.Host)
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("start %s: %w\n%s", args[0], err, e.Log()), e.Close())
		}
	}()
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	box := exec.Command("sh", append([]string{script, filepath.Base(dir)}, args...)...)
	box.Dir, box.Stdout, box.Stderr, box.SysProcAttr = dir, log, log, endsWithParent()
	if err := os.WriteFile(script, boxScript, 0o600); err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, "settings"), []byte(settings), 0o600); err != nil {
		return nil, err
	}
	if err := box.Start(); err != nil {
		return nil, err
	}
	e.box = box
	go func() {
		_ = box.Wait() // the log says more than the status
		close(e.exited)
	}()
	return e, ready(e)
}

func (e *Engine) await(ctx context.Context, socket string) error {
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
	ping, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://engine/_ping", nil)
	if err != nil {
		return err
	}
	for {
		if response, err := client.Do(ping); err == nil {
			return response.Body.Close()
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-e.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Log returns the end of what the engine has written, without its routine notes.
func (e *Engine) Log() string {
	log, _ := os.ReadFile(filepath.Join(e.dir, "log"))
	lines := slices.DeleteFunc(strings.Split(string(log), "\n"), func(line string) bool { return strings.Contains(line, "level=info") })
	return strings.Join(lines[max(0, len(lines)-20):], "\n")
}

// Close ends the engine and its containers, and removes their cgroups and files.
func (e *Engine) Close() error {
	if e.box != nil {
		_ = e.box.Process.Kill() // it may have exited
		<-e.exited
	}
	var errs []error
	made, _ := os.ReadFile(filepath.Join(e.dir, "cgroups"))
	for cgroup := range strings.FieldsSeq(string(made)) {
		errs = append(errs, removeCgroup(cgroup))
	}
	return errors.Join(append(errs, os.RemoveAll(e.dir))...)
}

// removeCgroup waits for the kernel to finish killing the processes in a tree of cgroups.
func removeCgroup(top string) error {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	deadline := time.Now().Add(time.Minute)
	for _, dir := range slices.Backward(dirs) {
		for err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist); err = os.Remove(dir) {
			if time.Now().After(deadline) {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}
