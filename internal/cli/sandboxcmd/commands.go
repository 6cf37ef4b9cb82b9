// Package sandboxcmd has the commands that make, use and remove the sandboxes of workloads.
package sandboxcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
)

// Commands returns all but run, whose workload half is [Run].
func Commands(con *console.Console) []*cobra.Command {
	return []*cobra.Command{
		createCommand(con), execCommand(con), lsCommand(con), startCommand(con), stopCommand(con), rmCommand(con),
		cpCommand(con), diffCommand(con), applyCommand(con), pruneCommand(con), superviseCommand(con),
	}
}

// connect joins the named sandbox, booting it if need be.
func connect(ctx context.Context, con *console.Console, name string, stay supervisor.Stay) (sandbox.Box, *supervisor.Client, error) {
	b, err := sandbox.Named(name)
	if err != nil {
		return b, nil, err
	}
	client, err := supervisor.Connect(ctx, b, stay, con.Notify)
	return b, client, err
}

// completeNames offers the names of sandboxes to the shell.
func completeNames(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	boxes, _ := sandbox.All()
	for _, b := range boxes {
		names = append(names, b.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
