package netcmd

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/policy"
)

func policyCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Say which hosts sandboxes may reach, and see what they tried",
		Long: `A sandbox reaches nothing that no rule allows, and a deny beats an allow. Rules are
global, or with --sandbox one sandbox's. A change applies at once, and cuts the
connections that it forbids.

  example.com                  that name, on any port
  example.com:443              that port only
  '*.example.com'              one label below it; '**.example.com' is any depth
  10.0.0.0/8                   those addresses
  '**'                         every public host
  'GET example.com /docs/**'   those HTTP requests`,
		Example: `  agentbox policy init balanced
  agentbox policy allow example.com
  agentbox policy log`,
	}
	cmd.AddCommand(addCommand(con, policy.Allow), addCommand(con, policy.Deny), removeCommand(con),
		listCommand(con), checkCommand(con), logCommand(con), initCommand(con))
	return cmd
}

// ruleFlags complete the rules that a command is given.
type ruleFlags struct{ sandbox, methods, path string }

func (f *ruleFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.sandbox, "sandbox", "", "for the sandbox `NAME` alone")
	cmd.Flags().StringVar(&f.methods, "method", "", "for HTTP requests with these `METHODS`, such as GET,HEAD or ANY")
	cmd.Flags().StringVar(&f.path, "path", "", "for HTTP requests to this `PATH`, such as '/repos/**'")
}

// operands drops the word that Docker Sandboxes' users type first.
func operands(args []string) []string {
	if len(args) > 1 && args[0] == "network" {
		return args[1:]
	}
	return args
}

func (f *ruleFlags) rules(effect policy.Effect, args []string) ([]policy.Rule, error) {
	var texts []string
	for _, list := range operands(args) {
		if policy.UsualMethod(list[strings.LastIndexByte(list, ',')+1:]) {
			return nil, fault.Hint(fault.Inputf("%s is a method, not a host", list), "quote a rule with methods as one word: 'GET example.com /docs/**'")
		}
		for _, text := range policy.Split(list) {
			texts = append(texts, strings.TrimSpace(f.methods+" "+text+" "+f.path))
		}
	}
	return policy.ParseAll(effect, policy.Global, texts)
}

func addCommand(con *console.Console, effect policy.Effect) *cobra.Command {
	var flags ruleFlags
	cmd := &cobra.Command{
		Use:   string(effect) + " RULE...",
		Short: map[policy.Effect]string{policy.Allow: "Let sandboxes reach a host", policy.Deny: "Keep sandboxes from a host, whatever allows it"}[effect],
		Example: fmt.Sprintf(`  agentbox policy %s example.com '*.example.org:443'
  agentbox policy %[1]s --sandbox claude-app api.example.com --method DELETE --path '/repos/**'`, effect),
		Args: cobra.MinimumNArgs(1),
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, args []string) error {
			rules, err := flags.rules(effect, args)
			if err != nil {
				return err
			}
			if _, err := edit(ctx, con, dirs, flags.sandbox, rules, nil); err != nil {
				return err
			}
			report(con, "Added", rules, flags.sandbox)
			return nil
		}),
	}
	flags.add(cmd)
	return cmd
}

func removeCommand(con *console.Console) *cobra.Command {
	var flags ruleFlags
	cmd := &cobra.Command{
		Use: "rm RULE...", Aliases: []string{"remove"}, Short: "Remove a rule, whether it allows or denies",
		Example: "  agentbox policy rm example.com\n  agentbox policy rm --sandbox claude-app 'GET api.example.com /**'",
		Args:    cobra.MinimumNArgs(1),
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, args []string) error {
			named, err := flags.rules("", args)
			if err != nil {
				return err
			}
			spellings := map[string]bool{}
			for _, r := range named {
				spellings[r.String()] = true
			}
			removed, err := edit(ctx, con, dirs, flags.sandbox, nil, func(r policy.Rule) bool { return spellings[r.String()] })
			if err != nil {
				return err
			}
			for _, r := range removed {
				delete(spellings, r.String())
			}
			report(con, "Removed", removed, flags.sandbox)
			for _, r := range named {
				if spellings[r.String()] {
					return fault.Hint(fault.Inputf("there is no rule %s %s", r, scope(flags.sandbox)),
						"`agentbox policy ls [--sandbox NAME]` lists the rules; a kit's cannot be removed, but a deny beats its allows")
				}
			}
			return nil
		}),
	}
	flags.add(cmd)
	return cmd
}

func scope(sandbox string) string {
	if sandbox == "" {
		return "for all sandboxes"
	}
	return "for " + sandbox
}

func report(con *console.Console, verb string, rules []policy.Rule, sandbox string) {
	for _, r := range rules {
		con.Notef("%s %s: %s %s", verb, scope(sandbox), r.Effect, r)
	}
}

// edit changes the global rules or a sandbox's, and returns those that it removed.
func edit(ctx context.Context, con *console.Console, dirs home.Dirs, sandbox string, add []policy.Rule, remove func(policy.Rule) bool) (removed []policy.Rule, err error) {
	drop := func(r policy.Rule) bool {
		if remove == nil || !remove(r) {
			return false
		}
		removed = append(removed, r)
		return true
	}
	if sandbox == "" {
		if err := policy.FileIn(dirs.Config).Edit(ctx, add, drop); err != nil {
			return nil, err
		}
		announce(ctx, con, dirs)
		return removed, nil
	}
	err = changeSandbox(ctx, dirs, sandbox, func(s *gateway.Settings) error {
		for effect, texts := range map[policy.Effect]*[]string{policy.Allow: &s.Allow, policy.Deny: &s.Deny} {
			rules, err := policy.ParseAll(effect, policy.Sandbox, *texts)
			if err != nil {
				return err
			}
			*texts = nil
			have := map[string]bool{}
			for _, r := range append(slices.DeleteFunc(rules, drop), add...) {
				if text := r.String(); r.Effect == effect && !have[text] {
					have[text], *texts = true, append(*texts, text)
				}
			}
		}
		return nil
	})
	return removed, err
}
