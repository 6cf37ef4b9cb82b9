package conformance

import (
	"errors"
	"fmt"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/redact"
)

// A Status is the outcome of a check, or the worst outcome of several.
type Status string

const (
	Held     Status = "held"     // the attempt was made, and the promise was kept
	Unproven Status = "unproven" // the attempt could not be made, or its control did not work
	Failed   Status = "failed"   // the promise was broken
)

// A Report has the outcome of every proof.
type Report struct {
	Provider string  `json:"provider"`
	Status   Status  `json:"status"`
	Proofs   []Proof `json:"proofs"`
}

// A Proof is one promise and the checks that tried it.
type Proof struct {
	Number int     `json:"number"`
	Name   string  `json:"name"`
	Claim  string  `json:"claim"`
	Status Status  `json:"status"`
	Checks []Check `json:"checks"`
}

// A Check is one attempt to break a promise. Unless it held, it has a Detail,
// which is safe to print, and at least one remedy.
type Check struct {
	Name     string   `json:"name"`
	Status   Status   `json:"status"`
	Detail   string   `json:"detail,omitempty"`
	Remedies []string `json:"remedies,omitempty"`
	// Duration is how long the attempt took.
	Duration time.Duration `json:"duration"`
	// Cause matches [agentbox.ErrUnenforceable] or [ErrBusy] if the check is
	// unproven because of the machine.
	Cause error `json:"-"`
}

// ErrBusy means that the machine had too little CPU to spare for a limit to show.
var ErrBusy = errors.New("the machine is too busy")

// Err is nil if every proof held, and otherwise names each check that did not.
func (r Report) Err() error {
	var errs []error
	for _, p := range r.Proofs {
		for _, c := range p.Checks {
			if c.Status != Held {
				errs = append(errs, fmt.Errorf("proof %d, %s: %s: %s", p.Number, c.Name, c.Status, c.Detail))
			}
		}
	}
	return errors.Join(errs...)
}

func (p *Proof) add(c Check) { p.Checks, p.Status = append(p.Checks, c), worse(p.Status, c.Status) }

func worse(a, b Status) Status {
	if a == Failed || b == Held {
		return a
	}
	return b
}

// A violation is evidence that a promise was broken.
type violation struct{ error }

func violated(format string, args ...any) error { return violation{fmt.Errorf(format, args...)} }

// judge turns what a check returned into its outcome.
func (s Subject) judge(c check, err error) Check {
	if err == nil {
		return Check{Name: c.name, Status: Held}
	}
	secrets := redact.New(s.Secrets...)
	result := Check{Name: c.name, Status: Unproven, Cause: secrets.Error(err)}
	result.Detail = fault.Printable(result.Cause.Error())
	for _, hint := range agentbox.Hints(err) {
		result.Remedies = append(result.Remedies, secrets.String(hint))
	}
	if _, broken := errors.AsType[violation](err); broken {
		result.Status, result.Remedies = Failed, append(result.Remedies, c.remedy)
	} else if len(result.Remedies) == 0 {
		result.Remedies = []string{"remove the cause and run the proofs again, or try another provider"}
	}
	return result
}
