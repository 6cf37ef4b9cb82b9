//go:build linux

package doctorcmd

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/conformance"
	"github.com/agentbox/agentbox/internal/testenv"
)

func runDoctor(t *testing.T, env []string, args ...string) (stdout string, status int) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "cmd/agentbox"), append([]string{"doctor"}, args...)...)
	cmd.Env = append(append(os.Environ(), "AGENTBOX_HOME="+testenv.Home(t)), env...)
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(out), cmd.ProcessState.ExitCode()
}

func TestDoctorSucceedsOnlyIfEveryProofHolds(t *testing.T) {
	out, status := runDoctor(t, nil, "--provider", "local", "--json")
	var report conformance.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Proofs) != 7 {
		t.Fatalf("%v: %s", err, out)
	}
	if (status == 0) != (report.Err() == nil) {
		t.Errorf("exit status %d for %v", status, report.Err())
	}
	for _, proof := range report.Proofs {
		// Not every machine gives this user cgroups.
		if proof.Status == conformance.Failed || proof.Status == conformance.Unproven && proof.Name != "limits" {
			t.Errorf("%+v", proof)
		}
	}
}

func TestDoctorSaysOnceWhyNoSandboxStarts(t *testing.T) {
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "agentbox-guest"), []byte("not a program"), 0o755); err != nil {
		t.Fatal(err)
	}
	out, status := runDoctor(t, []string{"AGENTBOX_BIN=" + bin}, "--provider", "local")
	if status != 1 || strings.Count(out, "exec format error") != 1 || !strings.Contains(out, "0 held, 0 failed and 7 stayed unproven") {
		t.Errorf("exit status %d:\n%s", status, out)
	}
}

func TestPageGivesTheReasonAndRemedyOfEachFailure(t *testing.T) {
	proof := conformance.Proof{Number: 4, Claim: "Limits hold", Status: conformance.Failed, Checks: []conformance.Check{
		{Name: "CPU", Status: conformance.Held},
		{Name: "memory", Status: conformance.Failed, Detail: "too much\nby far", Remedies: []string{"one", "two"}},
	}}
	var out strings.Builder
	p := page{out: &out}
	p.proof(proof)
	if err := p.summary(conformance.Report{Provider: "local", Status: conformance.Failed, Proofs: []conformance.Proof{proof}}); err != nil {
		t.Fatal(err)
	}
	const want = `4. Limits hold
   held      CPU
   FAILED    memory
             too much
             by far
             remedy: one
             remedy: two

Of 1 proofs, 0 held, 1 failed and 0 stayed unproven with the local provider.
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
