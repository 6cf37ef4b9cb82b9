package replay

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/jsonfile"
)

// SettingsFile holds a run's Settings, in the run's folder.
const SettingsFile = "replay.json"

// The settings that are not zero by default.
const (
	defaultTimeout = Duration(10 * time.Second)
	defaultSlack   = Duration(120 * time.Millisecond)
)

const (
	maxSettings = 1 << 20
	maxAreas    = 1000
	maxExpected = 100 // of each kind of expectation
)

// Settings say what a replay compares, and how strictly.
type Settings struct {
	// Tolerance is how many pixels may differ. ColorTolerance is how far red, green or blue may
	// be off, out of 255, in a pixel that still counts as the same.
	Tolerance      Tolerance `json:"tolerance,omitzero"`
	ColorTolerance int       `json:"color_tolerance,omitzero"`
	// Timeout is how long an expected frame, line or file may take to come.
	Timeout Duration `json:"timeout,omitzero"`
	// Slack is by how much a calibration lengthens and shortens each hold.
	Slack Duration `json:"slack,omitzero"`

	// Steps are the ones whose screens are compared. All are performed.
	Steps Steps `json:"steps,omitzero"`
	// Masks are not compared. At a step that has Regions, only those are compared.
	Masks   []Area `json:"masks,omitempty"`
	Regions []Area `json:"regions,omitempty"`

	ExpectLog  []Pattern `json:"expect_log,omitempty"`
	RejectLog  []Pattern `json:"reject_log,omitempty"`
	ExpectFile []File    `json:"expect_file,omitempty"`
	// IgnoreFiles match the names of collected files that are not compared.
	IgnoreFiles []Pattern `json:"ignore_files,omitempty"`
}

// LoadSettings returns the settings stored beside a run, or the zero ones.
func LoadSettings(t *trace.Trace) (Settings, error) {
	text, err := t.ReadText(SettingsFile)
	if errors.Is(err, fs.ErrNotExist) {
		return Settings{}, nil
	} else if err != nil {
		return Settings{}, err
	}
	return parseSettings(filepath.Join(t.Dir, SettingsFile), text)
}

func parseSettings(name string, text []byte) (s Settings, err error) {
	if len(text) > maxSettings {
		return s, fault.Inputf("%s is larger than the limit of %d bytes", name, maxSettings)
	}
	const length = `a string such as "30s"`
	version := trace.Version
	err = jsonfile.Decode(name, text, map[string]jsonfile.Field{
		"schema_version": {Into: &version, Want: "a string", Check: func() error {
			if version != trace.Version {
				return fmt.Errorf("is %.20q, and this agentbox reads %q", version, trace.Version)
			}
			return nil
		}},
		"tolerance":       {Into: &s.Tolerance, Want: `a string such as "20" or "0.1%"`},
		"color_tolerance": {Into: &s.ColorTolerance, Want: "a whole number"},
		"timeout":         {Into: &s.Timeout, Want: length},
		"slack":           {Into: &s.Slack, Want: length},
		"steps":           {Into: &s.Steps, Want: `a string such as "0,3-5,last"`},
		"masks":           listField(&s.Masks, maxAreas),
		"regions":         listField(&s.Regions, maxAreas),
		"expect_log":      listField(&s.ExpectLog, maxExpected),
		"reject_log":      listField(&s.RejectLog, maxExpected),
		"expect_file":     listField(&s.ExpectFile, maxExpected),
		"ignore_files":    listField(&s.IgnoreFiles, maxExpected),
	})
	return s, err
}

// listField returns a field for a list of strings. It checks their number before it parses
// any.
func listField[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](into *[]T, limit int) jsonfile.Field {
	var texts []string
	return jsonfile.Field{Into: &texts, Want: "a list of strings", Check: func() error {
		if len(texts) > limit {
			return fmt.Errorf("has more than the limit of %d entries", limit)
		}
		*into = make([]T, len(texts))
		for i, text := range texts {
			if err := P(&(*into)[i]).UnmarshalText([]byte(text)); err != nil {
				return err
			}
		}
		return nil
	}}
}

// Save stores the settings beside a run, for every later replay.
func (s Settings) Save(t *trace.Trace) error {
	return t.WriteJSON(SettingsFile, struct {
		SchemaVersion string `json:"schema_version"`
		Settings
	}{trace.Version, s})
}

func (s Settings) timeout() time.Duration { return time.Duration(cmp.Or(s.Timeout, defaultTimeout)) }
func (s Settings) slack() time.Duration   { return time.Duration(cmp.Or(s.Slack, defaultSlack)) }

// check refuses settings that are out of range or do not fit the run.
func (s Settings) check(t *trace.Trace, screen image.Rectangle) error {
	last := len(t.Steps)
	if err := s.Steps.check(last); err != nil {
		return fmt.Errorf("steps: %w", err)
	}
	if s.ColorTolerance < 0 || s.ColorTolerance > 254 {
		return fmt.Errorf("color tolerance: want 0 to 254, not %d", s.ColorTolerance)
	}
	areas := slices.Concat(s.Masks, s.Regions)
	if len(areas) > maxAreas {
		return fmt.Errorf("masks and regions: %d are over the limit of %d", len(areas), maxAreas)
	}
	for _, a := range areas {
		if !a.rect.Overlaps(screen) {
			return fmt.Errorf("area %s: it is off the %dx%d screen", a, screen.Dx(), screen.Dy())
		}
		if err := a.steps.check(last); err != nil {
			return fmt.Errorf("area %s: %w", a, err)
		}
	}
	if n := max(len(s.ExpectLog), len(s.RejectLog), len(s.ExpectFile), len(s.IgnoreFiles)); n > maxExpected {
		return fmt.Errorf("expectations: %d of one kind are over the limit of %d", n, maxExpected)
	}
	for _, f := range s.ExpectFile {
		if f.pattern.re == nil && !slices.Contains(t.Files, f.name) {
			return fault.Hint(fmt.Errorf("expected file %q: the run did not collect it", f.name),
				`name it in the manifest's "collect" and record again, or give a pattern as NAME=PATTERN`)
		}
	}
	return nil
}
