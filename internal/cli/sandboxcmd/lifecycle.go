package sandboxcmd

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
)

func startCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "start", Short: "Boot stopped sandboxes, with their files", Example: "  agentbox start dev"}
	return forEach(con, cmd, func(ctx context.Context, k *sandbox.Kept) error {
		session, err := k.Start(ctx, sandbox.UntilStopped)
		if err != nil {
			return err
		}
		options.ShowPorts(ctx, con, session.Lease)
		return session.Close()
	})
}

func stopCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "stop", Short: "End sandboxes' processes, and keep their files", Example: "  agentbox stop dev"}
	return forEach(con, cmd, func(ctx context.Context, k *sandbox.Kept) error { return k.Stop(ctx) })
}

// forEach makes cmd do something to the sandboxes named, or to all, whatever becomes of the others.
func forEach(con *console.Console, cmd *cobra.Command, do func(context.Context, *sandbox.Kept) error) *cobra.Command {
	all := cmd.Flags().BoolP("all", "a", false, "every sandbox")
	cmd.Use += " NAME..."
	cmd.ValidArgsFunction = completeNames(con)
	cmd.Args = func(_ *cobra.Command, names []string) error {
		if *all == (len(names) > 0) {
			return fault.Inputf("name a sandbox, or give --all")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, names []string) (err error) {
		store, err := options.Store(con)
		if err != nil {
			return err
		}
		chosen := make([]*sandbox.Kept, len(names))
		for i, name := range names {
			if chosen[i], err = store.Named(cmd.Context(), name); err != nil {
				return err
			}
		}
		if *all {
			chosen, err = store.List(cmd.Context())
		}
		for _, k := range chosen {
			// Independent: a failure with one sandbox does not stop the others.
			err = errors.Join(err, do(cmd.Context(), k))
		}
		if errors.Is(err, sandbox.ErrNotFound) && os.Getenv("AGENTBOX_SERVER") != "" {
			return fault.Hint(err, "this is for this machine's sandboxes: a server keeps no stopped one, and `agentbox rm` ends one there")
		}
		return err
	}
	return cmd
}

func superviseCommand(con *console.Console) *cobra.Command {
	return &cobra.Command{
		Use: sandbox.SuperviseCommand + " NAME", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := options.Store(con)
			if err != nil {
				return err
			}
			return store.Supervise(cmd.Context(), args[0])
		},
	}
}
