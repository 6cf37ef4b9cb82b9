// Package machinecmd is `agentbox machine`, which hosted providers run on the
// machines that they rent. People have no use for it.
package machinecmd

import (
	"cmp"
	"fmt"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/backend/hosted"
	"github.com/agentbox/agentbox/internal/cli/console"
)

// Commands returns machine.
func Commands(con *console.Console) []*cobra.Command {
	return []*cobra.Command{{
		Use: "machine ID DIGEST", Short: "Hold one sandbox for whoever has the key with this SHA-256", Hidden: true,
		Example: "  agentbox machine $ID $DIGEST",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			listener, err := net.Listen("tcp", cmp.Or(os.Getenv("AGENTBOX_MACHINE_LISTEN"), fmt.Sprint(":", hosted.Port)))
			if err != nil {
				return err
			}
			fmt.Fprintln(con.Out, listener.Addr())
			return hosted.Serve(cmd.Context(), listener, args[0], args[1])
		},
	}}
}
