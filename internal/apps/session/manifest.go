package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/jsonfile"
	"github.com/agentbox/agentbox/internal/wire"
)

// ManifestFile describes the application in its folder.
const ManifestFile = "agentbox.json"

const maxManifest = 256 << 10

// Manifest says how to run an application.
type Manifest struct {
	// Command is a file in the application's folder, or a program of the image.
	Command string `json:"command,omitempty"`
	// URL is a page to show in Chromium, in the place of a command.
	URL         Page              `json:"url,omitempty"`
	Serve       Serve             `json:"serve,omitempty"`
	Args        []string          `json:"args,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	WindowTitle string            `json:"window_title,omitempty"`
	Packages    []string          `json:"packages,omitempty"`
	Screen      Screen            `json:"screen"`
	GL          bool              `json:"gl"`
	Files       Files             `json:"files,omitempty"`
	Collect     []string          `json:"collect,omitempty"`
	Timing
}

func defaults() Manifest { return Manifest{Screen: Screen{1280, 800}, GL: true} }

func parseManifest(name string, text []byte) (Manifest, error) {
	const list = "a list of strings"
	m := defaults()
	err := jsonfile.Decode(name, text, map[string]jsonfile.Field{
		"command":      {Into: &m.Command, Want: `a string, with the arguments in "args"`, Check: m.checkCommand},
		"url":          {Into: &m.URL, Want: `a string such as "http://localhost:3000" or "index.html"`},
		"serve":        {Into: &m.Serve, Want: `a command line such as "npm start", or a list of strings`},
		"args":         {Into: &m.Args, Want: list, Check: func() error { return noNUL(m.Args...) }},
		"env":          {Into: &m.Env, Want: `an object of strings, such as {"LEVEL": "2"}`, Check: m.checkEnv},
		"window_title": {Into: &m.WindowTitle, Want: "a string"},
		"packages":     {Into: &m.Packages, Want: list, Check: m.checkPackages},
		"screen":       {Into: &m.Screen, Want: `a string such as "1024x768"`},
		"gl":           {Into: &m.GL, Want: "true or false"},
		"files":        {Into: &m.Files, Want: `a list of paths, or an object such as {".game/save": "saves/level2"}`},
		"collect":      {Into: &m.Collect, Want: list, Check: m.checkCollect},
		"time":         {Into: &m.Mode, Want: `"virtual" or "real"`, Check: m.checkMode},
		"date":         {Into: &m.Date, Want: `a string such as "2025-03-01"`, Check: m.checkTiming},
		"seed":         {Into: &m.Seed, Want: `a whole number or "random"`, Check: m.checkTiming},
	})
	if err != nil {
		return m, err
	}
	if err := m.checkWhatStarts(); err != nil {
		return m, fault.Inputf("%s: %w", name, err)
	}
	return m, nil
}

// checkWhatStarts checks that "command", "url" and "serve" fit together.
func (m *Manifest) checkWhatStarts() error {
	const webApp = `a web app's manifest is like {"url": "http://localhost:3000", "serve": "npm start"}`
	switch {
	case m.Command != "" && m.URL != "":
		return fault.Hint(errors.New(`"command" and "url" cannot both be given`), webApp)
	case m.Serve != nil && !m.URL.isLocal():
		return fault.Hint(errors.New(`"serve" needs a "url" on localhost, with the port that the server listens on`), webApp)
	case m.Serve == nil && m.URL.isLocal():
		return fault.Hint(errors.New(`"url" is on localhost, which is the sandbox itself, and there is no "serve" to start a server there`),
			webApp+"; to reach a server on this machine, give it a name with --add-host and --allow that name")
	case m.Command == "" && m.URL == "":
		return fault.Hint(errors.New(`"command" is missing`), `the smallest manifest is {"command": "./my-program"}, or {"url": "index.html"} for a web app`)
	}
	return nil
}

func (m *Manifest) checkCommand() error {
	if m.Command = strings.TrimSpace(m.Command); !path.IsAbs(m.Command) {
		return inside(m.Command)
	}
	return noNUL(m.Command)
}

func (m *Manifest) checkEnv() error {
	for name, value := range m.Env {
		if name == "" || strings.ContainsAny(name, "=\x00") || noNUL(value) != nil {
			return fmt.Errorf("has %.60q, which cannot be an environment variable", name)
		}
	}
	return nil
}

func (m *Manifest) checkPackages() error {
	for i, name := range m.Packages {
		if m.Packages[i] = strings.TrimSpace(name); len(strings.Fields(name)) != 1 {
			return fmt.Errorf("has %.60q, which is not the name of one Debian package", name)
		}
	}
	return nil
}

func (m *Manifest) checkCollect() error {
	for i, pattern := range m.Collect {
		m.Collect[i] = strings.TrimSpace(pattern)
		if err := inside(strings.TrimPrefix(m.Collect[i], "/")); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manifest) checkMode() error {
	if err := m.SetMode(string(m.Mode)); err != nil {
		return err
	}
	return m.checkTiming()
}

func (m *Manifest) checkTiming() error {
	if err := m.CheckClock(); err != nil {
		return fmt.Errorf("conflicts with an earlier field: %w", err)
	}
	return nil
}

func inside(name string) error {
	if name == "" {
		return errors.New("has an empty path")
	}
	if !filepath.IsLocal(name) {
		return fmt.Errorf("has %.200q, which leads out of its folder", name)
	}
	return noNUL(name)
}

func noNUL(values ...string) error {
	if strings.Contains(strings.Join(values, ""), "\x00") {
		return errors.New("has a NUL character")
	}
	return nil
}

// Screen is a size in pixels, written as "1024x768".
type Screen struct{ Width, Height int }

// MarshalText writes the size as a manifest has it.
func (s Screen) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%dx%d", s.Width, s.Height), nil
}

// UnmarshalText reads a size that a desktop can have.
func (s *Screen) UnmarshalText(text []byte) error {
	w, h, _ := strings.Cut(strings.NewReplacer("X", "x", "×", "x").Replace(string(text)), "x")
	s.Width, _ = strconv.Atoi(strings.TrimSpace(w))
	s.Height, _ = strconv.Atoi(strings.TrimSpace(h))
	if min(s.Width, s.Height) < wire.MinScreen || max(s.Width, s.Height) > wire.MaxScreen {
		return fmt.Errorf(`must be a size such as "1024x768", from %d to %d a side, not %.40q`, wire.MinScreen, wire.MaxScreen, text)
	}
	return nil
}

// Files maps paths in the sandbox's home to the files or folders of the
// application that are copied there.
type Files map[string]string

// UnmarshalJSON also takes a list, whose entries keep their paths.
func (f *Files) UnmarshalJSON(data []byte) error {
	var list []string
	places := map[string]string{}
	if json.Unmarshal(data, &list) == nil {
		for _, name := range list {
			places[name] = name
		}
	} else if err := json.Unmarshal(data, &places); err != nil {
		return err
	}
	*f = Files{}
	for to, from := range places {
		to = strings.TrimPrefix(to, "~/")
		for _, name := range []string{to, from} {
			if err := inside(name); err != nil {
				return err
			}
		}
		(*f)[to] = from
	}
	return nil
}
