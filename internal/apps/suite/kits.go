package suite

import (
	"context"
	"fmt"
	"slices"

	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// loadKits returns the tests with their kits, which release closes. It is done before any
// replay, so that questions come one at a time. Tests of one application with the same kits share them, and
// a test whose kits cannot be loaded is broken.
func (o Options) loadKits(ctx context.Context, tests []Test, needed []string) (_ []Test, release func()) {
	type result struct {
		kits *sandbox.LoadedKits
		err  error
	}
	results, given := map[string]result{}, o.KitArgs
	given.SkipUndeclared = true
	tests = slices.Clone(tests)
	for i, test := range tests {
		if test.err != nil || len(test.run.Kits) == 0 {
			continue
		}
		box := o.sandboxFor(test, needed)
		key := fmt.Sprintf("%q %q %q", test.run.ApplicationPath(), test.run.LocatedKits(), box.Env)
		r, loaded := results[key]
		if !loaded {
			r.kits, r.err = replay.LoadKits(ctx, test.run, box, given)
			results[key] = r
		}
		tests[i].kits, tests[i].err = r.kits, r.err
	}
	return tests, func() {
		for _, r := range results {
			r.kits.Close()
		}
	}
}
