package netcmd

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/policy"
)

func listCommand(con *console.Console) *cobra.Command {
	var (
		sandbox string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the global rules, or all that hold for a sandbox",
		Example: "  agentbox policy ls\n  agentbox policy ls --sandbox claude-app --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			network, global, err := options.RulesInForce(cmd.Context(), con, sandbox)
			if err != nil {
				return err
			}
			rules, err := network.Settings.Rules(global, false)
			if err != nil {
				return err
			}
			granted, err := policy.ParseAll(policy.Allow, "run", network.Extras.Allow)
			if err != nil {
				return err
			}
			rules = append(rules, granted...)
			type listed struct {
				Effect policy.Effect `json:"effect"`
				Rule   string        `json:"rule"`
				Source policy.Source `json:"source"`
			}
			list, rows := []listed{}, [][]string{{"EFFECT", "RULE", "SOURCE"}}
			for _, r := range rules {
				list, rows = append(list, listed{r.Effect, r.String(), r.Source}), append(rows, []string{string(r.Effect), r.String(), string(r.Source)})
			}
			switch {
			case asJSON:
				return con.JSON(list)
			case len(rules) == 0:
				con.Notify("There are no rules, so nothing is allowed. `agentbox policy init balanced` adds the usual ones.")
				return nil
			}
			return con.Table(rows)
		},
	}
	cmd.Flags().StringVar(&sandbox, "sandbox", "", "list the rules that hold for the sandbox `NAME`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// A verdict is the report of policy check.
type verdict struct {
	Target  string `json:"target"`
	Allowed bool   `json:"allowed"`
	Rule    string `json:"rule,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Remedy  string `json:"remedy,omitempty"`
}

func checkCommand(con *console.Console) *cobra.Command {
	var (
		flags  ruleFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "check HOST[:PORT] | URL",
		Short: "Say whether a host may be reached, and which rule decides",
		Long: `Asks the gateway's own matcher, and exits 0 for yes and 1 for no. The port is 443
unless given. The name is not resolved, so the gateway may still refuse its address.`,
		Example: "  agentbox policy check example.com\n  agentbox policy check --sandbox claude-app --method DELETE https://api.example.com/repos/a",
		Args:    func(cmd *cobra.Command, args []string) error { return cobra.ExactArgs(1)(cmd, operands(args)) },
		RunE: func(cmd *cobra.Command, args []string) error {
			network, global, err := options.RulesInForce(cmd.Context(), con, flags.sandbox)
			if err != nil {
				return err
			}
			p, err := network.Settings.With(network.Extras).Policy(global, false)
			if err != nil {
				return err
			}
			v, err := flags.judge(p, strings.TrimSpace(operands(args)[0]))
			if err != nil {
				return err
			}
			if asJSON {
				err = con.JSON(v)
			} else {
				err = v.print(con)
			}
			if err == nil && !v.Allowed {
				return fault.Exit(fault.StatusNo, nil)
			}
			return err
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (f ruleFlags) judge(p *policy.Policy, asked string) (verdict, error) {
	port := uint16(443)
	if u, err := url.Parse(asked); err == nil && u.Host != "" {
		if asked, f.path = u.Host, cmp.Or(f.path, u.EscapedPath(), "/"); u.Scheme == "http" {
			port = 80
		}
	}
	t, err := policy.ParseTarget(asked, port)
	if errors.Is(err, policy.ErrNumeric) {
		return verdict{Target: asked, Reason: err.Error()}, nil
	} else if err != nil {
		return verdict{}, fault.Inputf("check %.100q: %w", asked, err)
	}
	v, d := verdict{Target: t.String()}, p.Check(t)
	if f.methods != "" || f.path != "" {
		method, path := strings.ToUpper(cmp.Or(f.methods, http.MethodGet)), cmp.Or(f.path, "/")
		v.Target, d = method+" "+v.Target+path, p.CheckRequest(t, method, path)
	} else if d.Inspect != nil {
		d.Reason = "only for the HTTP requests that the rules let pass"
	}
	if v.Allowed, v.Reason, v.Remedy = d.Allowed, d.Reason, d.Remedy(f.sandbox, false); d.Rule != nil {
		v.Rule = d.Rule.Describe()
	}
	return v, nil
}

func (v verdict) print(con *console.Console) error {
	line := fmt.Sprintf("%s is denied: %s", v.Target, v.Reason)
	if v.Allowed {
		line = strings.TrimSuffix(fmt.Sprintf("%s is allowed by the rule %s, %s", v.Target, v.Rule, v.Reason), ", ")
	}
	_, err := fmt.Fprintln(con.Out, fault.Printable(line))
	if v.Remedy != "" {
		con.Notify("hint: to allow it, run: " + v.Remedy)
	}
	return err
}
