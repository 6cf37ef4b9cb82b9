package sandboxcmd

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/checkpoint"
	"github.com/agentbox/agentbox/internal/sandbox/filetree"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

func historyCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "history [NAME]", Short: "List the checkpoints of this folder, or of a sandbox",
		Example: "  agentbox history\n  agentbox history claude-api --json",
		Args:    cobra.MaximumNArgs(1), ValidArgsFunction: completeNames(con),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, scope, err := openScope(con, args)
			if err != nil {
				return err
			}
			all, err := store.History(cmd.Context(), scope)
			if err != nil {
				return err
			} else if asJSON {
				return con.JSON(all)
			}
			rows := [][]string{{"CHECKPOINT", "TIME", "SANDBOX", "HOLDS", "TAKEN"}}
			for _, e := range all {
				rows = append(rows, historyRow(e))
			}
			if err := con.Table(rows); err != nil {
				return err
			}
			for _, e := range slices.Backward(all) {
				if len(e.Folders) > 0 {
					noteLeftOut(con, e.Checkpoint)
					break
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// openScope returns the sessions of the sandbox in names, or without one those on the current folder.
func openScope(con *console.Console, names []string) (_ *sandbox.Store, scope checkpoint.Scope, err error) {
	if len(names) > 0 {
		if scope.Sandbox = names[0]; names[0] == "" {
			return nil, scope, fault.Inputf("the sandbox's name is empty")
		}
	}
	if scope.Dir, err = os.Getwd(); err == nil {
		scope.Dir, err = filepath.EvalSymlinks(scope.Dir)
	}
	// A session may have deleted the folder that the user's shell is in.
	if was := os.Getenv("PWD"); err != nil && filepath.IsAbs(was) {
		scope.Dir, err = filepath.Clean(was), nil
	}
	if err != nil && scope.Sandbox == "" {
		return nil, scope, fault.Inputf("find the current folder: %w", err)
	}
	store, err := options.Store(con)
	return store, scope, err
}

func historyRow(e sandbox.HistoryEntry) []string {
	var holds []string
	if e.OwnFiles {
		holds = append(holds, "own files")
	}
	if len(e.Folders) > 0 {
		holds = append(holds, "live folders")
	}
	name, taken := e.Sandbox, occasion(e.Checkpoint)
	if name == "" {
		name = "-"
	}
	if e.Reason != "" {
		taken = e.Reason
	} else if e.Kind == "end" {
		taken += fmt.Sprintf(" (%s)", plural.Count(e.Changes, "change"))
	}
	return []string{e.ID, e.Time.Local().Format(time.DateTime), name, strings.Join(holds, ", "), taken}
}

// occasion says when a checkpoint was taken.
func occasion(c checkpoint.Checkpoint) string {
	command := c.Command
	if runes := []rune(strings.Join(strings.Fields(command), " ")); len(runes) > 60 {
		command = string(runes[:57]) + "..."
	}
	switch {
	case c.Kind == "start":
		return "before `" + command + "`"
	case c.Kind == "turn":
		return "before a turn of `" + command + "`"
	case c.Kind == "end":
		return "after `" + command + "`"
	case c.Label != "":
		return "as " + c.Label
	}
	return "on request"
}

func noteLeftOut(con *console.Console, c checkpoint.Checkpoint) {
	const most = 10
	var names []string
	for _, path := range c.LeftOut[:min(len(c.LeftOut), most)] {
		names = append(names, filetree.Quote(strings.TrimPrefix(path, c.Folders[0]+"/")))
	}
	if more := len(c.LeftOut) - most; more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	if len(names) > 0 {
		con.Notef("Checkpoints leave out these dependency and build folders: %s.", strings.Join(names, ", "))
	}
	for _, gap := range c.NotCovered {
		con.Notef("Checkpoint %s does not cover %s.", c.ID, gap)
	}
}
