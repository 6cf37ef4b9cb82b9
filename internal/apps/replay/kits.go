package replay

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// LoadKits loads the kits that a replay of the run needs in its Sandbox, and asks for consent to
// them. given has more args, and may name kits to use in the place of the recorded ones.
// The result is nil if there are none.
func LoadKits(ctx context.Context, run *trace.Trace, box session.Sandbox, given workload.Choice) (_ *sandbox.LoadedKits, err error) {
	for _, k := range run.LocatedKits() {
		record := workload.Record{Name: k.Name, Ref: k.Ref, Pin: k.Pin, Args: k.Args, SecretArgs: k.SecretArgs}
		if k.Path != "" {
			if record.Ref, err = filepath.Abs(k.Path); err != nil {
				return nil, err
			}
		}
		given.Records = append(slices.Clip(given.Records), record)
	}
	if given.Application, err = filepath.Abs(run.ApplicationPath()); err != nil {
		return nil, err
	}
	kits, err := sandbox.LoadKits(ctx, box.Host, sandbox.Spec{Kits: given, Env: box.Env})
	if err != nil {
		return nil, fmt.Errorf("load the run's kits: %w", err)
	}
	return kits, nil
}

// kitDrift says how the kits differ from the recorded ones.
func kitDrift(recorded, now []trace.Kit) (drift []string) {
	for _, k := range now {
		if slices.ContainsFunc(recorded, func(old trace.Kit) bool {
			return old.Name == k.Name && old.Digest != "" && k.Digest != "" && old.Digest != k.Digest
		}) {
			drift = append(drift, "the files of the kit "+k.Name+" have changed")
		}
	}
	return append(drift, differences("the kit %s", kitFacts(recorded), kitFacts(now))...)
}

// kitFacts returns where each kit is from and what its args are. It leaves out
// paths, which differ between checkouts.
func kitFacts(kits []trace.Kit) map[string]string {
	facts := map[string]string{}
	for _, k := range kits {
		facts[k.Name] = cmp.Or(k.Pin, k.Ref, "local")
		for name, value := range k.Args {
			facts["arg "+k.Name+"."+name] = fmt.Sprintf("%q", value)
		}
		for _, name := range k.SecretArgs {
			facts["arg "+k.Name+"."+name] = "secret"
		}
	}
	return facts
}
