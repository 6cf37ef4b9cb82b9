package netcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

func secretCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secret",
		Short: "Keep credentials that sandboxes can use but never see",
		Long: `A sandbox that is granted a secret, by --secret NAME or by a kit, gets a placeholder.
The gateway puts the real value in its place on HTTPS requests to the secret's hosts.`,
		Example: "  agentbox secret set github\n  agentbox run shell --secret github --allow github.com -- git push",
	}
	cmd.AddCommand(setSecretCommand(con), listSecretsCommand(con), &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Remove a secret or a login", Example: "  agentbox secret rm github",
		Args: cobra.MinimumNArgs(1),
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, names []string) (err error) {
			defer announce(ctx, con, dirs)
			for _, name := range names {
				err = errors.Join(err, secret.StoreIn(dirs.Config).Remove(name))
			}
			return err
		}),
	})
	return cmd
}

func setSecretCommand(con *console.Console) *cobra.Command {
	var (
		given secret.Secret
		hosts []string
	)
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Store a secret, read from standard input or a hidden prompt",
		Long: "Stores a secret, or replaces the value of one. These names need no flags:\n\n  " +
			strings.Join(secret.Services(), " "),
		Example: `  agentbox secret set anthropic
  agentbox secret set billing --host api.example.com --env BILLING_KEY < key.txt
  agentbox secret set github --command 'gh auth token'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				return errors.New("the value is never an argument, where other users could see it: pipe it in, or type it when asked")
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, args []string) error {
			store := secret.StoreIn(dirs.Config)
			s, err := store.Get(args[0])
			if err != nil {
				s, _ = secret.Service(args[0])
			}
			if err := describe(&s, given, hosts); err != nil {
				return err
			}
			if s.Command == "" {
				s.Value, err = readValue(ctx, con, s.Name)
			} else {
				_, err = s.Fetch(ctx)
			}
			if err != nil {
				return fault.Input(err)
			}
			if err := store.Set(s); err != nil {
				return err
			}
			announce(ctx, con, dirs)
			con.Notef("Stored %s for %s. A sandbox with --secret %[1]s gets a placeholder in %[3]s.",
				s.Name, strings.Join(spell(s.Hosts), ", "), strings.Join(s.Env, " and "))
			return nil
		}),
	}
	cmd.Flags().StringSliceVar(&hosts, "host", nil, "a `HOST` that it may be sent to")
	cmd.Flags().StringSliceVar(&given.Env, "env", nil, "the `VARIABLE` that holds the placeholder")
	cmd.Flags().StringSliceVar(&given.Headers, "header", nil, "the only header `NAME` that may carry it (default: any)")
	cmd.Flags().StringVar(&given.Username, "username", "", "the `USER` that git sends with it (default x-access-token)")
	cmd.Flags().StringVar(&given.Command, "command", "", "store no value, and get it from this shell `COMMAND` when needed")
	return cmd
}

// describe changes s as the flags say.
func describe(s *secret.Secret, given secret.Secret, hosts []string) error {
	if hosts != nil {
		s.Hosts = make([]policy.Pattern, len(hosts))
	}
	for i, host := range hosts {
		if strings.Contains(host, "://") {
			return fault.Inputf("--host takes a host such as api.example.com, not a URL")
		}
		if err := s.Hosts[i].UnmarshalText([]byte(strings.TrimSpace(host))); err != nil {
			return fault.Input(err)
		}
	}
	if given.Env != nil {
		s.Env = given.Env
	}
	if given.Headers != nil {
		s.Headers = given.Headers
	}
	s.Username, s.Command, s.Value = cmp.Or(given.Username, s.Username), given.Command, ""
	return s.Check()
}

func readValue(ctx context.Context, con *console.Console, name string) (string, error) {
	if console.IsTerminal(con.In) {
		value, err := con.AskHidden(ctx, "Value of "+name+": ")
		return strings.TrimSpace(value), err
	}
	raw, err := textfile.ReadAll(con.In, "standard input", 4*secret.MaxValue)
	if err != nil {
		return "", fmt.Errorf("read the value: %w", err)
	}
	return strings.TrimSpace(string(raw)), nil
}

func spell(patterns []policy.Pattern) (texts []string) {
	for _, p := range patterns {
		texts = append(texts, p.String())
	}
	return texts
}

func listSecretsCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the secrets and logins, without their values", Example: "  agentbox secret ls",
		Args: cobra.NoArgs,
		RunE: withDirs(func(_ context.Context, dirs home.Dirs, _ []string) error {
			secrets, logins, err := secret.StoreIn(dirs.Config).List()
			if err != nil {
				return err
			}
			type listed struct {
				Name  string   `json:"name"`
				Kind  string   `json:"kind"`
				Env   []string `json:"env,omitempty"`
				Hosts []string `json:"hosts"`
			}
			list := []listed{}
			for _, s := range secrets {
				list = append(list, listed{s.Name, map[bool]string{true: "value", false: "command"}[s.Command == ""], s.Env, spell(s.Hosts)})
			}
			for _, l := range logins {
				list = append(list, listed{l.Name, "login", nil, spell(l.Hosts)})
			}
			switch {
			case asJSON:
				return con.JSON(list)
			case len(list) == 0:
				con.Notify("There are no secrets. `agentbox secret set NAME` stores one.")
				return nil
			}
			rows := [][]string{{"NAME", "KIND", "VARIABLES", "HOSTS"}}
			for _, s := range list {
				rows = append(rows, []string{s.Name, s.Kind, strings.Join(s.Env, ","), strings.Join(s.Hosts, ",")})
			}
			return con.Table(rows)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
