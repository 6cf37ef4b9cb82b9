// Package doctorcmd is `agentbox doctor`, which runs the proofs of package
// conformance on the user's machine.
package doctorcmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/provider/local"
)

type doctor struct {
	con        *console.Console
	provider   string
	json, hold bool
	docker     bool
}

// Commands returns doctor.
func Commands(con *console.Console) []*cobra.Command {
	d := &doctor{con: con}
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Prove on this machine that sandboxes keep their promises",
		Long: `Doctor starts sandboxes and really tries to break each of their promises. A check
that could not be tried is unproven, never a pass. Each one that did not hold
comes with a remedy, and the exit status is 0 only if all held.

Your own sandboxes, policy and secrets are not touched.`,
		Example: `  agentbox doctor
  agentbox doctor --provider docker --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return d.run(cmd.Context()) },
	}
	options.AddProvider(cmd.Flags(), &d.provider)
	cmd.Flags().BoolVar(&d.json, "json", false, "print the report as JSON")
	cmd.Flags().BoolVar(&d.docker, "docker", false, "try sandboxes that have a Docker engine inside")
	cmd.Flags().BoolVar(&d.hold, "hold", false, "be the owner that a proof kills")
	cmd.Flags().Lookup("hold").Hidden = true
	return []*cobra.Command{cmd}
}

func (d *doctor) run(ctx context.Context) error {
	provider, err := options.Provider(ctx, d.con, d.provider)
	if errors.Is(err, agentbox.ErrUnavailable) {
		return fault.Exit(fault.StatusNo, err)
	} else if err != nil {
		return err
	}
	subject := conformance.Subject{Provider: provider, Docker: d.docker, Progress: d.con.Progress}
	if d.hold {
		return conformance.Hold(ctx, subject)
	}
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find this program: %w", err)
	}
	subject.Owner = func() *exec.Cmd { return exec.Command(self, "doctor", "--hold", "--provider", provider.Name()) }
	page := page{out: d.con.Out}
	if !d.json {
		subject.Proved = func(proof conformance.Proof) {
			if ctx.Err() == nil {
				page.proof(proof)
			}
		}
	}

	report := conformance.Prove(ctx, subject)
	var inside *users
	if provider.Name() == local.Name {
		inside = findUsers(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case d.json:
		err = d.con.JSON(struct {
			conformance.Report
			Users *users `json:"users,omitempty"`
		}{report, inside})
	default:
		if inside != nil {
			page.users(inside)
		}
		err = page.summary(report)
	}
	if err == nil && report.Status != conformance.Held {
		return fault.Exit(fault.StatusNo, nil)
	}
	return err
}
