package session

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
)

func parseTiming(fields string) (Timing, error) {
	m, err := parseManifest(ManifestFile, []byte(`{"command": "run",`+"\n"+fields+`}`))
	return m.Timing, err
}

func TestDateIsWhenTheClockStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for fields, want := range map[string]string{
			``:                                     "2026-01-05T12:00:00Z",
			`"seed": 1, "time": " Virtual"`:        "2026-01-05T12:00:00Z",
			`"date": "2025-03-01"`:                 "2025-03-01T12:00:00Z",
			`"date": "2025-03-01-05:00"`:           "2025-03-01T12:00:00-05:00",
			`"date": " 2025-03-01 10:00 "`:         "2025-03-01T10:00:00Z",
			`"date": "2025-03-01t10:00:05z"`:       "2025-03-01T10:00:05Z",
			`"date": "2025-03-01T10:00+05:30"`:     "2025-03-01T10:00:00+05:30",
			`"date": "2025-03-01 10:00:05 +0900"`:  "2025-03-01T10:00:05+09:00",
			`"date": "2025-03-01T10:00:05.250Z"`:   "2025-03-01T10:00:05.25Z",
			`"date": "Now", "seed": "1"`:           "2000-01-01T00:00:00Z",
			`"date": "2199-12-31", "seed":  null,`: "2199-12-31T12:00:00Z",
		} {
			timing, err := parseTiming(fields)
			if start, seed := timing.Resolve(); err != nil || start.Format(time.RFC3339Nano) != want || seed != 1 {
				t.Errorf("%s: got %v and seed %d, want %s and seed 1: %v", fields, start, seed, want, err)
			}
		}
	})
}

func TestBadTimingNamesTheLineAndTheField(t *testing.T) {
	for fields, want := range map[string]string{
		`"time": "fast"`:                   `"time" must be "virtual" or "real", not "fast"`,
		`"time": true`:                     `"time" must be "virtual" or "real"`,
		`"date": 2025`:                     `"date" must be a string`,
		`"date": ""`:                       `"date" must be "now", or a date`,
		`"date": "01/03/2025"`:             `"date" must be "now", or a date`,
		`"date": "2025-02-30"`:             `"date" must be "now", or a date that exists`,
		`"date": "1970-12-31"`:             `"date" must be in the years 1971 to 2199`,
		`"date": "2200-01-01"`:             `"date" must be in the years 1971 to 2199`,
		`"date": "2025-03-01T10:00+24:00"`: `"date" must have an offset from`,
		`"seed": -1`:                       `"seed" must be "random" or a whole number`,
		`"seed": 1.5`:                      `"seed" must be "random" or a whole number`,
		`"seed": 18446744073709551616`:     `"seed" must be "random" or a whole number`,
		`"time": "real", "seed": 2`:        `"seed" conflicts with an earlier field: a seed needs virtual time`,
		`"date": "now", "time": "real"`:    `"time" conflicts with an earlier field: a date needs virtual time`,
	} {
		if _, err := parseTiming(fields); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), "agentbox.json line 2: "+want) {
			t.Errorf("%s: error is %v, want %s", fields, err, want)
		}
	}
}

func TestAnyDateIsReadAsItWasWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := time.FixedZone("", 15*60*rapid.IntRange(-14*4, 14*4).Draw(t, "quarter hours"))
		first, end := time.Date(firstYear, 1, 1, 0, 0, 0, 0, zone), time.Date(lastYear+1, 1, 1, 0, 0, 0, 0, zone)
		want := time.Unix(rapid.Int64Range(first.Unix(), end.Unix()-1).Draw(t, "seconds"), 0).In(zone)
		layout := rapid.SampledFrom([]string{time.RFC3339, "2006-01-02 15:04:05 -0700", "2006-01-02T15:04:05-07:00"}).Draw(t, "layout")
		timing, err := parseTiming(fmt.Sprintf(`"date": %q`, want.Format(layout)))
		if got, _ := timing.Resolve(); err != nil || got.Format(time.RFC3339Nano) != want.Format(time.RFC3339Nano) {
			t.Fatalf("%s was read as %v: %v", want.Format(layout), got, err)
		}
	})
}

func TestAnotherSeedMovesTheClockWithinWhatTheDateLeavesOpen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64Max(math.MaxUint64-1).Draw(t, "seed")
		start := func(date Date, seed uint64) time.Time {
			start, got := Timing{Date: date, Seed: Seed(fmt.Sprint(seed))}.Resolve()
			if got != seed {
				t.Fatalf("seed %d became %d", seed, got)
			}
			return start
		}
		const day, minute = "2025-03-01+09:00", "2025-03-01T23:59+09:00"
		if a, b := start(day, seed), start(day, seed+1); a.Second() == b.Second() || a.Format("2006-01-02Z07:00") != day {
			t.Fatalf("a day alone starts at %v, and with the next seed at %v", a, b)
		}
		if a, b := start(minute, seed), start(minute, seed+1); a.UnixMilli() == b.UnixMilli() || a.Format(time.RFC3339) != "2025-03-01T23:59:00+09:00" {
			t.Fatalf("a time of day starts at %v, and with the next seed at %v", a, b)
		}
	})
}

func TestRandomSeedCanBeGivenAgain(t *testing.T) {
	seeds := map[uint64]bool{}
	for range 5 {
		start, seed := Timing{Seed: randomSeed}.Resolve()
		if again, _ := (Timing{Seed: Seed(fmt.Sprint(seed))}).Resolve(); !again.Equal(start) {
			t.Errorf("seed %d started at %v, and then at %v", seed, start, again)
		}
		seeds[seed] = true
	}
	if len(seeds) == 1 {
		t.Errorf("the seed is always %v", seeds)
	}
}

func TestFlagsWinOverTheManifest(t *testing.T) {
	manifest := Timing{trace.VirtualTime, "2025-03-01", "2"}
	for flags, want := range map[Timing]Timing{
		{}:                     manifest,
		{Seed: "0"}:            {trace.VirtualTime, "2025-03-01", "0"},
		{Date: "now"}:          {trace.VirtualTime, "now", "2"},
		{Mode: trace.RealTime}: {Mode: trace.RealTime},
	} {
		if got := flags.Or(manifest); got != want {
			t.Errorf("%v gave %v, want %v", flags, got, want)
		}
	}
}

// A replay reports any field that the recorded manifest lacks as drift.
func TestTimingThatWasNotChosenIsNotStored(t *testing.T) {
	if stored, _ := json.Marshal(defaults()); strings.Contains(string(stored), "time") || strings.Contains(string(stored), "date") || strings.Contains(string(stored), "seed") {
		t.Errorf("stored %s", stored)
	}
}

func FuzzTiming(f *testing.F) {
	f.Add("2025-03-01T10:00:05+09:00", "18446744073709551615")
	f.Add("now", "random")
	f.Fuzz(func(t *testing.T, date, seed string) {
		var timing Timing
		if timing.Date.Set(date) != nil || timing.Seed.Set(seed) != nil {
			return
		}
		stored, _ := json.Marshal(timing)
		if again, err := parseTiming(strings.Trim(string(stored), "{}")); err != nil || again != timing {
			t.Errorf("%s was read back as %v: %v", stored, again, err)
		}
		start, _ := timing.Resolve()
		if _, err := json.Marshal(start); err != nil || start.Unix() <= 0 {
			t.Errorf("%q starts at %v: %v", date, start, err)
		}
	})
}
