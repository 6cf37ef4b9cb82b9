// Package fault attaches to an error what the person who sees it needs: a hint
// and an exit status. It imports nothing of the project.
package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// The exit statuses of every agentbox command.
const (
	StatusNo          = 1   // the task failed, the replay differs or the answer is no
	StatusInput       = 2   // bad usage or input
	StatusTimeout     = 124 // timed out
	StatusInternal    = 125 // agentbox itself failed
	StatusInterrupted = 130 // interrupted
)

// ErrNewer is the error for a stored record that a later release wrote.
var ErrNewer error = hinted{errors.New("its format is newer than this agentbox"), "upgrade agentbox"}

type hinted struct {
	error
	hint string
}

func (h hinted) Unwrap() error { return h.error }

// Hint adds advice on what to do about err. It returns nil for nil.
func Hint(err error, hint string) error {
	if err == nil {
		return nil
	}
	return hinted{err, hint}
}

// WithHints gives err the hints that [Hints] found in another, as in one that came from another process.
func WithHints(err error, hints []string) error {
	for _, hint := range hints {
		err = Hint(err, hint)
	}
	return err
}

// Hints returns the advice attached to err, innermost first.
func Hints(err error) []string {
	var hints []string
	for {
		h, ok := errors.AsType[hinted](err)
		if !ok {
			return hints
		}
		if !slices.Contains(hints, h.hint) {
			hints = slices.Insert(hints, 0, h.hint)
		}
		err = h.error
	}
}

type exit struct {
	cause  error
	status int
}

func (e exit) Unwrap() error { return e.cause }

func (e exit) Error() string {
	if e.cause == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.cause.Error()
}

// Exit makes the program end with status. With a nil err it ends silently, as
// when it passes on a command's own status; Exit(0, nil) is nil.
func Exit(status int, err error) error {
	if status == 0 && err == nil {
		return nil
	}
	return exit{err, status}
}

// Input marks err as caused by bad usage or input. It returns nil for nil.
func Input(err error) error {
	if err == nil {
		return nil
	}
	return exit{err, StatusInput}
}

// Inputf formats an error and marks it as Input does.
func Inputf(format string, args ...any) error {
	return Input(fmt.Errorf(format, args...))
}

// Status returns the exit status that err calls for. The outermost mark wins.
func Status(err error) int {
	switch e, marked := errors.AsType[exit](err); {
	case err == nil:
		return 0
	case marked:
		return e.status
	case errors.Is(err, context.Canceled):
		return StatusInterrupted
	case errors.Is(err, context.DeadlineExceeded):
		return StatusTimeout
	}
	return StatusInternal
}

// Silent reports whether err only carries an exit status.
func Silent(err error) bool {
	e, ok := errors.AsType[exit](err)
	return ok && e.cause == nil
}
