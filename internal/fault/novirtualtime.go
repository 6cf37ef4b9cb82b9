package fault

// A NoVirtualTimeError says why a sandbox cannot run on a virtual clock. Each error
// that matches agentbox.ErrNoVirtualTime has one.
type NoVirtualTimeError struct{ Reason string }

func (e *NoVirtualTimeError) Error() string { return e.Reason }
