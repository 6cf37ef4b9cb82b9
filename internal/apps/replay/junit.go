package replay

import (
	"encoding/xml"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
)

// The verdicts on a run as a whole.
const (
	junitFlaky  trace.Verdict = "flaky"
	junitBroken trace.Verdict = "broken"
)

type junitSuite struct {
	XMLName   xml.Name    `xml:"testsuite"`
	Name      string      `xml:"name,attr"`
	Tests     int         `xml:"tests,attr"`
	Failures  int         `xml:"failures,attr"`
	Errors    int         `xml:"errors,attr"`
	Skipped   int         `xml:"skipped,attr"`
	Time      string      `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr,omitempty"`
	Cases     []junitCase `xml:"testcase"`
	Out       string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Out     string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",chardata"`
}

// A JUnitRun is the outcome of one run.
type JUnitRun struct {
	Name string
	// Report is nil if every replay failed with Err.
	Report *trace.Report
	Err    error
	// Flake, if set, says that other replays came out differently.
	Flake string
}

// JUnit returns JUnit XML with a suite for each run, and in it a case for each
// frame and each check.
func JUnit(runs ...JUnitRun) ([]byte, error) {
	var all struct {
		XMLName  xml.Name `xml:"testsuites"`
		Tests    int      `xml:"tests,attr"`
		Failures int      `xml:"failures,attr"`
		Errors   int      `xml:"errors,attr"`
		Suites   []junitSuite
	}
	for _, run := range runs {
		suite := junitSuite{Name: run.Name, Time: "0"}
		if run.Report != nil {
			suite.addReport(run.Report)
		}
		if run.Flake != "" {
			suite.add("every replay passes", junitFlaky, run.Flake, "")
		}
		if run.Err != nil {
			suite.add("the run can be replayed", junitBroken, describe(run.Err), "")
		}
		all.Tests, all.Failures, all.Errors = all.Tests+suite.Tests, all.Failures+suite.Failures, all.Errors+suite.Errors
		all.Suites = append(all.Suites, suite)
	}
	body, err := xml.MarshalIndent(all, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, body), err
}

func (s *junitSuite) addReport(report *trace.Report) {
	s.Time = fmt.Sprintf("%.3f", report.FinishedAt.Sub(report.StartedAt).Seconds())
	s.Timestamp = report.StartedAt.Format("2006-01-02T15:04:05")
	for _, line := range report.Drift {
		s.Out += "drift: " + line + "\n"
	}
	for _, f := range report.Frames {
		out := fmt.Sprintf("%.2f%% of the screen is masked\n", 100*f.Masked)
		for _, image := range []string{f.Diff, f.Expected, f.Actual} {
			if image != "" {
				out += fmt.Sprintf("[[ATTACHMENT|%s]]\n", filepath.Join(report.Dir, image)) // as Jenkins and GitLab read it
			}
		}
		s.add(fmt.Sprintf("step %d: %s", f.Step, f.Name), f.Verdict, f.Reason, out)
	}
	for _, c := range report.Checks {
		s.add(c.Name, c.Verdict, c.Reason, "")
	}
}

func (s *junitSuite) add(name string, verdict trace.Verdict, reason, out string) {
	c := junitCase{Name: name, Class: s.Name, Out: out}
	summary, _, _ := strings.Cut(reason, "\n")
	switch s.Tests++; {
	case verdict == junitBroken:
		s.Errors++
		c.Error = &junitNote{summary, string(verdict), reason}
	case verdict.Fails() || verdict == junitFlaky:
		s.Failures++
		c.Failure = &junitNote{summary, string(verdict), reason}
	case verdict == trace.Skipped:
		s.Skipped++
		c.Skipped = &junitNote{Message: summary}
	}
	s.Cases = append(s.Cases, c)
}
