package sandbox

import (
	"context"
	"fmt"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// LoadedKits have been loaded and approved once, for any number of plans whose images
// differ. See [Spec.Loaded]. They are safe for concurrent use.
type LoadedKits struct {
	// Records describe the mixins, and Secrets are the values of args that they leave out, by KIT.NAME.
	Records []workload.Record
	Secrets map[string]string
	// Hidden are the args files.
	Hidden []string
	// NetworkUser names a kit that has a network once the kits are installed, and
	// BackgroundUser one that has a hook for the background. Each is empty if none has.
	NetworkUser, BackgroundUser string

	mu        sync.Mutex
	selection *workload.Selection
	bundles   map[string]*workload.Bundle // by the image that was asked for
}

// LoadKits loads the spec's kits and asks for consent, but builds nothing. It returns
// nil if the spec has no kits. Close them once their sandboxes have started.
func LoadKits(ctx context.Context, host Host, spec Spec) (*LoadedKits, error) {
	if !spec.hasKits() {
		return nil, nil
	}
	selection, err := workload.Select(ctx, host, spec.choice())
	if err != nil {
		return nil, err
	}
	if err := selection.Approve(ctx); err != nil {
		selection.Close()
		return nil, err
	}
	k := &LoadedKits{
		Hidden: selection.Hidden(), NetworkUser: selection.NetworkUser(), BackgroundUser: selection.BackgroundUser(),
		selection: selection, bundles: map[string]*workload.Bundle{},
	}
	k.Records, k.Secrets = selection.Records()
	return k, nil
}

// Close lets go of the kits' files and layers. It does nothing if k is nil.
func (k *LoadedKits) Close() {
	if k != nil {
		k.selection.Close()
	}
}

func (k *LoadedKits) build(ctx context.Context, pool *agentbox.Pool, request agentbox.Request) (_ *workload.Bundle, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := fmt.Sprintf("%#v", request.Image)
	if k.bundles[key] == nil {
		k.bundles[key], err = k.selection.Build(ctx, pool, request)
	}
	return k.bundles[key], err
}
