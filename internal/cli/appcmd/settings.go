package appcmd

import (
	"encoding"
	"errors"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/apps/replay"
)

// settingFlags are the changes that flags make to a run's stored settings,
// which are loaded only after the flags have been parsed.
type settingFlags []func(*replay.Settings)

func (f *settingFlags) add(set *pflag.FlagSet) {
	type settings = *replay.Settings
	setting(f, set, "mask", "leave out the area `X,Y,W,H[@STEPS]`", func(s settings, a replay.Area) { s.Masks = appendNew(s.Masks, a) })
	setting(f, set, "region", "compare only the area `X,Y,W,H[@STEPS]`", func(s settings, a replay.Area) { s.Regions = appendNew(s.Regions, a) })
	setting(f, set, "steps", "compare only the screens after `STEPS`, such as 0,3-5,last", func(s settings, v replay.Steps) { s.Steps = v })
	setting(f, set, "tolerance", "let `N` pixels of a screen differ, or N%", func(s settings, v replay.Tolerance) { s.Tolerance = v })
	set.Func("color-tolerance", "let red, green and blue be off by `N` of 255", func(text string) error {
		n, err := strconv.Atoi(text)
		if *f = append(*f, func(s settings) { s.ColorTolerance = n }); err != nil {
			return errors.New("must be a whole number")
		}
		return nil
	})
	setting(f, set, "timeout", "wait up to `DURATION` for each screen (default 10s)", func(s settings, d replay.Duration) { s.Timeout = d })
	setting(f, set, "slack", "calibrate with holds longer and shorter by `DURATION` (default 120ms)", func(s settings, d replay.Duration) { s.Slack = d })
	setting(f, set, "expect-log", "fail unless the output matches `PATTERN`", func(s settings, p replay.Pattern) { s.ExpectLog = appendNew(s.ExpectLog, p) })
	setting(f, set, "reject-log", "fail if the output matches `PATTERN`", func(s settings, p replay.Pattern) { s.RejectLog = appendNew(s.RejectLog, p) })
	setting(f, set, "expect-file", "fail unless the collected file `NAME[=PATTERN]` is as recorded, or matches",
		func(s settings, v replay.File) { s.ExpectFile = appendNew(s.ExpectFile, v) })
	setting(f, set, "ignore-files", "do not compare the collected files whose names match `PATTERN`",
		func(s settings, p replay.Pattern) { s.IgnoreFiles = appendNew(s.IgnoreFiles, p) })
}

func (f settingFlags) apply(s *replay.Settings) {
	for _, change := range f {
		change(s)
	}
}

// setting declares a flag whose value is written as in the settings file.
func setting[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](f *settingFlags, set *pflag.FlagSet, name, usage string, store func(*replay.Settings, T)) {
	set.Func(name, usage, func(text string) error {
		var value T
		*f = append(*f, func(s *replay.Settings) { store(s, value) })
		return P(&value).UnmarshalText([]byte(text))
	})
}

// appendNew skips a value that the list has, so that repeating a command with --save adds nothing.
func appendNew[T encoding.TextMarshaler](list []T, value T) []T {
	text, _ := value.MarshalText()
	for _, old := range list {
		if same, _ := old.MarshalText(); string(same) == string(text) {
			return list
		}
	}
	return append(list, value)
}
