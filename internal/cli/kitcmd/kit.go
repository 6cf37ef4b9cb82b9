// Package kitcmd has the commands for the authors and the users of kits.
package kitcmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// Commands returns `kit`.
func Commands(con *console.Console) []*cobra.Command {
	kit := &cobra.Command{
		Use:   "kit",
		Short: "Check, inspect, fetch and publish kits",
		Long: `A kit is a workload, or a mixin that adds to one. KIT is a built-in name, a folder,
git+URL#dir=FOLDER&ref=REF, or an OCI reference.`,
		Example: "  agentbox kit validate ./my-kit\n  agentbox kit inspect claude",
	}
	kit.AddCommand(validateCommand(con), inspectCommand(con), pullCommand(con), pushCommand(con))
	return []*cobra.Command{kit}
}

// withKits loads the chosen kits, calls use, and releases them.
func withKits(ctx context.Context, con *console.Console, choice workload.Choice, use func(*workload.Selection) error) error {
	host, err := options.Host(con)
	if err != nil {
		return err
	}
	selection, err := workload.Examine(ctx, host, choice)
	if err != nil {
		return err
	}
	defer selection.Close()
	return use(selection)
}

func validateCommand(con *console.Console) *cobra.Command {
	var choice workload.Choice
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "validate KIT",
		Short: "Check a kit as creating a sandbox would, without building it",
		Long: `Check a kit as creating a sandbox would, without building it. A field that uses a
required arg is judged only if the arg is given. With --kit, the kits are checked together.`,
		Example: "  agentbox kit validate ./my-kit\n  agentbox kit validate claude --kit ./my-kit --kit-args-file args",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice.Workload = args[0]
			return withKits(cmd.Context(), con, choice, func(s *workload.Selection) error {
				report, err := s.Report()
				if err != nil {
					return err
				}
				if asJSON {
					return con.JSON(report)
				}
				for _, skipped := range s.Skipped() {
					con.Notify(skipped.String())
				}
				_, err = fmt.Fprintf(con.Out, "%q is a valid %s (schema %d)\n", report.Name, report.Kind, report.Schema)
				return err
			})
		},
	}
	options.AddKitFlag(cmd.Flags(), &choice)
	options.AddKitArgFlags(cmd.Flags(), &choice)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the kit as inspect does, in JSON")
	return cmd
}

// buildCommand adds the build flags to cmd, and makes it call build with the kit in its first
// argument and print the pin that build returns.
func buildCommand(con *console.Console, cmd *cobra.Command, choice workload.Choice,
	build func(context.Context, *workload.Selection, *agentbox.Pool, agentbox.Network, []string) (string, error),
) *cobra.Command {
	var provider string
	var network agentbox.Network
	var asJSON bool
	options.AddKitArgFlags(cmd.Flags(), &choice)
	options.AddProvider(cmd.Flags(), &provider)
	cmd.Flags().StringArrayVar(&network.Allow, "allow", nil, "let the Dockerfile's commands also reach `HOST`, which may be private")
	cmd.Flags().StringArrayVar(&network.Hosts, "add-host", nil, "give a name an address for those commands, as `NAME=ADDRESS`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the pin in JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		choice.Workload = args[0]
		return withKits(cmd.Context(), con, choice, func(s *workload.Selection) error {
			pool, err := options.Pool(cmd.Context(), con, provider)
			if err != nil {
				return err
			}
			defer pool.Close()
			switch pin, err := build(cmd.Context(), s, pool, network, args); {
			case err != nil:
				return err
			case asJSON:
				return con.JSON(map[string]string{"pin": pin})
			default:
				return con.Table([][]string{{pin}})
			}
		})
	}
	return cmd
}

func pullCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pull KIT",
		Short: "Fetch a kit's newest version and build it",
		Long: `Ask again where a kit's tag or branch points, then fetch and build it, so that a sandbox
can be made from it with no network. Sandboxes that exist keep their version.`,
		Example: "  agentbox kit pull claude\n  agentbox kit pull registry.example.com/kits/tools:latest",
		Args:    cobra.ExactArgs(1),
	}
	return buildCommand(con, cmd, workload.Choice{Refresh: true},
		func(ctx context.Context, s *workload.Selection, pool *agentbox.Pool, network agentbox.Network, _ []string) (string, error) {
			return s.Fetch(ctx, pool, network)
		})
}

func pushCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "push KIT REF",
		Short: "Build a kit and publish it to a registry",
		Long: `Build a kit, publish it in the form that its schema has, and print its pin. The values of
build args become part of it; those of other args do not. Logins are Docker's.`,
		Example: "  agentbox kit push ./my-kit registry.example.com/kits/my-kit:1.0",
		Args:    cobra.ExactArgs(2),
	}
	return buildCommand(con, cmd, workload.Choice{},
		func(ctx context.Context, s *workload.Selection, pool *agentbox.Pool, network agentbox.Network, args []string) (string, error) {
			defer con.Busy("Publishing " + args[1])()
			return s.Push(ctx, pool, network, args[1])
		})
}
