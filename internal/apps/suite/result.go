package suite

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

// Status is the outcome of one test.
type Status string

// The statuses of a test.
const (
	Passed  Status = "passed"
	Updated Status = "updated" // it differed, and that was accepted
	Failed  Status = "failed"  // every replay failed
	Flaky   Status = "flaky"   // some replays passed and some did not
	Broken  Status = "broken"  // it could not be replayed
)

// statuses has the order in which they are reported.
var statuses = []Status{Failed, Flaky, Broken, Updated, Passed}

// Fails reports whether the status fails the suite.
func (s Status) Fails() bool { return s != Passed && s != Updated }

// A Summary is the outcome of a suite.
type Summary struct {
	SchemaVersion string    `json:"schema_version"`
	Passed        bool      `json:"passed"`
	StartedAt     time.Time `json:"started_at"`
	FinishedAt    time.Time `json:"finished_at"`
	// Page is where the HTML page was written.
	Page  string   `json:"page,omitempty"`
	Tests []Result `json:"tests"`
}

// A Result is the outcome of all the replays of one test.
type Result struct {
	Name   string `json:"name"`
	Status Status `json:"status"`
	// Reason says why the test did not pass, and Hints what to do about it.
	Reason  string   `json:"reason,omitempty"`
	Hints   []string `json:"hints,omitempty"`
	Replays int      `json:"replays"`
	Passes  int      `json:"passes"`
	// Seconds is the time of all its replays together.
	Seconds float64 `json:"seconds"`
	// Report is that of the first replay that failed, or else of the first that passed.
	Report *trace.Report `json:"report,omitempty"`

	advice string // what to do about Report
	err    error  // the first error that stopped a replay
}

// An attempt is a replay that has ended, and what to do if it failed.
type attempt struct {
	report *trace.Report
	advice string
}

// add counts one replay. It returns the report that is no longer needed, if any.
func (r *Result) add(a attempt, err error, took time.Duration) (unused *trace.Report) {
	r.Replays++
	r.Seconds += took.Seconds()
	switch {
	case err != nil && r.err == nil:
		r.err = err
	case err != nil:
	case r.Report == nil || r.Report.Passed && !a.report.Passed:
		r.Report, r.advice, unused = a.report, a.advice, r.Report
	default:
		unused = a.report
	}
	if err == nil && a.report.Passed {
		r.Passes++
	}
	r.conclude()
	return unused
}

func (r *Result) conclude() {
	switch {
	case r.Report != nil && !r.Report.Passed:
		r.Status, r.Reason, r.Hints = Failed, r.Report.Failure(), nil
		if r.advice != "" && r.Passes == 0 {
			r.Hints = []string{r.advice}
		}
	case r.err != nil:
		r.Status, r.Reason, r.Hints = Broken, r.err.Error(), fault.Hints(r.err)
	case r.Report.Updated():
		r.Status = Updated
	default:
		r.Status = Passed
	}
	if r.Status.Fails() && r.Passes > 0 {
		r.Status = Flaky
	}
}

// Tally says how many of the replays passed, or returns "" if there was only one.
func (r Result) Tally() string {
	if r.Replays == 1 {
		return ""
	}
	return fmt.Sprintf("%d of %d replays passed", r.Passes, r.Replays)
}

// Totals counts the tests by status, as in "1 failed, 4 passed".
func (s *Summary) Totals() string {
	counts := map[Status]int{}
	for _, r := range s.Tests {
		counts[r.Status]++
	}
	var parts []string
	for _, status := range statuses {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[status], status))
		}
	}
	return strings.Join(parts, ", ")
}

// ExitStatus is 1 if a test failed or is flaky, and otherwise that of the first broken one.
func (s *Summary) ExitStatus() int {
	if slices.ContainsFunc(s.Tests, func(r Result) bool { return r.Status == Failed || r.Status == Flaky }) {
		return fault.StatusNo
	}
	if i := slices.IndexFunc(s.Tests, func(r Result) bool { return r.Status == Broken }); i >= 0 {
		return fault.Status(s.Tests[i].err)
	}
	return 0
}

// JUnit returns the summary as JUnit XML, with a suite for each test.
func (s *Summary) JUnit() ([]byte, error) {
	runs := make([]replay.JUnitRun, len(s.Tests))
	for i, r := range s.Tests {
		runs[i] = replay.JUnitRun{Name: r.Name, Report: r.Report, Err: r.err}
		if r.Status == Flaky {
			runs[i].Flake = "flaky: " + r.Tally()
		}
	}
	return replay.JUnit(runs...)
}
