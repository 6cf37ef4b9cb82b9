package doctorcmd

import (
	"context"
	"errors"
	"fmt"

	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
)

// users says what the users of a new local sandbox are on this machine.
type users struct {
	Mode     string        `json:"mode"` // real or emulated
	Range    idrange.Range `json:"range,omitzero"`
	Reason   string        `json:"reason,omitempty"`
	Remedies []string      `json:"remedies,omitempty"`
}

// findUsers returns nil if no sandbox can start, which the proofs report.
func findUsers(ctx context.Context) *users {
	emulated := func(reason error) *users {
		return &users{Mode: "emulated", Reason: reason.Error(), Remedies: fault.Hints(reason)}
	}
	if err := idrange.Emulated(); err != nil {
		return emulated(err)
	}
	ids, err := idrange.Find()
	if err != nil {
		return emulated(err)
	}
	program, err := home.Program("agentbox-guest")
	if err != nil {
		return nil
	}
	if err := owners.Check(ctx, idrange.Helper{Program: program, Range: ids}); errors.Is(err, idrange.ErrNotMapped) {
		return emulated(err)
	} else if err != nil {
		return nil
	}
	return &users{Mode: "real", Range: ids}
}

func (p *page) users(u *users) {
	if u.Reason == "" {
		fmt.Fprintf(p.out, "\nUsers in a sandbox are real, with this machine's %s.\n", u.Range)
		return
	}
	fmt.Fprintf(p.out, "\nUsers in a sandbox are emulated, because %s.\n"+
		"   Packages install and services run, but permissions do not keep one user from another's files,\n"+
		"   root's file operations are slower and a signal can interrupt them, and --docker is refused.\n"+
		"   For real users:\n", u.Reason)
	for _, remedy := range u.Remedies {
		fmt.Fprintf(p.out, "   remedy: %s\n", remedy)
	}
}
