//go:build integration

package corpus

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// The targets for the samples' real time, as shares of their virtual time. A miss is reported, and fails no test.
const totalTarget, eachTarget = 0.5, 1.5

// A row is what was found of one program.
type row struct {
	program
	idle, busy tally
	regression string
	virtual    time.Duration
}

type tally struct {
	replays int
	// passes has the real time of each replay that passed.
	passes []time.Duration
}

func (t tally) String() string { return fmt.Sprintf("%d of %d", len(t.passes), t.replays) }

func (t tally) median() time.Duration {
	sorted := slices.Sorted(slices.Values(t.passes))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// table returns the results in Markdown.
func table(rows []*row) string {
	var (
		b                strings.Builder
		samples, timed   int
		virtual, elapsed float64
		slow             []string
	)
	b.WriteString("| Program | Kind | Idle | Busy | Regression caught at | Virtual s | Real s | Ratio |\n|---|---|---|---|---|---|---|---|\n")
	for _, r := range rows {
		if r.sample {
			samples++
		}
		fmt.Fprintf(&b, "| %s | %s | %s | %s | %s |", r.name, r.kind, r.idle, r.busy, r.regression)
		if len(r.idle.passes) == 0 {
			b.WriteString(" | | |\n")
			continue
		}
		itsVirtual, itsElapsed := r.virtual.Seconds(), r.idle.median().Seconds()
		fmt.Fprintf(&b, " %.1f | %.1f | %.2f |\n", itsVirtual, itsElapsed, itsElapsed/itsVirtual)
		if r.sample {
			timed, virtual, elapsed = timed+1, virtual+itsVirtual, elapsed+itsElapsed
			if itsElapsed > eachTarget*itsVirtual {
				slow = append(slow, r.name)
			}
		}
	}
	if timed == 0 {
		return b.String()
	}
	total, each := "met", "met"
	if elapsed > totalTarget*virtual {
		total = "**missed**"
	}
	if len(slow) > 0 {
		each = "**missed** by " + strings.Join(slow, ", ")
	}
	fmt.Fprintf(&b, "\n%d of %d samples were timed: %.1f real s for %.1f virtual s, a ratio of %.2f.\n", timed, samples, elapsed, virtual, elapsed/virtual)
	fmt.Fprintf(&b, "At most %v in all: %s. At most %v for each: %s.\n", totalTarget, total, eachTarget, each)
	return b.String()
}

func TestTableReportsMisses(t *testing.T) {
	const s = time.Second
	got := table([]*row{
		{program: program{name: "slow", sample: true}, idle: tally{4, []time.Duration{30 * s, 15 * s, 16 * s}}, virtual: 10 * s},
		{program: program{name: "quick", sample: true}, idle: tally{1, []time.Duration{4 * s}}, virtual: 20 * s},
		{program: program{name: "broken", sample: true}},
		{program: program{name: "ours"}, idle: tally{1, []time.Duration{90 * s}}, virtual: s},
	})
	for _, want := range []string{
		"| 3 of 4 |", "| 10.0 | 16.0 | 1.60 |", "2 of 3 samples were timed: 20.0 real s for 30.0 virtual s",
		"in all: **missed**", "for each: **missed** by slow.",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("the table lacks %q:\n%s", want, got)
		}
	}
}
