package process

import (
	"slices"
	"strings"
)

// A source is who set a variable.
type source int

const (
	fromGuest source = iota
	fromHost
	fromSecret
)

// variables are those that later commands get, oldest first. The last of a name
// wins, and taking it away brings back what another source had set.
type variables []variable

type variable struct {
	source source
	text   string // NAME=value
}

func (v variable) name() string {
	name, _, _ := strings.Cut(v.text, "=")
	return name
}

func (vs variables) list() []string {
	texts := make([]string, len(vs))
	for i, v := range vs {
		texts[i] = v.text
	}
	return texts
}

func (t *Table) setenv(from source, env []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	added, names := variables{}, map[string]bool{}
	for _, text := range merge(env) {
		v := variable{from, text}
		added, names[v.name()] = append(added, v), true
	}
	t.env = append(slices.DeleteFunc(t.env, func(v variable) bool { return v.source == from && names[v.name()] }), added...)
}

// unsetenv takes back variables that the host has set.
func (t *Table) unsetenv(names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.env = slices.DeleteFunc(t.env, func(v variable) bool { return v.source == fromHost && slices.Contains(names, v.name()) })
}

// Setenv gives later commands these variables.
func (t *Table) Setenv(env []string) { t.setenv(fromGuest, env) }

// SetPlaceholders replaces the variables that stand for secrets.
func (t *Table) SetPlaceholders(env []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	env = merge(env)
	t.env = slices.DeleteFunc(t.env, func(v variable) bool { return v.source == fromSecret && !slices.Contains(env, v.text) })
	for _, text := range env {
		if v := (variable{fromSecret, text}); !slices.Contains(t.env, v) {
			t.env = append(t.env, v)
		}
	}
}
