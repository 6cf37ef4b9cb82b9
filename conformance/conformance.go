// Package conformance proves that a provider, and the pool above it, keep the
// promises of package agentbox. Each proof really tries to break its promise,
// beside a control that shows the attempt would otherwise have worked.
//
// [Prove] returns a report, so it serves both `agentbox doctor` and tests; in a
// test, call it through package providertest. It works in private homes with
// its own fixtures, and touches none of the user's sandboxes, policy or secrets.
package conformance

import (
	"context"
	"os/exec"
	"sync"
	"time"

	"github.com/agentbox/agentbox"
)

// A Subject is what the proofs are about. Only Provider is required.
type Subject struct {
	Provider agentbox.Provider
	// Secrets are the canaries planted in the provider's settings and in its
	// service's responses. They must show up nowhere.
	Secrets []string
	// Owner returns a command that calls [Hold] with this same subject, and
	// that the proofs will kill. Without it, one check stays unproven.
	Owner func() *exec.Cmd
	// Open returns a pool that is set up as the config says, in the place of
	// [agentbox.NewPool]: the client of a server that it starts, say.
	Open func(agentbox.Config) (Pool, error)
	// Docker gives every sandbox of the proofs a Docker engine of its own.
	Docker bool
	// Parallel runs the proofs at once, for a provider that mostly waits.
	Parallel bool

	// Home is where the images are, in the place of $AGENTBOX_HOME.
	Home string
	// Progress is told of the building of the image, and Proved of each result.
	Progress func(agentbox.Progress)
	Proved   func(Proof)
}

// A Pool is what the proofs need of an [agentbox.Pool].
type Pool interface {
	Acquire(context.Context, agentbox.Request) (*agentbox.Lease, error)
	Leases(context.Context) ([]agentbox.LeaseInfo, error)
	Sweep(context.Context) error
	Close() error
}

func (s Subject) open(config agentbox.Config) (Pool, error) {
	if s.Open != nil {
		return s.Open(config)
	}
	return agentbox.NewPool(config)
}

type proof struct {
	name, claim string
	checks      []check
}

// A check is one attempt to break a promise.
type check struct {
	name   string
	remedy string // for when it fails
	// try returns nil if the promise held, and an error from [violated] if it
	// did not. Any other error means that the attempt could not be made.
	try func(context.Context, *trial) error
}

func proofs(subject Subject) []proof {
	all := []proof{
		{"credentials", "No credential reaches a sandbox, a result or a record", append(credentialChecks(), secretChecks()...)},
		{"read-only", "In observe and suggest the checkout is read-only", readOnlyChecks()},
		{"network", "Network policy is applied", networkChecks()},
		{"limits", "Limits and quotas hold", append(limitChecks(), quotaChecks()...)},
		{"release", "Nothing outlives its lease", releaseChecks()},
		{"runner", "The checkout is reached only through Runner", runnerChecks()},
	}
	// Only this process's own pool can show a sandbox a folder of this machine.
	if subject.Provider.Capabilities().WritableMounts && subject.Open == nil {
		all = append(all, proof{"live-folder", "A live folder is safe, and what is done in it can be undone", liveChecks()})
	}
	return all
}

// Prove runs the proofs, one check after another: six, and a seventh if the provider has
// writable mounts. While it runs, the process's environment has one more variable, a canary.
func Prove(ctx context.Context, subject Subject) Report { return prove(ctx, subject, proofs(subject)) }

func prove(ctx context.Context, subject Subject, proofs []proof) Report {
	report := Report{Provider: subject.Provider.Name(), Status: Held}
	site, unready := openSite(ctx, subject)
	if unready == nil {
		defer site.close()
	}
	results := make([]func() Proof, len(proofs))
	for i, p := range proofs {
		results[i] = sync.OnceValue(func() Proof {
			result := Proof{Number: i + 1, Name: p.name, Claim: p.claim, Status: Held}
			for _, c := range p.checks {
				began, err := time.Now(), unready
				if err == nil {
					err = site.attempt(ctx, c)
				}
				outcome := subject.judge(c, err)
				outcome.Duration = time.Since(began)
				result.add(outcome)
			}
			return result
		})
		if subject.Parallel {
			go results[i]()
		}
	}
	for _, await := range results {
		result := await()
		report.Proofs, report.Status = append(report.Proofs, result), worse(report.Status, result.Status)
		if subject.Proved != nil {
			subject.Proved(result)
		}
	}
	return report
}
