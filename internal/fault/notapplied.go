package fault

import (
	"fmt"
	"strings"
)

// A NotAppliedError is the warning that default limits are not enforced.
type NotAppliedError struct {
	Limits []string // their names
	Reason error
}

func (e *NotAppliedError) Error() string {
	return fmt.Sprintf("the default limit on %s is not applied: %v", strings.Join(e.Limits, " and "), e.Reason)
}

// Unwrap returns the reason.
func (e *NotAppliedError) Unwrap() error { return e.Reason }
