package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/agentbox/agentbox/internal/fault"
)

// Causes that a caller can test for with errors.Is, besides fs.ErrNotExist,
// fs.ErrExist, fs.ErrPermission and errors.ErrUnsupported.
var (
	ErrOutside      = errors.New("path leaves the checkout")
	ErrReadOnly     = errors.New("read-only file system")
	ErrProcessLimit = errors.New("the sandbox is at its limit of processes")
	ErrQuota        = errors.New("over quota")
	ErrUser         = fault.Input(errors.New("bad user"))
)

var causes = []struct {
	code string
	err  error
}{
	{"outside", ErrOutside},
	{"read_only", ErrReadOnly},
	{"process_limit", ErrProcessLimit},
	{"quota", ErrQuota},
	{"user", ErrUser},
	{"disk_full", ErrDiskFull},
	{"disk_limit", ErrDiskLimit},
	{"closed", ErrClosed},
	{"not_found", fs.ErrNotExist},
	{"exists", fs.ErrExist},
	{"permission", fs.ErrPermission},
	{"unsupported", errors.ErrUnsupported},
}

const maxErrorText = 8 << 10

// An Error is a failure at the other end. Its text is safe to print.
type Error struct {
	Code    string `json:"code,omitempty"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the cause that the code stands for, if any.
func (e *Error) Unwrap() error {
	for _, c := range causes {
		if c.code == e.Code {
			return c.err
		}
	}
	return nil
}

func describe(err error) *Error {
	e := &Error{Message: err.Error()}
	if inner, ok := errors.AsType[*Error](err); ok {
		e.Code = inner.Code
		return e
	}
	for _, c := range causes {
		if errors.Is(err, c.err) {
			e.Code = c.code
			break
		}
	}
	return e
}

func parseError(payload []byte) error {
	var e Error
	if err := json.Unmarshal(payload, &e); err != nil {
		return fmt.Errorf("protocol error: %w", err)
	}
	e.Message = fault.Printable(e.Message[:min(len(e.Message), maxErrorText)])
	return &e
}
