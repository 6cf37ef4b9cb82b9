//go:build linux

package clock_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

var (
	noon  = time.Date(2031, 3, 4, 12, 0, 0, 0, time.UTC)
	usual = agentbox.Clock{Date: noon, Seed: 1}
)

// A fixture is a real sandbox whose desktop is on a virtual clock.
type fixture struct {
	*agentbox.Desktop
	t     *testing.T
	lease *agentbox.Lease
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func acquire(t *testing.T, network agentbox.Network) *agentbox.Lease {
	probe := agentbox.Mount{Source: testenv.Program(t, "internal/guest/clock/testdata/probe"), Target: "/usr/local/bin/probe"}
	return testenv.Acquire(t, nil, agentbox.Request{Image: agentbox.Image{Desktop: true}, Mounts: []agentbox.Mount{probe}, Network: network})
}

func startDesktop(t *testing.T, lease *agentbox.Lease, clock agentbox.Clock) (*agentbox.Desktop, error) {
	return lease.Runner().Desktop(t.Context(), agentbox.DesktopOptions{Width: 64, Height: 64, NoGL: true, Clock: &clock})
}

func newFixture(t *testing.T, clock agentbox.Clock) *fixture {
	lease := acquire(t, agentbox.Network{})
	desktop, err := startDesktop(t, lease, clock)
	must(t, err)
	return &fixture{desktop, t, lease}
}

func (w *fixture) look() agentbox.Observation {
	seen, err := w.Screenshot(w.t.Context())
	must(w.t, err)
	return seen
}

func (w *fixture) start(script string) *agentbox.Process {
	process, err := w.lease.Runner().Start(w.t.Context(), agentbox.Command{Args: []string{"bash", "-ec", script}, OnClock: true})
	must(w.t, err)
	return process
}

// run returns the output of a script, which must succeed within a virtual time.
func (w *fixture) run(limit time.Duration, script string) string {
	w.t.Helper()
	end := w.look().Instant + limit
	process := w.start(script)
	must(w.t, w.Advance(w.t.Context(), end))
	if !slices.Contains(w.look().Exited, process.ID()) {
		w.t.Fatalf("%s has not ended within %v", script, limit)
	}
	result, err := process.Wait()
	must(w.t, err)
	must(w.t, result.Err())
	return string(result.Stdout)
}

func TestEveryKindOfWaitLastsExactlyItsVirtualTime(t *testing.T) {
	t.Parallel()
	if out := newFixture(t, usual).run(time.Second, "probe checks"); strings.Count(out, "ok ") != 17 {
		t.Errorf("the probe says:\n%s", out)
	}
}

func TestTheSameSeedGivesTheSameRunAndAnotherOtherNumbers(t *testing.T) {
	t.Parallel()
	const script = `probe chance; echo bash $RANDOM; echo redirected $(head -c 8 </dev/urandom | od -x); probe race`
	first, again := newFixture(t, usual).run(time.Second, script), newFixture(t, usual).run(time.Second, script)
	if first != again {
		t.Errorf("two runs differ:\n%s\n%s", first, again)
	}
	other := newFixture(t, agentbox.Clock{Date: noon, Seed: 2}).run(time.Second, script)
	for line := range strings.Lines(first) {
		name, _, _ := strings.Cut(line, " ")
		if slices.Contains([]string{"getrandom", "device", "runtime", "uuid", "redirected"}, name) && strings.Contains(other, line) {
			t.Errorf("both seeds give %s", line)
		}
	}
	wanted := []string{"date 2031-03-04T12:00:00", "processors 1\n"}
	if flags, _ := os.ReadFile("/proc/cpuinfo"); strings.Contains(string(flags), "cpuid_fault") {
		wanted = append(wanted, "hardware-random false\n")
	}
	for _, want := range wanted {
		if !strings.Contains(first, want) {
			t.Errorf("%q is not in\n%s", want, first)
		}
	}
}

func TestAnotherProgramOrThreadChangesNobodysNumbers(t *testing.T) {
	t.Parallel()
	plain := newFixture(t, usual).run(time.Second, `probe chance | grep getrandom`)
	if rebuilt := newFixture(t, usual).run(time.Second, `date >&2; probe chance threaded | grep getrandom`); rebuilt != plain {
		t.Errorf("%s became %s", plain, rebuilt)
	}
}

func TestAThreadThatHoldsAMutexWheneverItBlocksStarvesNoOther(t *testing.T) {
	t.Parallel()
	newFixture(t, usual).run(time.Second, "probe starve")
}

func TestTimePassesOnlyWhenAskedToAndThenAtNoCost(t *testing.T) {
	t.Parallel()
	w := newFixture(t, usual)
	// In real time this would outlast the test's timeout.
	got := w.run(time.Hour, `date -Iseconds; date -Iseconds -r ~/.bashrc; sleep 1800; touch new; date -Iseconds -r new; timeout 5 sleep 9 || echo $?`)
	if want := "2031-03-04T12:00:00+00:00\n2031-03-03T12:00:00+00:00\n2031-03-04T12:30:00+00:00\n124\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if now := w.look().Instant; now != time.Hour {
		t.Errorf("the clock reads %v", now)
	}
}

