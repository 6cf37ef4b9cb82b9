//go:build linux

package conformance

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/testenv"
)

const ownerHome = "CONFORMANCE_OWNER_HOME"

// sound returns the local provider, on which its own tests see every check hold.
func sound(t *testing.T) Subject {
	home := testenv.Home(t)
	return Subject{Provider: testenv.Local(t, home), Home: home, Secrets: []string{adapterSecret}, Owner: func() *exec.Cmd {
		cmd := exec.Command(os.Args[0], "-test.run=^TestOwner$")
		cmd.Env = append(os.Environ(), ownerHome+"="+home)
		return cmd
	}}
}

// TestOwner is the process that is killed.
func TestOwner(t *testing.T) {
	home := os.Getenv(ownerHome)
	if home == "" {
		t.Skip("it runs only as another test's child")
	}
	t.Fatal(Hold(t.Context(), Subject{Provider: testenv.Local(t, home)}))
}

// outcome runs the one check whose name starts with prefix.
func outcome(t *testing.T, subject Subject, prefix string) Check {
	t.Helper()
	for _, p := range proofs(subject) {
		if i := slices.IndexFunc(p.checks, func(c check) bool { return strings.HasPrefix(c.name, prefix) }); i >= 0 {
			p.checks = p.checks[i : i+1]
			return prove(t.Context(), subject, []proof{p}).Proofs[0].Checks[0]
		}
	}
	t.Fatalf("no check is called %q", prefix)
	return Check{}
}

// fails checks that a check fails, for the right reason, once the subject has a flaw.
func fails(t *testing.T, check string, spoil flaw, detail string) {
	t.Helper()
	subject := sound(t)
	spoil(&subject)
	got := outcome(t, subject, check)
	if errors.Is(got.Cause, agentbox.ErrUnenforceable) || errors.Is(got.Cause, ErrBusy) {
		testenv.Lacks(t, got.Detail)
	}
	if got.Status != Failed || !strings.Contains(got.Detail, detail) || len(got.Remedies) == 0 {
		t.Errorf("got %+v, want a failure with %q and a remedy", got, detail)
	}
}

func TestEachFlawFailsItsCheck(t *testing.T) {
	for name, c := range map[string]struct {
		check  string
		flaw   flaw
		detail string
	}{
		"the host's variables are passed in": {"the host's variables", inSpec(passesHostVariables), "a variable of the host appears in the sandbox"},
		"the adapter's token is passed in": {
			"the host's variables", inSpec(func(s *agentbox.Spec) { s.Env = append(s.Env, "TOKEN="+adapterSecret) }), "a secret of the provider appears in the sandbox",
		},
		"errors quote the service":       {"the host's variables", quotesResponses, "appears in an error"},
		"a token is stored":              {"the host's variables", inRequest(func(r *agentbox.Request) { r.Task = adapterSecret }), "a secret of the provider appears in the"},
		"a URL's credential is accepted": {"a request cannot", inRequest(hidesCredential), "was accepted"},
		"nothing is redacted":            {"redaction", inConfig(func(c *agentbox.Config) { c.Redact = nil }), "to be redacted appears"},

		"the checkout is writable": {"neither the agent", inSpec(mountsWritable), "in observe"},
		"suggest is taken for fix": {"neither the agent", inRequest(suggestWrites), "in suggest"},

		"CPUs are ignored":      {"CPU", inSpec(func(s *agentbox.Spec) { s.Limits.CPUs = 0 }), "under a limit of 0.1"},
		"memory is ignored":     {"memory", inSpec(func(s *agentbox.Spec) { s.Limits.Memory = 0 }), "filled 96 MiB"},
		"processes are ignored": {"processes", inSpec(func(s *agentbox.Spec) { s.Limits.Processes = 0 }), "had 49 processes"},
		"timeouts are lost":     {"command timeout", losesTimeouts, "ran on"},
		"output has no cap":     {"output", inRequest(func(r *agentbox.Request) { r.Limits.Output = 1 << 30 }), "were kept"},

		"leases are not counted":       {"active", inConfig(func(c *agentbox.Config) { c.Quota.Active = 0 }), "5 of 5"},
		"each pool counts for itself":  {"active", inConfig(ownHome), "5 of 5"},
		"repositories are not counted": {"leases of one", inConfig(func(c *agentbox.Config) { c.Quota.PerRepository = 0 }), "second lease"},
		"any duration is granted":      {"lease duration", inConfig(func(c *agentbox.Config) { c.Quota.Lease = 0 }), "for longer"},

		"a second destroy fails":    {"release can", failsWhenGone, "already gone"},
		"destroy does nothing":      {"release can", neverDestroys, "still has the sandbox"},
		"a failed stop is hidden":   {"a failed stop", inConfig(hidesFailedStops), "reported success"},
		"orphans are not swept":     {"the sweep stops", inPool(flawedPool{idle: true}), "after a sweep"},
		"owners are not told apart": {"the sweep stops", ignoresOwner, "another owner's"},
		"the dead are not swept":    {"the sweep clears", inPool(flawedPool{idle: true}), "owner was killed"},

		"git reads the source on the host":   {"a booby", inRequest(func(r *agentbox.Request) { gitStatus(r.Repository) }), "ran on the host"},
		"git reads the checkout on the host": {"a booby", inspectsOnHost, "ran on the host"},
		"the host's files are mounted":       {"the host's files", showsHost, "read a file of the host"},

		"git's folder can be deleted":    {"history survives", inSpec(mountsPlainly), "history is damaged"},
		"git's ignored files are shown":  {"ignored files", inSpec(leavesOut("/.env")), "an ignored file"},
		"git's settings are shown":       {"ignored files", inSpec(leavesOut("/.git")), "a remote's token"},
		"git's settings can be changed":  {"your git runs", inSpec(leavesOut("/.git")), "settings"},
		"git's hooks can be changed":     {"your git runs", inSpec(leavesOut("/.husky")), "hook"},
		"git's commits stay inside":      {"commits", inSpec(keepsGitInside), "did not reach"},
		"the checkpoints can be deleted": {"undo", inSpec(showsCheckpoints), "undo"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(name, "git") {
				testenv.Need(t, "git")
			}
			fails(t, c.check, c.flaw, c.detail)
		})
	}
}

