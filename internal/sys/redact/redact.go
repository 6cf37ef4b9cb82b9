// Package redact blanks secret values out of text, errors and streams. It
// imports nothing of the project.
package redact

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// mark stands where a secret was.
const mark = "[redacted]"

// Secrets is a set of values to hide. The zero value hides nothing.
type Secrets struct{ values [][]byte }

// New returns the set of the values that are not empty.
func New(values ...string) Secrets {
	var s Secrets
	for _, value := range values {
		if value != "" {
			s.values = append(s.values, []byte(value))
		}
	}
	// Longest first, so that of two secrets that start at one place, the longer wins.
	slices.SortFunc(s.values, func(a, b []byte) int { return len(b) - len(a) })
	return s
}

// String returns text without the secrets.
func (s Secrets) String(text string) string {
	var clean strings.Builder
	w := s.Writer(&clean)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return clean.String()
}

// Error returns err. If its text holds a secret, it returns an error with the text redacted,
// which errors.Is and errors.As still see through.
func (s Secrets) Error(err error) error {
	if err == nil || len(s.values) == 0 {
		return err
	}
	if clean := s.String(err.Error()); clean != err.Error() {
		return &cleanError{clean, func() error { return err }}
	}
	return err
}

// A cleanError keeps its cause in a closure, where no format verb finds it.
type cleanError struct {
	text  string
	cause func() error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.cause() }

// Writer returns a writer that passes on to w all but the secrets, however the
// writes cut them up. It holds back only what could be the start of a secret,
// until Close, which leaves w open.
func (s Secrets) Writer(w io.Writer) io.WriteCloser { return &writer{Secrets: s, to: w} }

type writer struct {
	Secrets
	to   io.Writer
	held []byte
}

func (w *writer) Write(p []byte) (int, error) {
	if len(w.values) == 0 {
		return w.to.Write(p)
	}
	w.held = append(w.held, p...)
	return len(p), w.flush(w.undecided)
}

func (w *writer) Close() error { return w.flush(func(text []byte) int { return len(text) }) }

// flush redacts and writes the held bytes, up to the position that undecided returns.
func (w *writer) flush(undecided func([]byte) int) error {
	text := w.held
	clean := make([]byte, 0, len(text))
	next := make([]int, len(w.values)) // where each value is next found
	at, end := 0, undecided(text)
	for i, value := range w.values {
		next[i] = find(text, value, 0)
	}
	for at < end {
		first := slices.Min(next)
		if first >= end {
			clean, at = append(clean, text[at:end]...), end
			break
		}
		clean = append(append(clean, text[at:first]...), mark...)
		if at = first + len(w.values[slices.Index(next, first)]); at > end {
			end = at + undecided(text[at:])
		}
		for i, value := range w.values {
			if next[i] < at {
				next[i] = find(text, value, at)
			}
		}
	}
	w.held = append(w.held[:0], text[at:]...)
	if len(clean) == 0 {
		return nil
	}
	_, err := w.to.Write(clean)
	return err
}

// undecided returns the start of the longest suffix of text that a later write could turn into
// a secret.
func (s Secrets) undecided(text []byte) int {
	for at := max(0, len(text)-len(s.values[0])+1); at < len(text); at++ {
		for _, value := range s.values {
			if len(value) > len(text)-at && bytes.HasPrefix(value, text[at:]) {
				return at
			}
		}
	}
	return len(text)
}

func find(text, value []byte, from int) int {
	if i := bytes.Index(text[from:], value); i >= 0 {
		return from + i
	}
	return len(text)
}
