package sandboxcmd

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
)

func startCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "start", Short: "Boot stopped sandboxes, with their files", Example: "  agentbox start dev"}
	return forEach(cmd, func(ctx context.Context, b sandbox.Box) error {
		client, err := supervisor.Dial(ctx, b, supervisor.UntilStopped)
		if errors.Is(err, supervisor.ErrStopped) {
			client, err = supervisor.Connect(ctx, b, supervisor.UntilStopped, con.Notify)
		}
		if err == nil {
			options.ShowPorts(ctx, con, client.Lease)
			client.Close()
		}
		return err
	})
}

func stopCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "stop", Short: "End sandboxes' processes, and keep their files", Example: "  agentbox stop dev"}
	return forEach(cmd, func(ctx context.Context, b sandbox.Box) error {
		if err := supervisor.Stop(ctx, b); err != nil {
			return err
		}
		record, err := b.Load()
		if err != nil {
			return err
		}
		// Its supervisor may have died before it could.
		return withPool(ctx, con, record.Provider, func(pool *agentbox.Pool) error { return pool.Sweep(ctx) })
	})
}

// forEach makes cmd do something to the sandboxes named, or to all, whatever becomes of the others.
func forEach(cmd *cobra.Command, do func(context.Context, sandbox.Box) error) *cobra.Command {
	all := cmd.Flags().BoolP("all", "a", false, "every sandbox")
	cmd.Use += " NAME..."
	cmd.ValidArgsFunction = completeNames
	cmd.Args = func(_ *cobra.Command, names []string) error {
		if *all == (len(names) > 0) {
			return fault.Inputf("name a sandbox, or give --all")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		boxes := make([]sandbox.Box, len(names))
		for i, name := range names {
			if boxes[i], err = sandbox.Named(name); err != nil {
				return err
			}
		}
		if *all {
			boxes, err = sandbox.All()
		}
		for _, b := range boxes {
			err = errors.Join(err, do(cmd.Context(), b))
		}
		return err
	}
	return cmd
}

func withPool(ctx context.Context, con *console.Console, provider string, use func(*agentbox.Pool) error) error {
	pool, err := options.Pool(ctx, con, provider)
	if err != nil {
		return err
	}
	return errors.Join(use(pool), pool.Close())
}

func superviseCommand(con *console.Console) *cobra.Command {
	return &cobra.Command{
		Use: supervisor.Command + " NAME", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := sandbox.Named(args[0])
			if err != nil {
				return err
			}
			var pool *agentbox.Pool
			err = supervisor.Serve(cmd.Context(), b, func(ctx context.Context) (*agentbox.Lease, error) {
				record, err := b.Load()
				if err != nil {
					return nil, err
				}
				if pool, err = options.Pool(ctx, con, record.Provider); err != nil {
					return nil, err
				}
				defer os.Chdir("/") //nolint:errcheck // only so as not to keep the user's folder busy
				return record.Boot(ctx, b, pool, con.Notify)
			})
			if pool != nil {
				err = errors.Join(err, pool.Close())
			}
			return err
		},
	}
}
