package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/apt"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/wire"
)

// DesktopVersion names the settings of the desktop that new runs get. Runs that
// have none were made on the plain desktop.
const DesktopVersion = 1

const aNetwork = "a network, where keys made from seeded random numbers could be guessed"

// chooseConditions decides on the clock and the desktop, before there is a sandbox.
func (s *Session) chooseConditions() (c trace.Conditions, err error) {
	o := s.options
	if s.requiresVirtualTime() {
		err = s.refuseNetwork()
	} else if o.Conditions == nil {
		c.Reason, err = s.realTimeReason()
	}
	switch {
	case err != nil:
		return realTime(""), err
	case o.Conditions != nil:
		return *o.Conditions, nil
	case c.Reason != "":
		return realTime(c.Reason), nil
	}
	c = trace.Conditions{Time: trace.VirtualTime, Scheduler: wire.SchedulerVersion, Desktop: DesktopVersion}
	c.Date, c.Seed = o.App.Resolve()
	return c, nil
}

func realTime(reason string) trace.Conditions {
	return trace.Conditions{Time: trace.RealTime, Reason: reason, Desktop: DesktopVersion}
}

// refuseNetwork fails if the flags or the kits ask for a network. Global rules do not count: virtual time sets them aside.
func (s *Session) refuseNetwork() error {
	refusal := fault.Inputf("virtual time allows no network, since keys made from seeded random numbers could be guessed")
	if kits := s.options.Kits; kits != nil && kits.NetworkUser != "" {
		return fault.Hint(refusal, "the kit "+kits.NetworkUser+" asks for one: leave it out, or record with --time real")
	}
	own := s.options.Request.Network
	own.Inherit = false
	if reaches, err := private.Of(s.options.Pool).Reaches(own); err != nil || !reaches {
		return err
	}
	return fault.Hint(refusal, "leave out --allow, --secret and --publish, or record with --time real")
}

// realTimeReason says why a new run cannot have virtual time, or returns "".
func (s *Session) realTimeReason() (string, error) {
	switch o := s.options; {
	case o.App == nil:
		return "the desktop has no application", nil
	case o.App.Mode == trace.RealTime:
		return "it was asked for", nil
	case o.Kits != nil && o.Kits.NetworkUser != "":
		return "the kit " + o.Kits.NetworkUser + " gives the sandbox " + aNetwork, nil
	case o.Kits != nil && o.Kits.BackgroundUser != "":
		return "the kit " + o.Kits.BackgroundUser + " runs a program in the background, which would not follow a virtual clock", nil
	}
	if reaches, err := private.Of(s.options.Pool).Reaches(s.options.Request.Network); err != nil || !reaches {
		return "", err
	}
	return "the sandbox has " + aNetwork, nil
}

// requiresVirtualTime reports whether the user or the recording has asked for virtual time.
func (s *Session) requiresVirtualTime() bool {
	if c := s.options.Conditions; c != nil {
		return c.Virtual()
	}
	a := s.options.App
	return a != nil && a.Timing != Timing{} && a.Mode != trace.RealTime
}

// fallBackOnRealTime changes the run's conditions to real time for a reason, or else
// returns cause with a hint if the run has to be in virtual time.
func (s *Session) fallBackOnRealTime(reason string, cause error) error {
	if s.options.Conditions != nil {
		return fault.Hint(cause, "the run was recorded in virtual time: replay it on the local provider or Docker, or record it again with --time real")
	}
	if s.requiresVirtualTime() {
		return fault.Hint(fault.Input(cause), "leave out the time, the date and the seed")
	}
	s.Trace.Run.Conditions = realTime(reason)
	return nil
}

// CheckConditions refuses those of a run that this agentbox cannot repeat.
func CheckConditions(c trace.Conditions) error {
	switch {
	case c.Time != "" && c.Time != trace.VirtualTime && c.Time != trace.RealTime:
		return fault.Inputf("its time is %.20q, which is neither virtual nor real", c.Time)
	case c.Desktop < 0 || c.Desktop > DesktopVersion, c.Virtual() && c.Scheduler != wire.SchedulerVersion:
		err := fault.Inputf("it has scheduler %d and desktop %d, and this agentbox has %d and %d", c.Scheduler, c.Desktop, wire.SchedulerVersion, DesktopVersion)
		return fault.Hint(err, "if a newer agentbox recorded it, upgrade")
	case c.Virtual() && (c.Date.Year() < firstYear || c.Date.Year() > lastYear):
		return fault.Inputf("its date is not in the years %d to %d", firstYear, lastYear)
	}
	return nil
}

// ConditionsOf returns the conditions under which a run is replayed. If the run does not
// name its release of Debian, the versions of its packages tell.
func ConditionsOf(run *trace.Trace) (trace.Conditions, error) {
	c := run.Conditions
	if c != (trace.Conditions{}) {
		return c, nil
	}
	packages, err := run.Packages()
	c.Release = image.ReleaseOf(packages)
	return c, err
}

// debianRelease returns the name of the sandbox's Debian release, or nothing for another image.
func (s *Session) debianRelease(ctx context.Context) (string, error) {
	const name, maxSize = "etc/os-release", 4 << 10
	if base := s.options.Request.Image.Base; base != "" && !strings.HasPrefix(base, image.Base) {
		return "", nil
	}
	file, err := s.Runner.At("/", "").Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize))
	if id, release := apt.ParseDistribution(string(text)); id == "debian" {
		return fmt.Sprintf("%.40s", release), err
	}
	return "", err
}

// noteRefusals says how to get a network, since the gateway's refusals in virtual time do not.
func (s *Session) noteRefusals() {
	if run := &s.Trace.Run; run.Conditions.Virtual() && s.refused.Load() {
		run.Notices = append(run.Notices, "virtual time has no network: if the application needs one, add --allow HOST, and it runs in real time")
	}
}
