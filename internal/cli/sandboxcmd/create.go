package sandboxcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

func createCommand(con *console.Console) *cobra.Command {
	var (
		o      sandboxFlags
		common options.Flags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "create WORKLOAD [DIR[:ro]...]",
		Short: "Make a sandbox, leave it running, and print its name",
		Example: `  agentbox create shell --name dev --memory 2g
  agentbox create claude . --clone`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if o.server != "" {
				return o.lease(ctx, &common, args, true, func(lease *agentbox.Lease) error {
					name := cmp.Or(o.name, lease.ID())
					if asJSON {
						return con.JSON(map[string]any{"name": name, "lease": lease.Info()})
					}
					_, err := fmt.Fprintln(con.Out, name)
					return err
				})
			}
			w, err := o.wish(ctx, con, &common, args, false)
			if err != nil {
				return err
			}
			defer w.kits.Close()
			client, err := w.open(ctx, supervisor.UntilStopped, true)
			if err != nil {
				return err
			}
			defer client.Close()
			if asJSON {
				return con.JSON(describe(ctx, w.box))
			}
			_, err = fmt.Fprintln(con.Out, w.box.Name)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print its name and its lease as JSON")
	o.addFlags(cmd.Flags())
	common.Add(cmd.Flags())
	return cmd
}

// open joins the sandbox, which it makes if there is none. With reuse, one that
// is there will do if it is as wished.
func (w *wish) open(ctx context.Context, stay supervisor.Stay, reuse bool) (client *supervisor.Client, err error) {
	lock, err := w.box.Lock(ctx, true)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	switch stored, failed := w.box.Load(); {
	case errors.Is(failed, sandbox.ErrNotFound):
		client, err = w.create(ctx, stay)
	case failed != nil:
		return nil, failed
	case !reuse:
		return nil, fault.Hint(fault.Inputf("there is already a sandbox named %s", w.box.Name), "choose another --name")
	default:
		client, err = w.reuse(ctx, stored, stay)
	}
	if err == nil {
		options.ShowPorts(ctx, w.con, client.Lease)
	}
	return client, err
}

// create makes the sandbox and boots it, or leaves nothing of it.
func (w *wish) create(ctx context.Context, stay supervisor.Stay) (client *supervisor.Client, err error) {
	defer func() {
		if err != nil {
			err = errors.Join(err, erase(context.WithoutCancel(ctx), w.con, w.box, w.record.Provider))
		}
	}()
	pool, err := w.plan(ctx)
	if err != nil {
		return nil, err
	}
	defer pool.Close()
	if err := w.store(ctx, pool); err != nil {
		return nil, err
	}
	return supervisor.Start(ctx, w.box, stay, w.con.Notify)
}

func (w *wish) store(ctx context.Context, pool *agentbox.Pool) error {
	// A crash may have left files under this name.
	if err := errors.Join(pool.Remove(ctx, w.box.Name), removeall.Tree(w.box.CloneDir())); err != nil {
		return err
	}
	if r := &w.record; r.Cloned != "" {
		step := agentbox.Progress{Step: "Cloning " + r.Cloned}
		w.con.Progress(step)
		err := workspace.NewClone(ctx, pool, r.Folders[0].Path, w.box.CloneDir(), r.Plan.Hidden)
		step.Finished = true
		if w.con.Progress(step); err != nil {
			return err
		}
	}
	w.record.Request.Keep = w.box.Name
	return w.box.Save(&w.record)
}
