// Package meshcmd has the commands that run and administer an agent mesh.
package meshcmd

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/admin"
)

// Commands returns `mesh`.
func Commands(con *console.Console) []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "mesh",
		Short: "Give agents your organisation's services by name, under policy and audit",
		Example: `  agentbox mesh serve --host mesh.example.com
  agentbox mesh policy apply policy.yaml
  agentbox mesh token create --role agent`,
	}
	cmd.AddCommand(serveCommand(con), nodeCommand(con), policyCommand(con), tokenCommand(con),
		nodesCommand(con), servicesCommand(con), revokeCommand(con), auditCommand(con))
	return []*cobra.Command{cmd}
}

// dataDir returns the control plane's folder: the one given, or the usual one.
func dataDir(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	dirs, err := home.Find()
	return filepath.Join(dirs.State, "mesh"), err
}

// An invocation is one run of an admin command.
type invocation struct {
	*admin.Client
	con  *console.Console
	args []string
	json bool
}

// report prints v if JSON was asked for, and otherwise a line of text.
func (in invocation) report(v any, format string, args ...any) error {
	if in.json {
		return in.con.JSON(v)
	}
	_, err := fmt.Fprintln(in.con.Out, fault.Printable(fmt.Sprintf(format, args...)))
	return err
}

// list prints items as JSON or as a table.
func list[T any](in invocation, items []T, heading []string, row func(T) []string) error {
	if in.json {
		return in.con.JSON(items)
	}
	rows := [][]string{heading}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return in.con.Table(rows)
}

// adminCommand adds the flags that choose a control plane to cmd, and makes it call run with a
// client for it.
func adminCommand(con *console.Console, cmd *cobra.Command, run func(context.Context, invocation) error) *cobra.Command {
	var dir, address, tokenFile string
	in := invocation{con: con}
	flags := cmd.Flags()
	flags.BoolVar(&in.json, "json", false, "print JSON")
	flags.StringVar(&dir, "data-dir", "", "the `DIR` of a control plane on this machine, if it was given one")
	flags.StringVar(&address, "control-plane", "", "a control plane elsewhere, as `HOST[:PORT]` (default $AGENTBOX_MESH)")
	flags.StringVar(&tokenFile, "admin-token-file", "", "read its admin token from `FILE` (default $AGENTBOX_MESH_TOKEN)")
	cmd.MarkFlagsMutuallyExclusive("data-dir", "control-plane")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if dir == "" {
			address = cmp.Or(address, os.Getenv("AGENTBOX_MESH"))
		}
		if in.Client, err = connect(dir, address, tokenFile); err != nil {
			return err
		}
		defer in.Close()
		in.args = args
		return run(cmd.Context(), in)
	}
	return cmd
}

func connect(dir, address, tokenFile string) (*admin.Client, error) {
	if address == "" {
		if tokenFile != "" {
			return nil, fault.Inputf("--admin-token-file goes with --control-plane")
		}
		dir, err := dataDir(dir)
		return admin.Local(dir), err
	}
	address, err := mesh.ParseAddress(address)
	if err != nil {
		return nil, err
	}
	var token mesh.Token
	switch text := os.Getenv("AGENTBOX_MESH_TOKEN"); {
	case tokenFile != "":
		token, err = mesh.ReadToken(tokenFile)
	case text != "":
		token, err = mesh.ParseToken(text)
	default:
		err = fault.Hint(fault.Inputf("a control plane elsewhere needs --admin-token-file or $AGENTBOX_MESH_TOKEN"),
			"make a token on its machine with `agentbox mesh token create --admin`")
	}
	return admin.Remote(address, token), err
}
