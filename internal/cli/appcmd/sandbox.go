package appcmd

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/apps/replay"
	"github.com/agentbox/agentbox/internal/apps/session"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// replayFlags are the sandbox flags of the commands that replay.
type replayFlags struct {
	options.Flags
	kits workload.Choice
}

// add declares all of them but --kit.
func (f *replayFlags) add(set *pflag.FlagSet) {
	options.AddKitArgFlags(set, &f.kits)
	set.BoolVarP(&f.kits.Yes, "yes", "y", false, "grant what the recorded kits ask for without asking")
	f.Add(set)
}

// open returns the replay of a run, with its kits and a pool. The caller calls release once it is done.
func (f *replayFlags) open(ctx context.Context, con *console.Console, run *trace.Trace, o replay.Options) (_ *replay.Replay, release func() error, err error) {
	if o.Sandbox, err = sandboxOptions(con, &f.Flags); err != nil {
		return nil, nil, err
	}
	kits, err := replay.LoadKits(ctx, run, o.Sandbox, f.kits)
	if err != nil {
		return nil, nil, err
	}
	o.Sandbox.Kits = kits
	test, err := replay.New(run, o)
	if err == nil {
		test.Sandbox.Pool, err = options.Pool(ctx, con, f.Provider)
	}
	if err != nil {
		kits.Close()
		return nil, nil, err
	}
	return test, func() error {
		defer kits.Close()
		return test.Sandbox.Pool.Close()
	}, nil
}

// sandboxOptions returns what the flags say, with no kits and no pool: those are opened once the input has been checked.
func sandboxOptions(con *console.Console, common *options.Flags) (session.Sandbox, error) {
	spec, err := common.Spec()
	if err != nil {
		return session.Sandbox{}, err
	}
	host, err := options.Host(con)
	return session.Sandbox{Host: host, Request: spec.Request, Env: spec.Env, Hold: !common.FixedLease()}, err
}
