package session

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestAnyNetworkKeepsRealTime(t *testing.T) {
	home := testenv.Home(t)
	pool := testenv.Pool(t, agentbox.Config{Home: home})
	choose := func(timing Timing, network agentbox.Network, recorded *trace.Conditions) (trace.Conditions, error) {
		network.Inherit = true
		o := Options{Sandbox: Sandbox{Pool: pool, Request: agentbox.Request{Network: network}}, App: &App{Manifest: Manifest{Timing: timing}}, Conditions: recorded}
		return (&Session{options: o}).chooseConditions()
	}
	expect := func(timing Timing, network agentbox.Network, want trace.TimeMode) {
		t.Helper()
		if c, err := choose(timing, network, nil); err != nil || c.Time != want || (c.Reason == "") != c.Virtual() {
			t.Errorf("%+v with %+v gives %+v, %v", timing, network, c, err)
		}
	}
	allow := agentbox.Network{Allow: []string{"example.test"}}
	expect(Timing{}, agentbox.Network{Deny: []string{"example.test"}}, trace.VirtualTime)
	expect(Timing{}, allow, trace.RealTime)
	expect(Timing{}, agentbox.Network{Ports: []string{"80"}}, trace.RealTime)
	for _, recorded := range []*trace.Conditions{nil, {Time: trace.VirtualTime}} {
		if _, err := choose(Timing{Seed: "7"}, allow, recorded); fault.Status(err) != fault.StatusInput {
			t.Errorf("a seed with a network gives %v", err)
		}
	}

	must(t, os.MkdirAll(filepath.Join(home, "config"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, "config", "policy.txt"), []byte("version 1\nallow example.test\n"), 0o600))
	expect(Timing{}, agentbox.Network{}, trace.RealTime)
	expect(Timing{Mode: trace.VirtualTime}, agentbox.Network{}, trace.VirtualTime)
	s := &Session{Trace: &trace.Writer{Run: trace.Run{Conditions: trace.Conditions{Time: trace.VirtualTime, Release: "trixie"}}}}
	s.options.Request.Network.Inherit = true
	plan, err := sandbox.Prepare(t.Context(), sandbox.Host{}, pool, s.spec(&App{}))
	must(t, err)
	request, err := plan.Request()
	must(t, err)
	if reaches, _ := private.Of(pool).Reaches(request.Network); reaches || request.Image.Base != "agentbox/base:trixie" {
		t.Errorf("the request is %+v", request)
	}
}

func TestAProgramThatCannotBeTracedIsStartedAgainInRealTime(t *testing.T) {
	t.Parallel()
	probe, err := os.ReadFile(testenv.Program(t, "internal/guest/clock/testdata/probe"))
	must(t, err)
	s := start(t, map[string]string{
		ManifestFile: `{"command": "run", "gl": false, "screen": "320x200"}`,
		"probe":      string(probe), "run": "#!/bin/sh -e\n./probe trace\nexec ./mover",
	})
	do(t, s, action.Action{Type: action.Press, Keys: []string{"Right"}})
	if run := finish(t, s, nil); run.Status != trace.Succeeded || run.Conditions.Virtual() || run.Conditions.Reason != "probe traces other processes itself" {
		t.Errorf("the run is %+v", run.Run)
	}
}

func TestInVirtualTimeACrashEndsTheStepInWhichItHappens(t *testing.T) {
	t.Parallel()
	s := start(t, map[string]string{
		ManifestFile: `{"command": "run", "gl": false, "screen": "320x200"}`,
		"run":        "#!/bin/sh\n./mover & sleep 10; echo last words >&2; exit 3",
	})
	if step := do(t, s, action.Action{Type: action.Wait, MS: 8000}); step.After.Exited || step.After.Instant-step.Instant != 8500 {
		t.Errorf("the step is %+v, and led to %+v", step, step.After)
	}
	_, err := s.Do(t.Context(), trace.Step{Action: &action.Action{Type: action.Wait, MS: 1000}})
	if run := finish(t, s, err); !errors.Is(err, ErrCrashed) || !run.Steps[1].After.Exited || !strings.Contains(run.Message, "last words") {
		t.Errorf("the error is %v, and the run %+v", err, run.Run)
	}
}

func TestAZoneIsNamedWhereItCanBe(t *testing.T) {
	for minutes, want := range map[int][]string{
		0: nil, 9 * 60: {"TZ=Etc/GMT-9"}, -5 * 60: {"TZ=Etc/GMT+5"}, 5*60 + 30: {"TZ=Asia/Kolkata"}, -3*60 - 30: {"TZ=<-0330>+03:30"},
	} {
		if got := zoneVariable(time.Now().In(time.FixedZone("", 60*minutes))); !slices.Equal(got, want) {
			t.Errorf("%d minutes give %q, want %q", minutes, got, want)
		}
	}
}
