package sandboxcmd

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
)

// Run is the half of the run command that runs a workload.
type Run struct {
	sandboxFlags
	remove, force bool
}

// AddFlags declares the flags that only a workload takes.
func (r *Run) AddFlags(set *pflag.FlagSet) {
	set.BoolVar(&r.remove, "rm", false, "remove the sandbox when the command ends")
	set.BoolVar(&r.force, "force", false, "with --rm, drop a clone's unapplied work too")
	r.addFlags(set)
	r.choice.AddRunFlags(set)
}

// Run runs the workload that named starts with on the folders that follow, with args.
func (r *Run) Run(ctx context.Context, con *console.Console, common *options.Flags, named, args []string) error {
	if r.server != "" {
		return r.onServer(ctx, con, common, named, args)
	}
	began := time.Now()
	w, err := r.wish(ctx, con, common, named, true)
	if err != nil {
		return err
	}
	defer w.kits.Close()
	run := func(lease *agentbox.Lease) error { return r.attach(ctx, w, lease, args, began) }
	if r.remove && r.name == "" {
		if !r.clone {
			return w.runOnce(ctx, run)
		}
		w.box.Name = w.box.Name[:min(len(w.box.Name), 56)] + "-" + strings.ToLower(rand.Text()[:6])
	}
	client, err := w.open(ctx, supervisor.WhileUsed, !r.remove)
	if err != nil {
		return err
	}
	err = run(client.Lease)
	client.Close()
	switch name := w.box.Name; {
	case r.remove:
		if failed := remove(context.WithoutCancel(ctx), con, w.box, r.force); errors.Is(failed, errUnapplied) {
			con.Warn(failed)
		} else if failed != nil {
			return errors.Join(failed, err)
		}
	case r.clone && con.Interactive():
		con.Notef("See its work with `agentbox diff %s`, and take it with `agentbox apply %s`.", name, name)
	}
	return err
}

// runOnce holds a sandbox that nobody else will want in this process, with no
// record and no supervisor.
func (w *wish) runOnce(ctx context.Context, run func(*agentbox.Lease) error) (err error) {
	pool, err := w.plan(ctx)
	if err != nil {
		return err
	}
	defer func() {
		// A failure to clean up outweighs the command's own status, but hides no other error.
		if failed := pool.Close(); failed != nil && fault.Silent(err) {
			err = failed
		} else if failed != nil {
			err = errors.Join(err, failed)
		}
	}()
	lease, err := w.record.Boot(ctx, w.box, pool, w.con.Notify)
	if err != nil {
		return err
	}
	options.ShowPorts(ctx, w.con, lease)
	return run(lease)
}

func (r *Run) attach(ctx context.Context, w *wish, lease *agentbox.Lease, args []string, began time.Time) error {
	// A job in the background would be stopped for touching the terminal, even if its command never reads.
	a := attachment{con: w.con, lease: lease, input: !w.con.InBackground(), renew: !w.record.FixedLease, began: began}
	a.terminal = a.input && console.IsTerminal(w.con.In) && console.IsTerminal(w.con.Out)
	args, err := r.choice.SessionArgs(w.record.Plan, args)
	if err != nil {
		return err
	}
	command, err := w.record.Plan.Command(args, a.terminal)
	if err != nil {
		return err
	}
	return a.run(ctx, command)
}
