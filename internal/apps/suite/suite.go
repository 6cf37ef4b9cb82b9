// Package suite runs many kept runs as one set of tests, and reports on them together. Package
// replay decides whether one replay passes.
package suite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// The most that Options may ask for.
const (
	maxJobs   = 256
	maxRepeat = 1000
)

// Options say how to run the tests.
type Options struct {
	// Jobs is how many replays run at once, and Repeat how often each test does.
	Jobs, Repeat int
	// Update accepts what differs, as replay.Replay.Update does.
	Update bool
	// Sandbox has no Kits: each test gets its own.
	Sandbox session.Sandbox
	// KitArgs has the args for the tests' kits, read already, and says whether to ask for consent.
	KitArgs workload.Choice
	// Root, if set, gets a folder for each test's replays, instead of the test's own folder.
	Root string
	// OnResult, if set, is called for each test when it ends, one call at a time.
	OnResult func(Result)
}

// Check refuses options that cannot be followed.
func (o Options) Check() error {
	switch {
	case o.Jobs < 1 || o.Jobs > maxJobs:
		return fault.Inputf("--jobs: want 1 to %d, not %d", maxJobs, o.Jobs)
	case o.Repeat < 1 || o.Repeat > maxRepeat:
		return fault.Inputf("--repeat: want 1 to %d, not %d", maxRepeat, o.Repeat)
	case o.Update && o.Repeat > 1:
		return fault.Hint(fault.Inputf("--update and --repeat do not go together"), "update first, then repeat")
	}
	return nil
}

// Run replays every test. One that cannot be replayed is Broken, and does not
// stop the others. The only error is the end of ctx.
func Run(ctx context.Context, tests []Test, o Options) (*Summary, error) {
	var needed []string
	for _, test := range tests {
		if test.run != nil {
			needed = append(needed, replay.Variables(test.run)...)
		}
	}
	tests, release := o.loadKits(ctx, tests, needed)
	defer release()
	return runWith(ctx, tests, o, func(ctx context.Context, test Test) (attempt, error) {
		return o.replay(ctx, test, needed)
	})
}

func runWith(ctx context.Context, tests []Test, o Options, try func(context.Context, Test) (attempt, error)) (*Summary, error) {
	summary := &Summary{SchemaVersion: trace.Version, StartedAt: time.Now().UTC(), Tests: make([]Result, len(tests))}
	var (
		group errgroup.Group
		mu    sync.Mutex
	)
	group.SetLimit(o.Jobs)
	for i, test := range tests {
		result := &summary.Tests[i]
		result.Name = test.Name
		for n := 0; n < o.Repeat && ctx.Err() == nil; n++ {
			group.Go(func() error {
				began := time.Now()
				a, err := try(ctx, test)
				mu.Lock()
				defer mu.Unlock()
				if unused := result.add(a, err, time.Since(began)); unused != nil {
					_ = os.RemoveAll(unused.Dir) // it only takes up room
				}
				if result.Replays == o.Repeat && o.OnResult != nil && ctx.Err() == nil {
					o.OnResult(*result)
				}
				return nil
			})
		}
	}
	_ = group.Wait() // the errors are in the results
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	summary.FinishedAt = time.Now().UTC()
	summary.Passed = !slices.ContainsFunc(summary.Tests, func(r Result) bool { return r.Status.Fails() })
	return summary, nil
}

// replay makes one replay of a test. needed has the variables of all the tests.
func (o Options) replay(ctx context.Context, test Test, needed []string) (a attempt, err error) {
	if test.err != nil {
		return a, test.err
	}
	options := replay.Options{Sandbox: o.sandboxFor(test, needed)}
	if o.Root != "" {
		options.Root = filepath.Join(o.Root, folderName(test.Name))
	}
	if options.Settings, err = replay.LoadSettings(test.run); err != nil {
		return a, err
	}
	r, err := replay.New(test.run, options)
	if err != nil {
		return a, err
	}
	if o.Update {
		a.report, err = r.Update(ctx, 0)
	} else {
		a.report, err = r.Run(ctx)
	}
	if err == nil {
		a.advice = r.Advice(a.report, test.Name)
	}
	return a, err
}

// sandboxFor returns as much of the suite's sandbox as is meant for one test.
func (o Options) sandboxFor(test Test, needed []string) session.Sandbox {
	box := o.Sandbox
	box.Request.Wait, box.Kits, box.Env = true, test.kits, envFor(box.Env, replay.Variables(test.run), needed)
	if test.run.Conditions.Virtual() {
		// What opens the network is for the other tests. The rest is for the install hooks of this one's kits.
		network := &box.Request.Network
		network.Allow, network.Secrets, network.Ports = nil, nil, nil
	}
	return box
}

// envFor leaves out the variables that are meant for other tests: those that
// some test needs, and this one does not.
func envFor(env, own, needed []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return slices.Contains(needed, name) && !slices.Contains(own, name)
	})
}

// folderName turns a test's path into one name that is neither hidden nor too long.
func folderName(name string) string {
	parts := strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '.' })
	if len(parts) == 0 {
		return "test"
	}
	return fmt.Sprintf("%.60s", strings.Join(parts, "-"))
}
