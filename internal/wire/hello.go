package wire

import (
	"fmt"
	"time"
)

// Version is the protocol's version. Both ends must have the same.
const Version = 1

const (
	// OpHello is the first call on a stream. It takes Hello.
	OpHello Op = "hello"
	// OpRenew moves the deadline. It takes Renew.
	OpRenew Op = "renew"

	// OpHold asks the process that shares a lease to keep it from expiring, from
	// its empty reply until the call is closed.
	OpHold Op = "lease.hold"
	// OpExpiring takes a time.Duration. That process sends its empty reply once
	// the lease is to expire within that time.
	OpExpiring Op = "lease.expiring"
	// OpEnd asks the process that shares a lease to end it.
	OpEnd Op = "lease.release"
	// OpEnded is that process's last call to those it shares with. It takes Ended.
	OpEnded Op = "lease.ended"
)

// Hello tells the guest how long to live and where the checkout is.
type Hello struct {
	Version int `json:"version"`
	Renew
	// Linger is how long the guest waits for a new stream after losing this one.
	Linger time.Duration `json:"linger,omitempty"`
	// Dir is the checkout, which the guest creates if it is missing.
	Dir string `json:"dir"`
}

// Check refuses a peer that speaks another version.
func (h Hello) Check() error {
	if h.Version != Version {
		return fmt.Errorf("one end speaks protocol %d and the other %d: install agentbox's programs from one release", h.Version, Version)
	}
	return nil
}

// Renew sets the time at which the guest ends itself. It is relative because a
// remote guest's clock is not the host's.
type Renew struct {
	Remaining time.Duration `json:"remaining"`
	// EndHolds, sent to a shared lease, makes the deadline count although the lease was held.
	EndHolds bool `json:"end_holds,omitempty"`
}

// Ended says how a shared lease ended.
type Ended struct {
	Expired bool `json:"expired,omitempty"`
	Stopped bool `json:"stopped,omitempty"` // the sandbox is known to have stopped
}
