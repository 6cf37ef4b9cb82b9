package netcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
)

func portsCommand(con *console.Console) *cobra.Command {
	var (
		publish, unpublish []string
		asJSON             bool
	)
	cmd := &cobra.Command{
		Use:   "ports NAME",
		Short: "List, publish or withdraw a sandbox's ports",
		Long: `A port is written [[ADDRESS:]HOSTPORT:]PORT. By default it is published on a free
port of 127.0.0.1, and reaches a server on the sandbox's 127.0.0.1 or ::1.`,
		Example: "  agentbox ports claude-app --publish 8080:3000\n  agentbox ports claude-app --unpublish 3000",
		Args:    cobra.ExactArgs(1),
		RunE: withDirs(func(ctx context.Context, dirs home.Dirs, args []string) error {
			name := args[0]
			if publish != nil || unpublish != nil {
				running, _ := status(ctx, dirs, name)
				if err := changeSandbox(ctx, dirs, name, func(s *gateway.Settings) (err error) {
					s.Ports, err = changePorts(s.Ports, running.Ports, publish, unpublish)
					return err
				}); err != nil {
					return err
				}
			}
			running, err := status(ctx, dirs, name)
			if errors.Is(err, gateway.ErrNotRunning) {
				if running.Settings, err = readSandbox(ctx, dirs, name); err == nil {
					con.Notef("%s is stopped. Ports that it publishes when it starts: %v", name, running.Settings.Ports)
				}
				running.Ports = []gateway.Port{}
			}
			if err != nil {
				return err
			} else if asJSON {
				return con.JSON(running.Ports)
			}
			rows := [][]string{{"PORT", "ON THE HOST"}}
			for _, p := range running.Ports {
				rows = append(rows, []string{fmt.Sprint(p.Sandbox), p.Host.String()})
			}
			return con.Table(rows)
		}),
	}
	cmd.Flags().StringArrayVarP(&publish, "publish", "p", nil, "publish `PORT`")
	cmd.Flags().StringArrayVar(&unpublish, "unpublish", nil, "withdraw `PORT`, and cut its connections")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// changePorts edits a sandbox's list. A port can be withdrawn by the sandbox's
// number alone, or with the host's as it was asked for or as it is in open.
func changePorts(texts []string, open []gateway.Port, publish, unpublish []string) ([]string, error) {
	var ports []gateway.Port
	for _, text := range slices.Concat(texts, publish) {
		p, err := gateway.ParsePort(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(ports, p) {
			ports = append(ports, p)
		}
	}
	for _, text := range unpublish {
		named, err := gateway.ParsePort(text)
		if err != nil {
			return nil, err
		}
		before := len(ports)
		asked := slices.Contains(ports, named)
		ports = slices.DeleteFunc(ports, func(p gateway.Port) bool {
			return p.Sandbox == named.Sandbox && (named.Host.Port() == 0 || p == named || !asked && p.Host.Port() == 0 && slices.Contains(open, named))
		})
		if len(ports) == before {
			return nil, fault.Inputf("port %s is not published", text)
		}
	}
	texts = nil
	for _, p := range ports {
		texts = append(texts, p.String())
	}
	return texts, nil
}
