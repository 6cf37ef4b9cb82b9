package session

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/wire"
)

// DesktopVersion names the settings of the desktop that new runs get. Runs that
// have none were made on the plain desktop.
const DesktopVersion = 1

const networkReason = "the sandbox has a network, where keys made from seeded random numbers could be guessed"

// chooseConditions settles the clock and the desktop, before there is a sandbox.
func (s *Session) chooseConditions() (trace.Conditions, error) {
	o := s.options
	own := o.Request.Network
	own.Inherit = false
	asked, err := private.Of(o.Pool).Reaches(own)
	if err != nil {
		return trace.Conditions{}, err
	}
	c := trace.Conditions{Time: trace.RealTime, Desktop: DesktopVersion}
	switch {
	case s.insistsOnVirtualTime() && asked:
		err := fault.Inputf("virtual time allows no network, since keys made from seeded random numbers could be guessed")
		return c, fault.Hint(err, "leave out --allow, --secret and --publish, or record with --time real")
	case o.Conditions != nil:
		return *o.Conditions, nil
	case o.App == nil:
		c.Reason = "the desktop has no application"
		return c, nil
	case o.App.Mode == trace.RealTime:
		c.Reason = "it was asked for"
		return c, nil
	case !s.insistsOnVirtualTime():
		if reaches, err := private.Of(o.Pool).Reaches(o.Request.Network); err != nil || reaches {
			c.Reason = networkReason
			return c, err
		}
	}
	c.Time, c.Scheduler = trace.VirtualTime, wire.SchedulerVersion
	c.Date, c.Seed = o.App.Resolve()
	return c, nil
}

// insistsOnVirtualTime reports whether real time would not be what the user asked for.
func (s *Session) insistsOnVirtualTime() bool {
	if c := s.options.Conditions; c != nil {
		return c.Virtual()
	}
	a := s.options.App
	return a != nil && a.Timing != Timing{} && a.Mode != trace.RealTime
}

// fallBackOnRealTime is for an error that matches ErrNoVirtualTime.
func (s *Session) fallBackOnRealTime(cause error) error {
	if s.options.Conditions != nil {
		return fault.Hint(cause, "the run was recorded in virtual time: replay it on the local provider or Docker, or record it again with --time real")
	}
	if s.insistsOnVirtualTime() {
		return fault.Hint(fault.Input(cause), "leave out the time, the date and the seed")
	}
	_, reason, _ := strings.Cut(cause.Error(), agentbox.ErrNoVirtualTime.Error()+": ")
	s.Trace.Run.Conditions = trace.Conditions{Time: trace.RealTime, Reason: reason, Desktop: DesktopVersion}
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

// applyConditions completes the request for the sandbox.
func applyConditions(r *agentbox.Request, c trace.Conditions) {
	if c.Virtual() {
		r.Network.Mode = agentbox.NetworkNone // also against a rule that is added meanwhile
	}
	if zoneVariable(c.Date) != nil {
		r.Image.Packages = append(slices.Clip(r.Image.Packages), zonePackage)
	}
	if c.Release != "" && r.Image.Base == "" {
		r.Image.Base = image.Base + ":" + c.Release
	}
}

// release returns the name of the sandbox's Debian release, or nothing for another image.
func (s *Session) release(ctx context.Context) (string, error) {
	if base := s.options.Request.Image.Base; base != "" && !strings.HasPrefix(base, image.Base) {
		return "", nil
	}
	name, err := s.Runner.Output(ctx, "sh", "-c", `. /etc/os-release && [ "$ID" = debian ] && printf %.40s "$VERSION_CODENAME" || :`)
	return string(name), err
}

// noteRefusals says how to get a network, since the gateway's refusals in virtual time do not.
func (s *Session) noteRefusals() {
	if run := &s.Trace.Run; run.Conditions.Virtual() && s.refused.Load() {
		run.Notices = append(run.Notices, "virtual time has no network: if the application needs one, add --allow HOST, and it runs in real time")
	}
}

// Flow lets virtual time pass at the wall's pace while work runs, for work that
// runs off the clock and may need the desktop to answer.
func (s *Session) Flow(ctx context.Context, work func() error) error {
	if !s.Desktop.Virtual() {
		return work()
	}
	if err := private.Of(s.Desktop).Pace(ctx, wire.PaceFree); err != nil {
		return err
	}
	err := work()
	return errors.Join(err, private.Of(s.Desktop).Pace(context.WithoutCancel(ctx), wire.PaceFast))
}