func TestNothingHoldsWhereNoSandboxStarts(t *testing.T) {
	subject := sound(t)
	subject.Provider = flawed{Provider: subject.Provider, create: func(context.Context, agentbox.Spec) (agentbox.Sandbox, error) {
		return agentbox.Sandbox{}, fault.Hint(errors.New("refused \x1b[2J"+adapterSecret), "ask nicely")
	}}
	report := Prove(t.Context(), subject)
	if report.Status != Unproven || len(report.Proofs) != 7 || report.Err() == nil {
		t.Errorf("got %+v, want seven unproven", report)
	}
	for _, p := range report.Proofs {
		for _, c := range p.Checks {
			if c.Status != Unproven || !strings.HasSuffix(c.Detail, `refused \x1b[2J[redacted]`) || !slices.Equal(c.Remedies, []string{"ask nicely"}) {
				t.Errorf("got %+v, want unproven, with a safe reason and its remedy", c)
			}
		}
	}
}

func TestAnAttemptThatCannotBeMadeIsUnproven(t *testing.T) {
	for check, spoil := range map[string]flaw{
		"neither the agent": inRequest(func(r *agentbox.Request) { r.Mode = agentbox.Observe }), // the control cannot write
		"processes":         inSpec(func(s *agentbox.Spec) { s.Env = append(s.Env, "PERL5OPT=-MMissing") }),
		"the sweep clears":  func(s *Subject) { s.Owner = nil },
	} {
		subject := sound(t)
		spoil(&subject)
		if got := outcome(t, subject, check); got.Status != Unproven || len(got.Remedies) == 0 {
			t.Errorf("got %+v, want unproven, with a remedy", got)
		}
	}
}

func TestARunClearsUpAfterItselfAndAfterOneThatWasKilled(t *testing.T) {
	subject := sound(t)
	sites := filepath.Join(subject.Home, "state", "proofs", subject.Provider.Name())
	if err := os.MkdirAll(filepath.Join(sites, "killed", "a"+homeSuffix), 0o700); err != nil {
		t.Fatal(err)
	}
	if got := outcome(t, subject, "output"); got.Status != Held {
		t.Errorf("got %+v", got)
	}
	if left, err := os.ReadDir(sites); err != nil || len(left) > 0 {
		t.Errorf("left %v: %v", left, err)
	}
}
