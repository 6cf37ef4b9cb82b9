package kitcmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

func inspectCommand(con *console.Console) *cobra.Command {
	var choice workload.Choice
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "inspect KIT",
		Short:   "Show a kit's args, hooks and what it asks for",
		Example: "  agentbox kit inspect claude\n  agentbox kit inspect ./my-kit --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice.Workload = args[0]
			return withKits(cmd.Context(), con, choice, func(s *workload.Selection) error {
				switch report, err := s.Report(); {
				case err != nil:
					return err
				case asJSON:
					return con.JSON(report)
				default:
					return con.Table(rows(report))
				}
			})
		},
	}
	options.AddKitArgFlags(cmd.Flags(), &choice)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the hooks' whole commands")
	return cmd
}

func rows(r workload.Report) (rows [][]string) {
	add := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				rows, label = append(rows, []string{label, strings.TrimSpace(text)}), ""
			}
		}
	}
	add("name", strings.TrimSpace(r.Name+" "+r.Version))
	add("about", r.Title, r.Description)
	add("kind", fmt.Sprintf("%s (schema %d)", r.Kind, r.Schema))
	add("pin", r.Pin)
	add("kits", r.Kits...)
	if r.Server != nil {
		add("MCP server", r.Server.Name)
	}
	add("provides", strings.Join(r.Provides, ", "))
	add("requires", r.Requires...)
	add("conflicts", strings.Join(r.Conflicts, ", "))
	add("args", each(r.Args, describeArg)...)
	for _, line := range consent.Describe(r.Grants) {
		add(line[0], line[1])
	}
	add("install", each(r.Install, describeHook)...)
	add("startup", each(r.Startup, describeHook)...)
	add("skipped", each(r.Skipped, func(s kit.Skipped) string { return s.What + ": " + s.Reason })...)
	return rows
}

func each[T any](items []T, describe func(T) string) (texts []string) {
	for _, item := range items {
		texts = append(texts, describe(item))
	}
	return texts
}

func describeArg(arg kit.Arg) string {
	rule := fmt.Sprintf("default %q", arg.Default)
	if arg.Required {
		rule = "required"
	}
	if arg.Enum != nil {
		rule += "; one of " + strings.Join(each(arg.Enum, func(value string) string { return cmp.Or(value, `""`) }), ", ")
	}
	return strings.TrimSuffix(fmt.Sprintf("%s (%s): %s", arg.Name, rule, arg.Description), ": ")
}

func describeHook(hook kit.Hook) string {
	return fmt.Sprintf("%.100s (as %s)", cmp.Or(hook.Description, hook.Script, strings.Join(hook.Args, " ")), hook.User)
}
