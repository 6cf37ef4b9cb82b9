package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

const recordFormat = 1

// A Record is all that is needed to boot a sandbox. It may hold private values,
// in Env and Plan, so it is stored for its owner alone and never printed.
type Record struct {
	Version  int       `json:"version"`
	Provider string    `json:"provider"`
	Created  time.Time `json:"created"`

	// Request is as the user's flags made it, without the plan and the folders.
	Request    agentbox.Request `json:"request"`
	FixedLease bool             `json:"fixed_lease,omitempty"`
	Env        []string         `json:"env,omitempty"`
	Plan       *workload.Plan   `json:"plan"`

	Folders []workspace.Folder `json:"folders,omitempty"`
	// Cloned is the top of the working tree of which the first folder is a clone, if it is.
	Cloned string `json:"cloned,omitempty"`

	// Removing is set before the first of the sandbox's files is deleted.
	Removing bool `json:"removing,omitempty"`
}

// Resolve returns the whole request for the sandbox b, which need not be stored.
func (r *Record) Resolve(b Box) (agentbox.Request, error) {
	request := r.Request
	request.Mounts, request.Dir = nil, r.Plan.Dir
	request.Network.Grants, request.Network.Ports = slices.Clone(request.Network.Grants), slices.Clone(request.Network.Ports)
	for i, folder := range r.Folders {
		if i == 0 {
			request.Dir = workspace.Target(folder.Path)
		}
		if i == 0 && r.Cloned != "" {
			request.Mounts = workspace.CloneMounts(b.CloneDir(), r.Cloned, agentbox.ReadWrite)
			continue
		}
		mounts, err := folder.Mounts()
		if err != nil {
			return request, err
		}
		request.Mounts = append(request.Mounts, mounts...)
	}
	var err error
	if request.Mounts, err = workspace.Hide(request.Mounts, r.Plan.Hidden, b.Dirs); err != nil {
		return request, err
	}
	request.Dir = cmp.Or(request.Dir, agentbox.DefaultDir)
	return request, r.Plan.Apply(&request)
}

// Boot leases the sandbox and readies it for its workload. Notify is told what
// went wrong without stopping that.
func (r *Record) Boot(ctx context.Context, b Box, pool *agentbox.Pool, notify func(string)) (*agentbox.Lease, error) {
	if r.Removing {
		return nil, fault.Hint(fault.Inputf("sandbox %s is half removed", b.Name), "finish that: agentbox rm "+b.Name)
	}
	request, err := r.Resolve(b)
	if err != nil {
		return nil, err
	}
	lease, err := pool.Acquire(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := r.ready(ctx, b, lease, notify); err != nil {
		return nil, errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
	}
	return lease, nil
}

func (r *Record) ready(ctx context.Context, b Box, lease *agentbox.Lease, notify func(string)) error {
	if r.Request.Image.Desktop {
		if _, err := lease.Runner().Desktop(ctx, agentbox.DesktopOptions{}); err != nil {
			return err
		}
	}
	changed, err := r.Plan.Boot(ctx, lease, r.Env, notify)
	if err != nil {
		return err
	}
	if changed && r.Request.Keep != "" {
		if _, err := b.Update(ctx, func(stored *Record) error { stored.Plan = r.Plan; return nil }); err != nil {
			return fmt.Errorf("store sandbox %s: %w", b.Name, err)
		}
	}
	if len(r.Env) == 0 {
		return nil
	}
	return lease.Runner().Setenv(ctx, r.Env...) // after the hooks, which get only what they list
}
