// Package providertest holds a provider to its contract from a Go test:
//
//	func TestProofs(t *testing.T)   { providertest.Proofs(t, conformance.Subject{Provider: open(t)}) }
//	func TestContract(t *testing.T) { providertest.Contract(t, open(t)) }
//
// What this machine cannot enforce is skipped with the reason, unless the
// variable CI is "true". Images come from the user's agentbox home.
package providertest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/conformance"
)

const ownerVariable = "AGENTBOX_PROOF_OWNER"

// Proofs runs the proofs, and reports each check as a subtest.
//
// One check needs a second process to kill. Unless the subject names one, that
// is the calling test, run again up to this call. Its provider must see the
// same sandboxes, so pass on where they are with t.Setenv, and see [Rerun].
func Proofs(t *testing.T, subject conformance.Subject) {
	t.Helper()
	if Rerun() {
		t.Fatalf("the owner was not killed: %v", conformance.Hold(t.Context(), subject))
	}
	if subject.Owner == nil {
		litter := t.TempDir() // the second process cannot clear up after itself
		subject.Owner = func() *exec.Cmd {
			cmd := exec.Command(os.Args[0], "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
			cmd.Env = append(os.Environ(), ownerVariable+"=1", "TMPDIR="+litter)
			return cmd
		}
	}
	subject.Proved = func(proof conformance.Proof) {
		for _, check := range proof.Checks {
			t.Run(proof.Name+"/"+check.Name, func(t *testing.T) {
				if check.Name == "processes" && !subject.Provider.Capabilities().ProcessLimit {
					wantRefusal(t, check.Cause, agentbox.ErrUnenforceable)
					return
				}
				if check.Status == conformance.Unproven {
					skipIfBeyondMachine(t, check.Cause)
				}
				if check.Status != conformance.Held {
					t.Errorf("%s: %s\n%s", check.Status, check.Detail, strings.Join(check.Remedies, "\n"))
				}
			})
		}
	}
	conformance.Prove(t.Context(), subject)
}

// Rerun reports whether this is the second process of [Proofs], which should
// use the engine and the folders of the first instead of making its own.
func Rerun() bool { return os.Getenv(ownerVariable) != "" }

func wantRefusal(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) || len(agentbox.Hints(got)) == 0 {
		t.Errorf("asking for a capability that is not stated gave %v, want %q and a hint", got, want)
	}
}

func skipIfBeyondMachine(t *testing.T, err error) {
	t.Helper()
	if os.Getenv("CI") != "true" && (errors.Is(err, agentbox.ErrUnenforceable) || errors.Is(err, conformance.ErrBusy)) {
		t.Skipf("unproven: %v", err)
	}
}

// Contract checks what the documentation of [agentbox.Runner] and
// [agentbox.Provider] promises beyond the proofs: how commands, files and
// mounts behave, and how the workload is confined. Each of the provider's
// [agentbox.Capabilities] must work if it is stated, and be refused if not.
func Contract(t *testing.T, provider agentbox.Provider) {
	pool, err := agentbox.NewPool(agentbox.Config{Provider: provider})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := pool.Close(); err != nil {
			t.Error(err)
		}
	})
	shared := box{T: t, pool: pool, provider: provider}.lease(agentbox.Request{})
	for _, group := range []struct {
		name    string
		clauses []clause
	}{
		{"commands", commandClauses()},
		{"killing", killClauses()},
		{"limits", limitClauses()},
		{"files", fileClauses()},
		{"writes", writeClauses()},
		{"mounts", mountClauses()},
		{"kept", keptClauses()},
		{"checkpoints", checkpointClauses()},
		{"isolation", isolationClauses()},
	} {
		for _, c := range group.clauses {
			t.Run(group.name+"/"+c.name, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), clauseTimeout)
				defer cancel()
				b := shared
				b.T, b.ctx = t, ctx
				c.test(b)
			})
		}
	}
}
