package sandboxcmd

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
)

func diffCommand(con *console.Console) *cobra.Command {
	var asJSON, names bool
	cmd := &cobra.Command{
		Use: "diff NAME", Short: "Show what apply would change in your working tree",
		Example: "  agentbox diff claude-api\n  agentbox diff claude-api --name-status",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			kept, err := options.Kept(cmd.Context(), con, args[0])
			if err != nil {
				return err
			}
			return diffClones(cmd.Context(), con, kept, asJSON, names)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "list the changes as JSON")
	cmd.Flags().BoolVar(&names, "name-status", false, "list the changed files only")
	return cmd
}

// printable keeps a patch from steering the terminal.
type printable struct{ to io.Writer }

func (p printable) Write(text []byte) (int, error) {
	_, err := io.WriteString(p.to, fault.Printable(string(text)))
	return len(text), err
}
