//go:build linux

package main

import (
	"cmp"
	"errors"
	"os/exec"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
)

const sandboxRuntime = "@anthropic-ai/sandbox-runtime@0.0.78"

func start(b *bench) error {
	ours := contender{do: b.agentbox("run", "shell", "--rm", "--", "true")}
	docker := contender{name: "`docker run`", missing: b.docker("base", agentbox.Image{}), do: b.command("docker", "run", "--rm", "--network", "none", "base", "true")}
	_, noBubblewrap := exec.LookPath("bwrap")
	bubblewrap := contender{name: "bubblewrap", missing: noBubblewrap, do: b.command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")}
	// Independent measurements.
	return errors.Join(
		b.compare("`run shell --rm -- true`", 51, timesFaster(12), ours, docker),
		b.compare("The same", 21, timesFaster(15), ours, b.srt()),
		b.compare("`Pool.Acquire` to a first result", 101, withinTimes(3), b.firstResult(b.pool), bubblewrap),
		b.warm(bubblewrap),
	)
}

// srt installs Anthropic's sandbox runtime, and gives it what ours has: the current folder and no network.
func (b *bench) srt() contender {
	const settings = `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}}`
	dir := b.dir + "/srt"
	run := b.command(dir+"/node_modules/.bin/srt", "--settings", dir+".json", "true")
	return contender{name: "`srt`", do: run, missing: inOrder(
		func() error { return writeFile(dir+".json", settings) },
		b.command("npm", "install", "--no-audit", "--ignore-scripts", "--prefix", dir, sandboxRuntime),
		run, // it needs bubblewrap, socat and ripgrep
	)}
}

func (b *bench) firstResult(pool *agentbox.Pool) contender {
	return b.firstResultOf(pool, agentbox.Request{})
}

func (b *bench) firstResultOf(pool *agentbox.Pool, request agentbox.Request) contender {
	var lease *agentbox.Lease
	return contender{after: func() error { return lease.Release(b.ctx) }, do: func() (err error) {
		if lease, err = pool.Acquire(b.ctx, request); err == nil {
			_, err = lease.Runner().Output(b.ctx, "true")
		}
		return err
	}}
}

// warm times a lease from the warm pool. Its replacement is waited for
// afterwards, or starting that would slow the peer.
func (b *bench) warm(peer contender) (err error) {
	const spares = 2
	pool, err := options.Pool(b.ctx, console.Standard(), "local")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, pool.Close()) }()
	if err := pool.Warm(b.ctx, agentbox.Request{}, spares); err != nil {
		return err
	}
	ours := b.firstResult(pool)
	release := ours.after
	ours.after = func() error {
		for {
			leases, err := pool.Leases(b.ctx)
			ready := slices.DeleteFunc(leases, func(l agentbox.LeaseInfo) bool { return !l.Auxiliary || l.State != agentbox.Active })
			if err := cmp.Or(err, b.ctx.Err()); err != nil || len(ready) == spares {
				return errors.Join(err, release())
			}
			time.Sleep(time.Millisecond)
		}
	}
	return b.compare("The same from a warm pool", 101, withinTimes(1), ours, peer)
}

func commands(b *bench) error {
	lease, err := b.pool.Acquire(b.ctx, agentbox.Request{})
	if err != nil {
		return err
	}
	err = b.compare("`Runner.Run` of `true`", 501, addsAtMost(2*time.Millisecond),
		contender{do: func() error { _, err := lease.Runner().Output(b.ctx, "/bin/true"); return err }},
		contender{name: "fork and exec", do: func() error { return exec.Command("/bin/true").Run() }})
	if err := errors.Join(err, lease.Release(b.ctx)); err != nil {
		return err
	}
	if err := b.agentbox("create", "shell", "--name", "exec")(); err != nil {
		return err
	}
	noDocker := b.docker("base", agentbox.Image{})
	if noDocker == nil {
		noDocker = b.command("docker", "run", "--detach", "--name", "exec", "--network", "none", "base", "sleep", "1h")()
		defer b.command("docker", "rm", "--force", "exec")() //nolint:errcheck // the engine goes anyway
	}
	err = b.compare("`agentbox exec` of `true`", 51, timesFaster(5),
		contender{do: b.agentbox("exec", "exec", "true")},
		contender{name: "`docker exec`", missing: noDocker, do: b.command("docker", "exec", "exec", "true")})
	remove := b.agentbox("rm", "exec")
	return errors.Join(err, remove())
}
