package sandboxcmd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// A listing is all that may be shown of a sandbox.
type listing struct {
	Name     string             `json:"name"`
	Status   string             `json:"status"` // running, starting, stopped or broken
	Error    string             `json:"error,omitempty"`
	Workload string             `json:"workload"`
	Provider string             `json:"provider"`
	Folders  []workspace.Folder `json:"folders"`
	Clone    bool               `json:"clone"`
	Kits     []workload.Kit     `json:"kits"`
	Skipped  []string           `json:"skipped,omitempty"`
	Created  time.Time          `json:"created,omitzero"`
	// Lease is there while the sandbox runs.
	Lease *agentbox.LeaseInfo `json:"lease,omitempty"`
}

func lsCommand(con *console.Console) *cobra.Command {
	var asJSON, quiet bool
	var where server
	cmd := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List the kept sandboxes", Example: "  agentbox ls --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if where != "" {
				return where.list(cmd.Context(), con, asJSON, quiet)
			}
			boxes, err := sandbox.All()
			if err != nil {
				return err
			}
			listings := make([]listing, len(boxes))
			var group errgroup.Group
			group.SetLimit(32)
			for i, b := range boxes {
				group.Go(func() error { listings[i] = describe(cmd.Context(), b); return nil })
			}
			_ = group.Wait()
			if asJSON {
				return con.JSON(listings)
			}
			rows := [][]string{{"NAME", "WORKLOAD", "STATUS", "PROVIDER", "FOLDERS"}}
			if quiet {
				rows = nil
			}
			for _, l := range listings {
				if row := l.row(); quiet {
					rows = append(rows, row[:1])
				} else {
					rows = append(rows, row)
				}
			}
			return con.Table(rows)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "print only the names")
	where.addFlag(cmd.Flags())
	return cmd
}

func describe(ctx context.Context, b sandbox.Box) listing {
	l := listing{Name: b.Name, Status: "stopped", Folders: []workspace.Folder{}, Kits: []workload.Kit{}}
	r, err := b.Load()
	if err != nil {
		l.Status, l.Error = "broken", err.Error()
		return l
	}
	l.Provider, l.Clone, l.Created = r.Provider, r.Cloned != "", r.Created
	l.Folders, l.Kits = append(l.Folders, r.Folders...), append(l.Kits, r.Plan.Kits...)
	if len(l.Kits) > 0 {
		l.Workload = l.Kits[0].Name
	}
	for _, skipped := range r.Plan.Skipped() {
		l.Skipped = append(l.Skipped, skipped.String())
	}
	if r.Removing {
		l.Status, l.Error = "broken", "it is half removed"
	} else if supervisor.Running(b) {
		l.Status = "starting"
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if client, err := supervisor.Dial(ctx, b, supervisor.WhileUsed); err == nil {
			l.Status, l.Lease = "running", new(client.Info())
			client.Close()
		}
	}
	return l
}

func (l listing) row() []string {
	status := l.Status
	if l.Lease != nil {
		status = fmt.Sprintf("running, %s left", timeLeft(l.Lease.Deadline))
	}
	var folders []string
	for _, folder := range l.Folders {
		folders = append(folders, folder.String())
	}
	if l.Clone {
		folders[0] += " (clone)"
	}
	return []string{l.Name, l.Workload, status, l.Provider, strings.Join(folders, ", ")}
}

func timeLeft(deadline time.Time) string {
	left := time.Until(deadline)
	if left > 2*time.Minute {
		return strings.TrimSuffix(left.Round(time.Minute).String(), "0s")
	}
	return left.Round(time.Second).String()
}
