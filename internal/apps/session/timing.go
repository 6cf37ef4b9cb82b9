package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	defaultDate = "2026-01-05"
	defaultSeed = 1

	firstYear, lastYear = 1971, 2199
	maxZoneOffset       = 14 * 60 * 60
)

// Timing is what a user chose of an application's clock and randomness. An
// empty field was not chosen.
type Timing struct {
	Mode trace.TimeMode `json:"time,omitempty"`
	Date Date           `json:"date,omitempty"`
	Seed Seed           `json:"seed,omitempty"`
}

// Or takes from other what t does not choose. If t chooses real time it takes
// nothing, since other's date and seed are for a virtual clock.
func (t Timing) Or(other Timing) Timing {
	if t.Mode == trace.RealTime {
		return t
	}
	return Timing{cmp.Or(t.Mode, other.Mode), cmp.Or(t.Date, other.Date), cmp.Or(t.Seed, other.Seed)}
}

// CheckClock refuses a date or a seed in real time, where neither would have any effect.
func (t Timing) CheckClock() error {
	if t.Mode != trace.RealTime || t.Date == "" && t.Seed == "" {
		return nil
	}
	setting := "date"
	if t.Date == "" {
		setting = "seed"
	}
	return fault.Hint(fault.Inputf("a %s needs virtual time, and the time is set to real", setting),
		fmt.Sprintf(`leave out the %s, or choose virtual time with "time" in %s or with --time`, setting, ManifestFile))
}

// SetMode reads "virtual" or "real".
func (t *Timing) SetMode(text string) error {
	t.Mode = trace.TimeMode(strings.ToLower(strings.TrimSpace(text)))
	if t.Mode != trace.VirtualTime && t.Mode != trace.RealTime {
		return fmt.Errorf(`must be "virtual" or "real", not %.40q`, text)
	}
	return nil
}

// Resolve returns when the virtual clock starts, in the application's time
// zone, and the seed. For "now" and "random", each call gives another answer.
//
// Many programs seed from the clock, so any seed but the default also moves the
// start: by less than a second if the date has a time of day, and otherwise to
// another time on the same day.
func (t Timing) Resolve() (start time.Time, seed uint64) {
	// The latest start is at 22:00, so that the day does not change during a run.
	const seconds = 10 * 60 * 60
	start, hasTimeOfDay, _ := cmp.Or(t.Date, defaultDate).parse() // Set has checked it
	seed = t.Seed.value()
	if !hasTimeOfDay {
		start = start.Add(scatter(seed, 7907, seconds) * time.Second)
	}
	return start.Add(scatter(seed, 618_033_989, uint64(time.Second))), seed
}

// scatter gives each seed a number below limit: 0 for the default seed, and
// stride more for each next one. With a stride that has no factor in common
// with limit, it gives every number before it repeats one.
func scatter(seed, stride, limit uint64) time.Duration {
	return time.Duration((seed%limit + limit - defaultSeed) * stride % limit)
}

// A Date is "now", or a day with an optional time of day and offset from UTC,
// as in 2025-03-01T10:00+09:00.
type Date string

// Set reads a date.
func (d *Date) Set(text string) error {
	date := Date(strings.ToUpper(strings.Join(strings.Fields(text), " ")))
	if date == "NOW" {
		date = "now"
	}
	if _, _, err := date.parse(); err != nil {
		return fmt.Errorf("%w, not %.60q", err, text)
	}
	*d = date
	return nil
}

// UnmarshalText is Set.
func (d *Date) UnmarshalText(text []byte) error { return d.Set(string(text)) }

// parse gives noon for a date without a time of day, and UTC for one without an offset.
func (d Date) parse() (start time.Time, hasTimeOfDay bool, err error) {
	if d == "now" {
		return time.Now().UTC().Truncate(time.Second), true, nil
	}
	for _, clock := range []string{"", "T15:04", "T15:04:05", " 15:04", " 15:04:05"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"} {
			if start, err = time.ParseInLocation(time.DateOnly+clock+zone, string(d), time.UTC); err != nil {
				continue
			}
			if start.Year() < firstYear || start.Year() > lastYear {
				return start, false, fmt.Errorf("must be in the years %d to %d", firstYear, lastYear)
			}
			if _, offset := start.Zone(); max(offset, -offset) > maxZoneOffset {
				return start, false, errors.New("must have an offset from -14:00 to +14:00")
			}
			if clock == "" {
				return start.Add(12 * time.Hour), false, nil
			}
			return start, true, nil
		}
	}
	return start, false, errors.New(`must be "now", or a date that exists, written as 2025-03-01, 2025-03-01T10:00 or 2025-03-01T10:00:05+09:00`)
}

// A Seed is "random", or a whole number in decimal.
type Seed string

const randomSeed Seed = "random"

// Set reads a seed.
func (s *Seed) Set(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	if n, err := strconv.ParseUint(word, 10, 64); err == nil {
		word = strconv.FormatUint(n, 10)
	} else if Seed(word) != randomSeed {
		return fmt.Errorf(`must be "random" or a whole number from 0 to %d, not %.40q`, uint64(math.MaxUint64), text)
	}
	*s = Seed(word)
	return nil
}

// UnmarshalJSON takes a number with or without quotes. A run's record has them.
func (s *Seed) UnmarshalJSON(data []byte) error {
	var text string
	switch {
	case string(data) == "null":
		return nil
	case json.Unmarshal(data, &text) != nil:
		text = string(data)
	}
	return s.Set(text)
}

func (s Seed) value() uint64 {
	switch s {
	case "":
		return defaultSeed
	case randomSeed:
		return uint64(rand.Uint32()) // short enough to type again
	}
	n, _ := strconv.ParseUint(string(s), 10, 64) // Set has checked it
	return n
}
