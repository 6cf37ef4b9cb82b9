package agentbox

import (
	"context"
	"time"
)

// LeaseInfo describes a lease. It holds no secret and nothing of a provider's
// responses.
type LeaseInfo struct {
	ID       string `json:"id"`
	Provider string `json:"provider"`
	State    State  `json:"state"`

	Task       string `json:"task,omitempty"`
	Repository string `json:"repository,omitempty"`
	Commit     string `json:"commit,omitempty"` // in full, once the lease is active
	Mode       Mode   `json:"mode"`
	Dir        string `json:"dir"`
	Keep       string `json:"keep,omitempty"`

	// Limits are those in force, and NotApplied names the defaults that are not.
	Limits     Limits   `json:"limits,omitzero"`
	NotApplied []string `json:"not_applied,omitempty"`

	Created  time.Time `json:"created"`
	Deadline time.Time `json:"deadline"`
	// Held says that the deadline does not end the lease for now; see [Lease.Hold].
	Held bool `json:"held,omitempty"`

	// Linger is how long the sandbox waits for a new stream after losing its pool's.
	Linger time.Duration `json:"linger,omitempty"`

	// Auxiliary marks a sandbox that does not count towards the quota: it prepares
	// the image or the checkout of another, or waits in the warm pool.
	Auxiliary bool `json:"auxiliary,omitempty"`
}

// State is the stage that a lease is at. It counts towards the quota in all of them.
type State string

const (
	Provisioning State = "provisioning"
	Active       State = "active"
	Stopping     State = "stopping" // its provider failed to stop it, and will be asked again
)

// A Store keeps the records of the leases of any number of pools, in any number
// of processes. A record is stored before its sandbox exists and deleted after
// that has stopped. The default store is a folder under the pool's home.
type Store interface {
	// Owner returns the lasting name of all the pools that share the store.
	Owner(ctx context.Context) (string, error)
	// Claim takes the sole right to write the record of a lease, whether or not
	// there is one yet. It returns [ErrInUse] while anyone alive has that right.
	Claim(ctx context.Context, id string) (Claim, error)
	// List returns every record.
	List(ctx context.Context) ([]LeaseInfo, error)
}

// A Claim is the right to write one record. It is lost when its holder dies.
type Claim interface {
	// Save stores the record. If admit is not nil it is first given all the
	// records, and may refuse; no other Save with an admit comes in between.
	Save(ctx context.Context, info LeaseInfo, admit func([]LeaseInfo) error) error
	// Delete removes the record, if there is one.
	Delete(ctx context.Context) error
	// Close gives up the right.
	Close() error
}
