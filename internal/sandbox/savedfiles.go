package sandbox

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// SavedFiles says what is in the checkpoint of a lease that is not kept, as far as
// a plan must know to start from it. It holds no secret.
type SavedFiles struct {
	Lease string `json:"lease"`
	// Since is when the first lease with that ID began.
	Since time.Time `json:"since"`
	// Installs is what [workload.Bundle.Installs] returned.
	Installs []string `json:"installs,omitempty"`
	// Secrets names those whose placeholders the files may hold.
	Secrets []string `json:"secrets,omitempty"`
}

// DescribeFiles is for a checkpoint of a lease. Kits is its instance's, and from is what it started with, if anything.
func DescribeFiles(ctx context.Context, lease *agentbox.Lease, kits *workload.Bundle, from SavedFiles) (SavedFiles, error) {
	network, err := private.Of(lease).Network(ctx)
	files := SavedFiles{Lease: lease.ID(), Since: lease.Info().Created}
	files.Secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(from.Secrets, network.Secrets))))
	if from.Lease == lease.ID() {
		files.Since = from.Since
	}
	if kits != nil {
		files.Installs = kits.Installs()
	}
	return files, err
}

// OnFiles returns a plan that does not install again the kits that the files have. Only the original is closed.
func (p *Plan) OnFiles(files SavedFiles) *Plan {
	other := *p
	if other.selection = nil; p.kits != nil {
		other.kits = p.kits.WithInstalls(files.Installs)
		other.kits.Installed = true
	}
	return &other
}

// ForgetOrigin takes what identifies the files' lease out of another one that has started
// from them, with these mounts. Nothing may have run in it yet.
func (f SavedFiles) ForgetOrigin(ctx context.Context, lease *agentbox.Lease, mounts []agentbox.Mount) error {
	if lease.ID() == f.Lease {
		return nil
	}
	var shared, checkouts []string
	for _, mount := range mounts {
		shared = append(shared, mount.Target)
	}
	if info := lease.Info(); info.Repository != "" && info.Mode.Writes() {
		checkouts = []string{info.Dir}
	} else if info.Repository != "" {
		shared = append(shared, info.Dir)
	}
	root := lease.Runner().At("/", agentbox.Root)
	if err := removeMeshIdentity(ctx, root, shared); err != nil || len(f.Secrets) == 0 {
		return err
	}
	if err := replacePlaceholders(ctx, root, swapOf(f.Secrets, f.Lease, lease.ID()), f.Since, checkouts, shared); err != nil {
		return fmt.Errorf("replace the origin's placeholders: %w", err)
	}
	return nil
}
