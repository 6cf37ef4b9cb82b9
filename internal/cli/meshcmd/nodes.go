package meshcmd

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
)

func nodesCommand(con *console.Console) *cobra.Command {
	return adminCommand(con, &cobra.Command{
		Use:     "nodes",
		Short:   "List the nodes, with their labels",
		Example: "  agentbox mesh nodes",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, in invocation) error {
		nodes, err := in.Nodes(ctx)
		if err != nil {
			return err
		}
		return list(in, nodes, []string{"ID", "STATE", "ROLE", "LABELS", "ENROLLED", "DESCRIPTION"}, func(n admin.Node) []string {
			return []string{n.ID, n.State, n.Role, n.Labels.String(), formatTime(n.Enrolled), n.Description}
		})
	})
}

func servicesCommand(con *console.Console) *cobra.Command {
	return adminCommand(con, &cobra.Command{
		Use:     "services",
		Short:   "List the services on offer, with their nodes",
		Example: "  agentbox mesh services",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, in invocation) error {
		services, err := in.Services(ctx)
		if err != nil {
			return err
		}
		return list(in, services, []string{"SERVICE", "NODE", "TOOLS", "REQUIRES", "DESCRIPTION"}, func(s admin.Service) []string {
			tools := ""
			if s.Type == mesh.MCP {
				tools = strconv.Itoa(len(s.Tools))
			}
			return []string{s.Service, s.Node, tools, s.RequireLabels.String(), s.Description}
		})
	})
}

func revokeCommand(con *console.Console) *cobra.Command {
	return adminCommand(con, &cobra.Command{
		Use:     "revoke NODE",
		Short:   "Expel a node for good, cutting its calls at once",
		Long:    "Expel a node for good, cutting its calls at once. NODE is an id, or a unique prefix of one.",
		Example: "  agentbox mesh revoke k7q2mx4a",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, in invocation) error {
		n, err := in.RevokeNode(ctx, in.args[0])
		if err != nil {
			return err
		}
		return in.report(n, "revoked node %s", n.ID)
	})
}
