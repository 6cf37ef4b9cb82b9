package agentbox

import (
	"context"
	"io"
	"time"
)

// A Provider makes the place for a sandbox, starts agentbox-guest in it, and
// hands over the guest's stream. Everything else is done above that stream.
//
// A sandbox has no network but loopback and sees nothing of the host but its
// mounts. A provider keeps its credentials, and the raw responses of its
// service, out of all that it returns, errors included. Its methods may be
// called at once from many goroutines and many processes. Its package imports
// package imagebuilder, unless it wraps another provider.
type Provider interface {
	// Name is what users type after --provider.
	Name() string

	// Capabilities says what the provider can do. It contacts nothing, and its
	// answer never changes.
	Capabilities() Capabilities

	// Create starts a sandbox. With spec.Keep, the files left by a stopped
	// sandbox of the same ID are there again. It may come back with other
	// layers, mounts and limits: what it wrote and deleted then lies on the new
	// layers, and nothing else of the old ones is left. If Create fails or is
	// interrupted, a later one still finds those files.
	//
	// What the spec asks for is enforced or refused, with [ErrUnenforceable],
	// the reason and a remedy. After an error the pool calls Stop or Destroy.
	Create(ctx context.Context, spec Spec) (Sandbox, error)

	// Connect opens a new stream to a running sandbox that lost its last one.
	// It is called only if Create returned a Linger; a provider that never does
	// returns [errors.ErrUnsupported]. An error that matches [ErrClosed] says
	// why the sandbox has ended, and becomes the lease's; any other is retried.
	Connect(ctx context.Context, id string) (io.ReadWriteCloser, error)

	// Stop returns once the sandbox's processes have ended. The files of a kept
	// sandbox stay. It is no error if the sandbox is stopped or gone.
	Stop(ctx context.Context, id string) error

	// Destroy stops the sandbox and deletes all that belongs to it, whatever
	// state a crash left it in. It is no error if the sandbox is gone.
	Destroy(ctx context.Context, id string) error

	// List returns the sandboxes, running or not, created with this owner.
	List(ctx context.Context, owner string) ([]Listing, error)
}

// A Spec is a Request resolved to what a provider needs.
type Spec struct {
	ID       string // 16 lower-case letters and digits, unique across owners
	Owner    string // tells apart the pools that share a provider
	Hostname string
	Layers   []Layer  // the root file system, bottom first
	Env      []string // the image's NAME=value
	Mounts   []Mount  // outer targets first, with absolute sources

	// Limits must be enforced, or else refused. Defaults has values for the
	// fields that are zero there, to be enforced where that is possible; if
	// neither names the memory, the default is half of the machine's. Command
	// and Output are the pool's business.
	Limits, Defaults Limits

	// Deadline is when the lease ends unless it is renewed. The guest keeps to
	// it by itself.
	Deadline time.Time
	// Keep asks for files that outlast Stop.
	Keep bool
	// Docker asks for an engine in the sandbox. Its programs are in the layers.
	Docker bool
	// Restore, unless it is empty, names one of the sandbox's copies; see [Checkpointer].
	// The sandbox starts with those files, and loses any that it had. With Keep, they
	// must survive a power cut once Create has returned.
	Restore string
}

// A Layer is an OCI layer on the host: a tar archive, plain or compressed with zstd.
type Layer struct {
	Digest string `json:"digest"` // sha256:HEX of the uncompressed archive
	Path   string `json:"path"`
}

// A Sandbox is what a provider started.
type Sandbox struct {
	// Stream leads to the guest. The pool closes it.
	Stream io.ReadWriteCloser
	// Linger is how long the guest should wait for a Connect after losing its
	// stream. With none, it ends at once.
	Linger time.Duration
	// Limits are those in force.
	Limits Limits
	// NotApplied gives the reason for each default limit that is not, by the
	// limit's name: "cpus", "memory", "processes" or "disk".
	NotApplied map[string]error
	// GivesBack, which may be nil, reports whether users besides root and the agent may own files in
	// the mounts, which stopping the sandbox gives to the mounts' owners. It is called after that too.
	GivesBack func() bool
}

// A Listing is a sandbox as its provider knows it.
type Listing struct {
	ID      string
	Running bool
	Keep    bool
}
