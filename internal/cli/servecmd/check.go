package servecmd

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func checkCommand(con *console.Console, path *string) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "check [FILE]",
		Short:   "Check a config file, and the certificate and tokens that it names",
		Example: "  agentbox serve check server.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			f, path, err := read(append(args, *path)[0])
			switch {
			case err != nil:
				return err
			case path == "":
				return fault.Hint(fault.Inputf("there is no config file to check"), "name one; `agentbox serve` works without")
			}
			names := []string{}
			for _, token := range f.Tokens {
				names = append(names, token.Name)
			}
			if asJSON {
				return con.JSON(map[string]any{"file": path, "tokens": names})
			}
			_, err = fmt.Fprintf(con.Out, "%s is valid\n", fault.Printable(path))
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func checkProviders(names []string) error {
	for i, name := range names {
		if !slices.Contains(options.Providers(), name) || slices.Index(names, name) < i {
			return yamlfile.At(fmt.Errorf("%.40q: want %s, each at most once", name, strings.Join(options.Providers(), ", ")), "providers", i)
		}
	}
	return nil
}

func tokenCommand(con *console.Console) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "token NAME",
		Short:   "Make a token, and say what to put in the config file",
		Example: "  agentbox serve token ci > ci.token",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := home.CheckName(args[0]); err != nil {
				return err
			}
			secret := server.NewSecret()
			if asJSON {
				return con.JSON(map[string]string{"name": args[0], "token": secret, "sha256": server.Digest(secret)})
			}
			con.Notef("Add this to the config file, and restart the server:\n\ntokens:\n  - name: %s\n    sha256: %s\n    scopes: [leases]\n", args[0], server.Digest(secret))
			_, err := fmt.Fprintln(con.Out, secret)
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the token and its digest as JSON")
	return cmd
}
