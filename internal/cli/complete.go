package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sandbox/kit/builtin"
)

// addOwnCommands adds those of cobra, which come without examples.
func addOwnCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	const bash = "  agentbox completion bash > ~/.local/share/bash-completion/completions/agentbox"
	for path, example := range map[string]string{
		"help":                  "  agentbox help policy allow",
		"completion":            bash,
		"completion bash":       bash,
		"completion zsh":        `  agentbox completion zsh > "${fpath[1]}/_agentbox"`,
		"completion fish":       "  agentbox completion fish > ~/.config/fish/completions/agentbox.fish",
		"completion powershell": "  agentbox completion powershell | Out-String | Invoke-Expression",
	} {
		if cmd, _, err := root.Find(strings.Fields(path)); err == nil {
			cmd.Example = example
		}
	}
}

// complete has the shell offer providers, and for a first argument what the usage line calls it.
func complete(cmd *cobra.Command) {
	if cmd.Flags().Lookup("provider") != nil {
		_ = cmd.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(options.Providers(), cobra.ShellCompDirectiveNoFileComp))
	}
	switch {
	case strings.Contains(cmd.Use, " RUN"):
		cmd.ValidArgsFunction = firstOrFiles(runNames)
	case strings.Contains(cmd.Use, " WORKLOAD"), strings.Contains(cmd.Use, " KIT"):
		cmd.ValidArgsFunction = firstOrFiles(builtin.Names)
	}
	for _, sub := range cmd.Commands() {
		complete(sub)
	}
}

// firstOrFiles offers names for the first argument. Where none fits, the shell offers files.
func firstOrFiles(names func() []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) (fitting []string, _ cobra.ShellCompDirective) {
		for _, name := range names() {
			if len(args) == 0 && strings.HasPrefix(name, typed) {
				fitting = append(fitting, name)
			}
		}
		return fitting, cobra.ShellCompDirectiveDefault
	}
}

func runNames() []string {
	names := []string{"latest"}
	runs, _ := trace.List(trace.Root) // those that can be read
	for _, run := range runs {
		names = append(names, run.ID)
	}
	return names
}
