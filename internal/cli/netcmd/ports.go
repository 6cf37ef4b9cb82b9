package netcmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sandbox"
)

func portsCommand(con *console.Console) *cobra.Command {
	var (
		publish, unpublish []string
		asJSON             bool
	)
	cmd := &cobra.Command{
		Use:   "ports NAME",
		Short: "List, publish or withdraw a sandbox's ports",
		Long: `A port is written [[ADDRESS:]HOSTPORT:]PORT. By default it is published on a free
port of 127.0.0.1, and reaches a server on the sandbox's 127.0.0.1 or ::1.`,
		Example: "  agentbox ports claude-app --publish 8080:3000\n  agentbox ports claude-app --unpublish 3000",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			kept, err := options.Kept(ctx, con, args[0])
			if err != nil {
				return err
			}
			if publish != nil || unpublish != nil {
				change := sandbox.Change{Network: gateway.Settings{Ports: publish}, Withdraw: sandbox.Withdrawal{Ports: unpublish}}
				if _, err := kept.Update(ctx, change); err != nil {
					return err
				}
			}
			network, err := kept.Network(ctx)
			if err != nil {
				return err
			} else if !network.Running {
				con.Notef("%s is stopped. Ports that it publishes when it starts: %v", kept.Name, network.Settings.Ports)
			}
			if asJSON {
				return con.JSON(network.Ports)
			}
			rows := [][]string{{"PORT", "ON THE HOST"}}
			for _, p := range network.Ports {
				rows = append(rows, []string{fmt.Sprint(p.Sandbox), p.Host.String()})
			}
			return con.Table(rows)
		},
	}
	cmd.Flags().StringArrayVarP(&publish, "publish", "p", nil, "publish `PORT`")
	cmd.Flags().StringArrayVar(&unpublish, "unpublish", nil, "withdraw `PORT`, and cut its connections")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
