package session

import (
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/sys/redact"
)

// minSecret is the length below which a value, such as the 1 of -e DEBUG=1,
// is too common to be blanked out of text.
const minSecret = 6

// secrets are the values that must not reach the trace. More may be added
// while the application's output is being written.
type secrets struct {
	mu      sync.Mutex
	values  []string
	outputs []*output
}

func (s *secrets) add(value string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(value) < minSecret || slices.Contains(s.values, value) {
		return
	}
	s.values = append(s.values, value)
	for _, o := range s.outputs {
		o.filter.Close()
		o.filter = redact.New(s.values...).Writer(o.to)
	}
}

func (s *secrets) hide(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return redact.New(s.values...).String(text)
}

// filter returns a writer that passes all but the secrets on to w.
func (s *secrets) filter(w io.Writer) io.WriteCloser {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := &output{&s.mu, w, redact.New(s.values...).Writer(w)}
	s.outputs = append(s.outputs, o)
	return o
}

// variableWith returns the name of the -e variable or secret kit arg whose value is
// text, so that typing it is stored as a reference even when nobody marked it.
func (s *Session) variableWith(text string) string {
	for _, name := range slices.Concat(s.Trace.Run.Env, slices.Sorted(maps.Keys(s.options.kitSecrets()))) {
		reference := action.Action{Type: action.TypeText, Secret: name}
		if value, _ := s.options.LookupSecret(name); value == text && len(text) >= minSecret && reference.Validate() == nil {
			return name
		}
	}
	return ""
}

type output struct {
	mu     *sync.Mutex
	to     io.Writer
	filter io.WriteCloser
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.filter.Write(p)
}

func (o *output) Close() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.filter.Close()
}
