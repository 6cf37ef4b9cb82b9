package agentbox

import (
	"context"
	"errors"
	"slices"

	"github.com/agentbox/agentbox/internal/fault"
)

// Capabilities say what a provider can do, besides running a disposable sandbox
// with copy-on-write mounts. A zero field means that it cannot, so a provider
// need not change when a field is added.
//
// The pool never gives Create a spec that needs a capability which is missing.
// Create may still refuse one for a reason of the machine's, such as a kernel
// without cgroups.
type Capabilities struct {
	ReadOnlyMounts bool // a Mount may be ReadOnly
	WritableMounts bool // a Mount may be ReadWrite
	Keep           bool // a sandbox's files can outlast Stop
	ProcessLimit   bool // Limits.Processes can be enforced
	DiskLimit      bool // Limits.Disk can be enforced
	Docker         bool // a sandbox can run a Docker engine of its own

	// CheckDocker, which may be nil, returns the error with which Create would refuse Docker for a reason
	// of the machine's, so that nothing is built in vain. The ID is a kept sandbox's, or "".
	CheckDocker func(id string) error

	// DiskUsage returns the bytes that a kept sandbox's own files take, whether
	// it is running or not. That is 0 if there is no such sandbox.
	DiskUsage func(ctx context.Context, id string) (int64, error)

	// Checkpoints copies sandboxes' own files. Create then honours [Spec.Restore].
	Checkpoints Checkpointer
}

// A Checkpointer is the part of a provider that keeps copies of sandboxes' own files:
// all that a sandbox has changed in its layers and its copy-on-write mounts. A copy
// is known by a sandbox's ID and a name of the same form. No sandbox can reach it,
// and it outlasts Destroy. The pool makes one call at a time for each ID, and
// decides which copies stay.
type Checkpointer interface {
	// Save copies the files of a sandbox that is stopped or whose processes the pool
	// has paused, and returns once the copy would survive a power cut. Previous is
	// "", or a copy with which it may share content. The error matches
	// [io/fs.ErrNotExist] if there is no such sandbox.
	Save(ctx context.Context, id, name, previous string) (Saved, error)
	// Copy gives the sandbox to, which need not exist, a copy of id's under the same name.
	Copy(ctx context.Context, id, name, to string) error
	// Prune deletes a sandbox's copies but for those named, and whatever an interrupted call left.
	Prune(ctx context.Context, id string, keep []string) error
}

// Saved describes a copy of a sandbox's files.
type Saved struct {
	// Size is the bytes of the files.
	Size int64 `json:"size"`
	// Parts are the bytes that it takes, under any names. Copies that share a part give it the same name.
	Parts map[string]int64 `json:"parts"`
}

// Capabilities returns those of the pool's provider.
func (p *Pool) Capabilities() Capabilities { return p.config.Provider.Capabilities() }

// Check refuses a request that needs a capability which the pool's provider
// lacks: a mount or a checkpoint with [errors.ErrUnsupported], and all else with [ErrUnenforceable].
// It also refuses Docker where this machine cannot run it.
// Acquire does this first. Call it to find out before preparing an image.
func (p *Pool) Check(r Request) error {
	can := p.Capabilities()
	mount := func(accesses ...Access) string {
		if i := slices.IndexFunc(r.Mounts, func(m Mount) bool { return slices.Contains(accesses, m.Access) }); i >= 0 {
			return r.Mounts[i].Source
		}
		return ""
	}
	readOnly, writable := mount(ReadOnly, ""), mount(ReadWrite)
	const copyIn = "leave out the folder, and copy files in with `agentbox cp`"
	for _, need := range []struct {
		needed, present bool
		what            string
		cause           error
		hint            string
	}{
		{r.Keep != "", can.Keep, "keep a sandbox's files", ErrUnenforceable, "make the sandbox disposable with --rm"},
		{readOnly+writable != "", can.ReadOnlyMounts || can.WritableMounts, "mount this machine's folders", errors.ErrUnsupported, copyIn},
		{readOnly != "", can.ReadOnlyMounts, "mount " + readOnly + " read-only", errors.ErrUnsupported, copyIn},
		{writable != "", can.WritableMounts, "write to " + writable, errors.ErrUnsupported, "mount it as DIR:ro, and copy results out with `agentbox cp`"},
		{r.Repository != "", can.ReadOnlyMounts, "check out a repository", errors.ErrUnsupported, "copy its files in with `agentbox cp`"},
		{r.From != "", can.Checkpoints != nil, "start from a checkpoint", errors.ErrUnsupported, checkpointHint},
		{r.Docker, can.Docker, "run Docker in a sandbox", ErrUnenforceable, "leave out --docker, or use --provider local on Linux"},
		{r.Limits.Processes > 0, can.ProcessLimit, "limit a sandbox's processes", ErrUnenforceable, "leave out --pids, or use --provider local"},
		{r.Limits.Disk > 0, can.DiskLimit, "limit a sandbox's disk", ErrUnenforceable, "leave out --disk, or use --provider local"},
	} {
		if need.needed && !need.present {
			message := "the " + p.config.Provider.Name() + " provider cannot " + need.what
			return fault.Hint(fault.Input(refusal{message, need.cause}), need.hint)
		}
	}
	if !r.Docker || can.CheckDocker == nil || r.From != "" { // a checkpoint brings its own users
		return nil
	}
	if r.Keep == "" {
		return can.CheckDocker("")
	}
	return can.CheckDocker(keptID(p.owner, r.Keep))
}

// A refusal matches its cause without repeating the cause's words.
type refusal struct {
	message string
	cause   error
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.cause }
