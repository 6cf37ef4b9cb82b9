package meshcmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/mesh/roles"
)

func policyCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "policy", Short: "Say what each role may call, publish and claim", Example: "  agentbox mesh policy apply policy.yaml"}
	cmd.AddCommand(adminCommand(con, &cobra.Command{
		Use:   "apply FILE",
		Short: "Replace the policy, cutting the calls that it no longer allows",
		Long: `Replace the policy, cutting the calls that it no longer allows. FILE is YAML or JSON:

  roles:
    - name: agent
      allowed_services: [mcp://search, mcp://tickets/get_*]
      allowed_labels: [team=ml, site=*]
    - name: service
      allowed_publish: [mcp://*]`,
		Example: "  agentbox mesh policy apply policy.yaml",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, in invocation) error {
		p, err := roles.Read(in.args[0])
		if err != nil {
			return err
		}
		if err := in.ApplyPolicy(ctx, p); err != nil {
			return err
		}
		return in.report(p, "policy applied; roles: %d", len(p.Roles))
	}), adminCommand(con, &cobra.Command{
		Use:     "show",
		Short:   "Print the policy in force, as JSON that apply takes",
		Example: "  agentbox mesh policy show > policy.json",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, in invocation) error {
		p, err := in.Policy(ctx)
		if err != nil {
			return err
		}
		return con.JSON(p)
	}))
	return cmd
}
