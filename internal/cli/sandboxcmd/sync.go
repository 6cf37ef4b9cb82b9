package sandboxcmd

import (
	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sandbox/clone"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

func syncCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "sync NAME", Short: "Bring your later commits into a sandbox's clones, all or none",
		Example: "  agentbox sync claude-api",
		Args:    cobra.ExactArgs(1), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			kept, err := options.Kept(cmd.Context(), con, args[0])
			if err != nil {
				return err
			}
			synced, err := kept.Sync(cmd.Context())
			if err != nil {
				return err
			}
			if len(synced) == 0 {
				con.Notef("Sandbox %s has no clone, and live folders are always in sync.", kept.Name)
			}
			report := workReport{several: len(synced) > 1}
			for _, s := range synced {
				switch {
				case s.Commits > 0 || len(s.Changes) > 0:
					con.Notef("Brought %s into the clone of %s.", plural.Count(s.Commits, "commit"), s.Folder)
				case len(s.Refs) > 0:
					con.Notef("Updated %s in the clone of %s.", clone.NameSome(s.Refs), s.Folder)
				case len(s.Notes) == 0:
					con.Notef("The clone of %s has all your commits.", s.Folder)
				}
				for _, note := range s.Notes {
					con.Notify(note)
				}
				report.Changes = append(report.Changes, changesIn(s.Folder, s.Changes)...)
			}
			if asJSON {
				return con.JSON(map[string]any{"clones": synced})
			}
			return report.print(con, false)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "say what was brought in as JSON")
	return cmd
}
