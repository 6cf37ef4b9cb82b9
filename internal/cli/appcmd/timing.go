package appcmd

import (
	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/apps/session"
)

func addTimingFlags(set *pflag.FlagSet, t *session.Timing) {
	set.Func("time", "the application's `CLOCK`: virtual or real (default virtual)", t.SetMode)
	set.Func("date", "start the virtual clock at `DATE`: 2025-03-01, 2025-03-01T10:00+09:00 or now (default 2026-01-05)", t.Date.Set)
	set.Func("seed", "seed the application's randomness with `N`, or random (default 1)", t.Seed.Set)
}

// loadWithTiming loads an application, and lets the flags win over its manifest.
func loadWithTiming(path string, flags session.Timing) (*session.App, error) {
	a, err := session.Load(path)
	if err != nil {
		return nil, err
	}
	a.Timing = flags.Or(a.Timing)
	return a, a.CheckClock()
}
