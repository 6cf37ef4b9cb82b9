package sandboxcmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sandbox"
)

func lsCommand(con *console.Console) *cobra.Command {
	var asJSON, quiet bool
	var where server
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the kept sandboxes", Example: "  agentbox ls --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if where != "" {
				return where.list(cmd.Context(), con, asJSON, quiet)
			}
			store, err := options.Store(con)
			if err != nil {
				return err
			}
			listings, err := store.Statuses(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return con.JSON(listings)
			}
			rows := [][]string{{"NAME", "WORKLOAD", "STATUS", "PROVIDER", "FOLDERS"}}
			if quiet {
				rows = nil
			}
			for _, l := range listings {
				if row := listRow(l); quiet {
					rows = append(rows, row[:1])
				} else {
					rows = append(rows, row)
				}
			}
			return con.Table(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the names")
	where.addFlag(cmd.Flags())
	return cmd
}

func listRow(s sandbox.Status) []string {
	return []string{s.Name, s.Workload, stateText(s), s.Provider, strings.Join(folderTexts(s), ", ")}
}

func stateText(s sandbox.Status) string {
	if s.Lease != nil {
		return fmt.Sprintf("running, %s left", timeLeft(s.Lease.Deadline))
	}
	return string(s.State)
}

func folderTexts(s sandbox.Status) (texts []string) {
	for _, folder := range s.Folders {
		texts = append(texts, folder.String())
	}
	if s.Clone {
		texts[0] += " (clone)"
	}
	return texts
}

func timeLeft(deadline time.Time) string {
	left := time.Until(deadline)
	if left > 2*time.Minute {
		return strings.TrimSuffix(left.Round(time.Minute).String(), "0s")
	}
	return left.Round(time.Second).String()
}
