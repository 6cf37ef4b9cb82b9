package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// The limits of a script.
const (
	maxScriptSize    = 16 << 20
	maxScriptActions = 100_000
)

// Script is the agent that performs the actions of a file, in order.
type Script struct {
	path    string
	lines   []line
	next    int
	decided Decision // the latest
}

type line struct {
	number int
	action action.Action
}

// LoadScript reads a file of one action a line, such as a run's actions.jsonl.
// Blank lines, and lines that start with # or //, are skipped.
func LoadScript(path string) (*Script, error) {
	text, err := textfile.Read(path, maxScriptSize)
	if err != nil {
		return nil, fmt.Errorf("read script: %w", err)
	}
	s := &Script{path: path}
	if err := s.parse(text); err != nil {
		return nil, err
	}
	if s.lines == nil { // an empty script would succeed, and hide a failed export
		return nil, fault.Hint(fault.Inputf("%s has no action", path), `to start the application and no more, write {"type": "done", "success": true}`)
	}
	return s, nil
}

func (s *Script) parse(text []byte) error {
	for number, content := range textfile.Lines(text) {
		if strings.HasPrefix(content, "#") || strings.HasPrefix(content, "//") {
			continue
		}
		a, err := action.Parse([]byte(content))
		switch {
		case err != nil:
			return fault.Hint(s.errAt(number, err), "a script has one JSON action a line; docs/actions.md lists them")
		case len(s.lines) == maxScriptActions:
			return s.errAt(number, fmt.Errorf("more than the limit of %d actions", maxScriptActions))
		case len(s.lines) > 0 && s.lines[len(s.lines)-1].action.Type == action.Done:
			return s.errAt(number, fmt.Errorf("%s follows done, and would never be performed", a.Type))
		}
		s.lines = append(s.lines, line{number, a})
	}
	return nil
}

// Prepare checks, before anything is started, that every action fits a screen
// of the given size, and fills in the text of secrets from lookup.
func (s *Script) Prepare(width, height int, lookup func(name string) (string, bool)) (err error) {
	for i, l := range s.lines {
		if err := l.action.Within(width, height); err != nil {
			return s.errAt(l.number, err)
		}
		if s.lines[i].action, err = l.action.Reveal(lookup); err != nil {
			return fault.Hint(s.errAt(l.number, err), fmt.Sprintf("pass it on from your environment with -e %s", l.action.Secret))
		}
	}
	return nil
}

// Steps returns how many decisions the script needs at most.
func (s *Script) Steps() int { return len(s.lines) + 1 }

// Next returns the next line's action, and done after the last. It repeats an action that a
// person's takeover discarded. It resumes a wait that a takeover cut short, unless its time
// has passed meanwhile.
func (s *Script) Next(_ context.Context, in Input) (Decision, error) {
	switch last := in.latest(); {
	case last.Error == trace.Overtaken:
		return s.decided, nil
	case last.Error != "":
		return Decision{}, s.errAt(s.lines[s.next-1].number, errors.New(last.Error))
	case last.Performed() && last.Action.MS < s.decided.Action.MS:
		if s.decided.Action.MS -= max(int(in.since(last).Milliseconds()), last.Action.MS); s.decided.Action.MS > 0 {
			return s.decided, nil
		}
	}
	if s.next++; s.next > len(s.lines) {
		s.decided = Decision{Action: action.Action{Type: action.Done, Success: true, Message: "The script ran to its end."}}
	} else {
		l := s.lines[s.next-1]
		s.decided = Decision{Message: fmt.Sprintf("line %d", l.number), Action: l.action}
	}
	return s.decided, nil
}

func (s *Script) errAt(number int, err error) error {
	return fault.Inputf("%s line %d: %w", s.path, number, err)
}
