// Package netcmd has the commands that say what sandboxes may reach and hold:
// policy, secret and ports.
package netcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
)

// Commands returns the package's commands.
func Commands(con *console.Console) []*cobra.Command {
	return []*cobra.Command{policyCommand(con), secretCommand(con), portsCommand(con)}
}

// withDirs makes a command's RunE of a function that needs agentbox's folders.
func withDirs(run func(ctx context.Context, dirs home.Dirs, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		dirs, err := home.Find()
		if err != nil {
			return err
		}
		return run(cmd.Context(), dirs, args)
	}
}

// announce applies a stored change to the sandboxes that are running.
func announce(ctx context.Context, con *console.Console, dirs home.Dirs) {
	if err := gateway.ReloadAll(ctx, dirs); err != nil {
		con.Warn(fault.Hint(fmt.Errorf("the change is stored, but a running sandbox has not confirmed it: %w", err),
			"if its agentbox process is suspended, the change applies as soon as that resumes"))
	}
}