func TestProgramsThatNeverBlockDoNotStopTheClock(t *testing.T) {
	t.Parallel()
	w := newFixture(t, usual)
	w.run(300*time.Millisecond, "probe spin-on-clock")
	w.run(100*time.Millisecond, "probe spin-on-flag")
	if notices := w.look().Notices; len(notices) != 1 || !strings.HasPrefix(notices[0], "probe waits in a busy loop") {
		t.Errorf("the notices are %q", notices)
	}
}

func TestALoopOfSystemCallsDoesNotStopTheClock(t *testing.T) {
	t.Parallel()
	w := newFixture(t, usual)
	w.run(100*time.Millisecond, "(sleep 0.02; touch /var/cache/flag) & until [ -f /var/cache/flag ]; do :; done")
	if notices := w.look().Notices; len(notices) != 1 || !strings.HasPrefix(notices[0], "bash works without resting") {
		t.Errorf("the notices are %q", notices)
	}
}

func TestAProgramThatHangsIsNamedAndCanBeKilled(t *testing.T) {
	t.Parallel()
	w := newFixture(t, usual)
	process := w.start("setsid probe hang & wait")
	must(t, w.Advance(t.Context(), 100*time.Millisecond))
	if notices := w.look().Notices; len(notices) != 1 || !strings.HasPrefix(notices[0], "probe computes without end, or hangs") {
		t.Errorf("the notices are %q", notices)
	}
	must(t, process.Kill(t.Context()))
	if left := testenv.Sh(t, w.lease.Runner(), "cat /proc/[0-9]*/comm"); strings.Contains(left, "probe") {
		t.Errorf("these are left:\n%s", left)
	}
}

func TestWhatIsAnsweredOffTheClockTakesNoTime(t *testing.T) {
	t.Parallel()
	const script = `getent hosts refused.test || echo no name; curl -sf http://refused.test || echo no page; sudo sh -c 'sleep 0.2; id -u'`
	if got := newFixture(t, usual).run(10*time.Millisecond, script); got != "no name\nno page\n0\n" {
		t.Errorf("got %q", got)
	}
}

func TestSeededNumbersNeverMeetANetwork(t *testing.T) {
	t.Parallel()
	for _, network := range []agentbox.Network{{Allow: []string{"example.test"}}, {Inherit: true}, {Ports: []string{"80"}}} {
		if _, err := startDesktop(t, acquire(t, network), usual); !errors.Is(err, agentbox.ErrNoVirtualTime) {
			t.Errorf("with %+v, the error is %v", network, err)
		}
	}
	err := newFixture(t, usual).lease.SetNetwork(t.Context(), agentbox.Network{Allow: []string{"example.test"}})
	if err == nil || !strings.Contains(err.Error(), "could be guessed") {
		t.Errorf("adding a rule later gives %v", err)
	}
}
