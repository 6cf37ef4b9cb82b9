package mesh

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Code says why the mesh refused something.
type Code string

// The reasons for a refusal.
const (
	Invalid     Code = "invalid"     // the request is malformed
	BadToken    Code = "bad_token"   // the token is unknown, expired, revoked or spent
	Denied      Code = "denied"      // policy or labels forbid it
	Revoked     Code = "revoked"     // the node is no longer a member
	NotFound    Code = "not_found"   // no such node, token, service or tool
	Busy        Code = "busy"        // too many requests
	Unavailable Code = "unavailable" // it did not run, and may be tried again
	Interrupted Code = "interrupted" // it may have run, and must not be repeated blindly
)

// An Error is a refusal as it crosses the network.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

// Errorf makes a refusal.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// WithHint adds advice on what to do about e.
func (e *Error) WithHint(hint string) *Error { return &Error{e.Code, e.Message, hint} }

// Status returns the HTTP status that stands for e.
func (e *Error) Status() int {
	switch e.Code {
	case Invalid:
		return http.StatusBadRequest
	case BadToken:
		return http.StatusUnauthorized
	case Denied, Revoked:
		return http.StatusForbidden
	case NotFound:
		return http.StatusNotFound
	case Busy:
		return http.StatusTooManyRequests
	case Interrupted:
		return http.StatusBadGateway
	}
	return http.StatusServiceUnavailable
}

// Final reports whether asking again would get the same answer.
func (e *Error) Final() bool {
	return e.Code != Busy && e.Code != Unavailable && e.Code != Interrupted
}

// Fault returns e with the hint and exit status that a command needs.
func (e *Error) Fault() error {
	var err error = e
	if e.Hint != "" {
		err = fault.Hint(err, e.Hint)
	}
	switch {
	case e.Code == Invalid, e.Code == NotFound:
		return fault.Input(err)
	case e.Final():
		return fault.Exit(fault.StatusNo, err)
	}
	return err
}

// CodeOf returns the code of the refusal in err, or "" if there is none.
func CodeOf(err error) Code {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return ""
}

// AsError returns the refusal in err. If there is none, it makes one from err with the code
// otherwise.
func AsError(err error, otherwise Code) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return Errorf(otherwise, "%v", err)
}
