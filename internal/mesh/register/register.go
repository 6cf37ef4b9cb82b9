// Package register adds an MCP server to the settings of the coding agents that
// are installed. It changes that one entry and no other byte, and leaves alone a
// file that it cannot parse.
package register

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"unicode/utf8"

	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

const (
	maxFile  = 32 << 20
	maxDepth = 1000
)

// A Server is an MCP server that is reached over HTTP.
type Server struct {
	Name    string
	URL     string
	Headers map[string]string
}

// An Outcome is what became of one agent's settings.
type Outcome struct {
	Agent   string
	Path    string
	Changed bool
	Err     error // if set, the file was left unchanged
}

// All registers server with each agent that is present for the user with that home.
// getenv gives the agents' environment: PATH, and the variables that move settings.
func All(home string, getenv func(string) string, server Server) (outcomes []Outcome) {
	var present []agent // found first, since registering creates folders that would count as signs
	for _, a := range agents(home, getenv) {
		if onPath(getenv, a.program) || slices.ContainsFunc(a.signs, exists) {
			present = append(present, a)
		}
	}
	for _, a := range present {
		changed, err := a.register(server)
		outcomes = append(outcomes, Outcome{a.name, a.file, changed, err})
	}
	return outcomes
}

func (a agent) register(server Server) (changed bool, err error) {
	path, mode := a.file, fs.FileMode(0o600)
	var old []byte
	if _, err := os.Lstat(path); err == nil {
		if path, err = filepath.EvalSymlinks(path); err != nil { // write to the target, so that a symlink stays a symlink
			return false, err
		}
		if old, mode, err = read(path); err != nil {
			return false, err
		}
	}
	edited, err := Settings{a}.With(old, server)
	if err != nil || bytes.Equal(edited, old) {
		return false, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return false, err
	}
	err = atomicfile.Write(path, edited, mode)
	return err == nil, err
}

// Settings are one agent's, for a caller that reads and writes their file itself.
type Settings struct{ agent agent }

// Of returns the settings of the agent with that program, if it is a known one.
func Of(program, home string, getenv func(string) string) (_ Settings, known bool) {
	all := agents(home, getenv)
	if i := slices.IndexFunc(all, func(a agent) bool { return a.program == program }); i >= 0 {
		return Settings{all[i]}, true
	}
	return Settings{}, false
}

// Path returns where the file is.
func (s Settings) Path() string { return s.agent.file }

// With returns the file's content with server in it. Old is empty if there is no file.
func (s Settings) With(old []byte, server Server) ([]byte, error) {
	if !utf8.Valid(old) {
		return nil, errors.New("it is not UTF-8 text")
	}
	if tooDeep(old) {
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	text, hadMark := bytes.CutPrefix(old, []byte("\uFEFF"))
	edit, newline := editJSON, "\n"
	if filepath.Ext(s.agent.file) == ".toml" {
		edit = editTOML
	}
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	edited, err := edit(text, newline, s.agent.section, server.Name, s.agent.entry(server))
	if hadMark {
		edited = append([]byte("\uFEFF"), edited...)
	}
	return edited, err
}

func read(path string) ([]byte, fs.FileMode, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFile {
		return nil, 0, fmt.Errorf("it is not a plain file of at most %d bytes", maxFile)
	}
	text, err := os.ReadFile(path)
	return text, info.Mode().Perm(), err
}

// tooDeep reports whether text is nested deeply enough to overflow a parser's stack. The count
// is approximate, but real files are far from the limit.
func tooDeep(text []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"', c == '\n':
			quoted = c == '"' && !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth = max(0, depth-1)
		}
	}
	return depth > maxDepth
}

// has reports whether a decoded entry already has every field of want. It is then left alone,
// with anything that the user added, such as "disabled".
func has(entry any, want map[string]any) bool {
	fields, _ := entry.(map[string]any)
	for key, value := range want {
		if !reflect.DeepEqual(fields[key], value) {
			return false
		}
	}
	return true
}
