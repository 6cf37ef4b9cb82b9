//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/testenv/engines"
)

// A bench is what the suites share.
type bench struct {
	ctx     context.Context
	quick   bool
	dir     string // temporary; $AGENTBOX_HOME is dir/home, and programs start in dir/work
	program string // agentbox
	pool    *agentbox.Pool

	engine    *engines.Engine
	engineErr error
	imported  map[string]bool
}

func newBench(ctx context.Context, quick bool) (*bench, error) {
	b := &bench{ctx: ctx, quick: quick, imported: map[string]bool{}}
	var err error
	if b.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return nil, err
	}
	if err := os.Setenv("AGENTBOX_HOME", b.dir+"/home"); err != nil {
		return nil, err
	}
	if err := os.Mkdir(b.dir+"/work", 0o755); err != nil {
		return nil, err
	}
	if err := b.install(); err != nil {
		return nil, err
	}
	b.pool, err = options.Pool(ctx, console.Standard(), "local")
	return b, err
}

// install puts the programs in place as `make build` does.
func (b *bench) install() error {
	args := []string{"-D", "-t", b.dir + "/bin"}
	for _, name := range []string{"agentbox", "agentbox-guest", "agentbox-node"} {
		program, err := testenv.Build("cmd/" + name)
		if err != nil {
			return err
		}
		args = append(args, program)
	}
	b.program = b.dir + "/bin/agentbox"
	if err := b.command("install", args...)(); err != nil {
		return err
	}
	return os.Setenv("AGENTBOX_BIN", b.dir+"/bin")
}

func (b *bench) close() error {
	b.ctx = context.WithoutCancel(b.ctx)
	errs := []error{b.agentbox("rm", "--all", "--force")(), b.pool.Close()}
	if b.engine != nil {
		errs = append(errs, b.engine.Close())
	}
	return errors.Join(append(errs, removeall.Tree(b.dir))...)
}

// command returns a function that runs a program, which must succeed.
func (b *bench) command(program string, args ...string) func() error {
	return func() error {
		cmd := exec.CommandContext(b.ctx, program, args...)
		cmd.Dir = b.dir + "/work"
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %.1000s", cmd, err, out)
		}
		return nil
	}
}

// inOrder runs the steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// agentbox is like command, for the agentbox program.
func (b *bench) agentbox(args ...string) func() error { return b.command(b.program, args...) }

// docker makes sure that $DOCKER_HOST is a private engine with an image called
// name, which has the same files as a sandbox of image.
func (b *bench) docker(name string, image agentbox.Image) error {
	if b.engine == nil && b.engineErr == nil {
		if b.engine, b.engineErr = engines.Docker(b.ctx); b.engineErr == nil {
			os.Setenv("DOCKER_HOST", b.engine.Host)
		}
	}
	if b.engineErr != nil || b.imported[name] {
		return b.engineErr
	}
	prepared, err := b.pool.Prepare(b.ctx, image)
	if err == nil {
		err = b.engine.Import(b.ctx, name, prepared)
	}
	b.imported[name] = err == nil
	return err
}

func machine() string {
	var system unix.Utsname
	var info unix.Sysinfo_t
	_, _ = unix.Uname(&system), unix.Sysinfo(&info)
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	_, model, _ := strings.Cut(string(cpus), "model name\t: ")
	model, _, _ = strings.Cut(model, "\n")
	return fmt.Sprintf("%d CPUs (%s), %.0f GiB, Linux %s, %s, load %.1f. Times are medians, with p99 in brackets.", runtime.NumCPU(), model,
		float64(info.Totalram)/(1<<30), unix.ByteSliceToString(system.Release[:]), runtime.Version(), float64(info.Loads[0])/(1<<16))
}
