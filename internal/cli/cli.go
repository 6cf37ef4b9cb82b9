// Package cli is the agentbox command. It joins the commands of the packages
// below it, and turns their errors into messages and exit statuses.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
)

// Main runs the command that args name and returns its exit status.
func Main(args []string) int {
	putOffCollection()
	con := console.Standard()
	ctx, stop := console.Interruptible(context.Background())
	defer stop()
	// A closed pipe must end the command by an error, so that it cleans up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := Root(con)
	root.SetArgs(args)
	var ran bool
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		ran = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		return fault.StatusInterrupted
	case errors.Is(err, syscall.EPIPE) && strings.Contains(err.Error(), "/dev/std"):
		return 128 + int(syscall.SIGPIPE)
	case !ran:
		err = fault.Hint(fault.Input(err), fmt.Sprintf("see `%s --help`", cmd.CommandPath()))
	}
	if !fault.Silent(err) {
		con.Fail(err)
	}
	return fault.Status(err)
}

// Root returns the tree of commands.
func Root(con *console.Console) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "agentbox",
		Short: "Give an AI agent a disposable Linux computer, under rules you can prove",
		Example: `  agentbox run ./my-game --agent anthropic --task "Start a new game and open the map"
  agentbox runs keep latest tests/map && agentbox test
  agentbox run claude --allow github.com
  agentbox run shell --rm --package make -- make test`,
		Version:      version(),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetOut(con.Out)
	root.SetErr(con.Err)
	for _, group := range groups(con) {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand(con))
	addOwnCommands(root)
	complete(root)
	refuseUnknown(root.Commands())
	return root
}

// refuseUnknown makes a mistyped subcommand an error. Cobra would print help and succeed.
func refuseUnknown(commands []*cobra.Command) {
	for _, cmd := range commands {
		if cmd.HasSubCommands() && !cmd.Runnable() {
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		refuseUnknown(cmd.Commands())
	}
}

func versionCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  agentbox version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if asJSON {
				return con.JSON(map[string]string{"version": version()})
			}
			_, err := fmt.Fprintln(con.Out, "agentbox version", version())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// release is set by the linker, where a version is given to `make dist`.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
