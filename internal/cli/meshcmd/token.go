package meshcmd

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
)

func tokenCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Make, list and revoke tokens", Example: "  agentbox mesh token create --role agent"}
	cmd.AddCommand(createTokenCommand(con), adminCommand(con, &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the tokens",
		Example: "  agentbox mesh token ls",
		Args:    cobra.NoArgs,
	}, func(ctx context.Context, in invocation) error {
		tokens, err := in.Tokens(ctx)
		if err != nil {
			return err
		}
		return list(in, tokens, []string{"ID", "STATE", "ROLE", "EXPIRES", "NODE", "DESCRIPTION"}, func(t admin.Token) []string {
			return []string{t.ID, t.State, cmp.Or(t.Role, "(admin)"), formatTime(t.Expires), t.Node, t.Description}
		})
	}), adminCommand(con, &cobra.Command{
		Use:     "revoke ID",
		Short:   "Revoke a token that is not yet spent, or an admin token",
		Example: "  agentbox mesh token revoke 3f9c01d2",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, in invocation) error {
		id := in.args[0]
		if token, err := mesh.ParseToken(id); err == nil { // accept the whole token too, as when one has leaked
			id = token.ID()
		}
		t, err := in.RevokeToken(ctx, id)
		if err != nil {
			return err
		}
		if t.State == admin.Spent {
			return mesh.Errorf(mesh.Denied, "token %s is already spent, and its node is unaffected", t.ID).
				WithHint("expel the node with `agentbox mesh revoke " + t.Node + "`").Fault()
		}
		return in.report(t, "revoked token %s", t.ID)
	}))
	return cmd
}

func createTokenCommand(con *console.Console) *cobra.Command {
	var request admin.TokenRequest
	var labels string
	cmd := &cobra.Command{
		Use:   "create --role ROLE",
		Short: "Print a token that enrols one node, once",
		Example: `  agentbox mesh token create --role agent
  agentbox mesh token create --role agent --labels team=ml --ttl 10m
  agentbox mesh token create --admin`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Role, "role", "", "the node's `ROLE` in the policy")
	flags.BoolVar(&request.Admin, "admin", false, "make a token for admin commands from another machine instead")
	flags.StringVar(&labels, "labels", "", "give the node exactly the labels `K=V,K=V`, instead of letting it declare them")
	flags.DurationVar(&request.TTL, "ttl", 0, "how long it can be used (default 24h, or 90 days with --admin)")
	flags.StringVar(&request.Description, "description", "", "`TEXT` to show beside the token and its node")
	cmd.MarkFlagsOneRequired("role", "admin")
	cmd.MarkFlagsMutuallyExclusive("role", "admin")
	return adminCommand(con, cmd, func(ctx context.Context, in invocation) (err error) {
		if flags.Changed("ttl") && request.TTL <= 0 {
			return fault.Inputf("--ttl must be above zero")
		}
		if request.Labels, err = mesh.ParseLabels(labels); err != nil {
			return fault.Input(err)
		}
		t, err := in.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		return in.report(t, "%s", t.Secret)
	})
}

func formatTime(t time.Time) string { return t.Local().Format(time.DateTime) }
