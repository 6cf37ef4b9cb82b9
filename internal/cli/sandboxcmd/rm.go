package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

var errUnapplied = fault.Exit(fault.StatusNo, errors.New("unapplied work"))

func rmCommand(con *console.Console) *cobra.Command {
	cmd := &cobra.Command{Use: "rm", Short: "Stop sandboxes and delete their files", Example: "  agentbox rm dev"}
	force := cmd.Flags().BoolP("force", "f", false, "drop a clone's unapplied work too")
	here := forEach(cmd, func(ctx context.Context, b sandbox.Box) error {
		if !b.Exists() {
			con.Notef("There is no sandbox named %s.", b.Name)
			return nil
		}
		return remove(ctx, con, b, *force)
	}).RunE
	var where server
	where.addFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		if where != "" {
			return where.release(cmd.Context(), con, names)
		}
		return here(cmd, names)
	}
	return cmd
}

// remove deletes a sandbox, unless that would drop unapplied work.
func remove(ctx context.Context, con *console.Console, b sandbox.Box, force bool) error {
	// A refusal should leave a sandbox running, but only a stopped one's work is final.
	if !force && supervisor.Running(b) {
		if err := checkApplied(ctx, con, b); err != nil {
			return err
		}
	}
	if err := supervisor.Stop(ctx, b); err != nil { // which also ends a boot that holds the lock
		return err
	}
	lock, err := b.Lock(ctx, false)
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if err := supervisor.Stop(ctx, b); err != nil {
		return err
	}
	if !force {
		if err := checkApplied(ctx, con, b); err != nil {
			return err
		}
	} else if clone, err := workspace.OpenClone(ctx, b.CloneDir()); err == nil {
		clone.Close() // having undone an unfinished apply
	}
	var providers []string
	if record, err := b.Update(ctx, func(r *sandbox.Record) error { r.Removing = true; return nil }); err == nil {
		providers = []string{record.Provider}
	} else {
		providers = options.InUse(ctx, con)
	}
	return erase(ctx, con, b, providers...)
}

// checkApplied returns errUnapplied if a sandbox has, or may have, work that the user does not.
func checkApplied(ctx context.Context, con *console.Console, b sandbox.Box) error {
	record, err := b.Load()
	if _, missing := os.Stat(b.CloneDir()); missing != nil || errors.Is(err, sandbox.ErrNotFound) || err == nil && record.Removing {
		return nil
	}
	var unapplied string
	if err := review(ctx, con, b, func(_ *agentbox.Pool, _ *workspace.Clone, r workspace.Review) error {
		unapplied = r.Unapplied()
		return nil
	}); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		unapplied = fmt.Sprintf("it cannot be told how much (%v)", err)
	}
	if unapplied == "" {
		return nil
	}
	return fault.Hint(fmt.Errorf("sandbox %s is kept, for its %w: %s", b.Name, errUnapplied, unapplied),
		fmt.Sprintf("see it with `agentbox diff %[1]s`, take it with `agentbox apply %[1]s`, or drop it with `agentbox rm --force %[1]s`", b.Name))
}

// erase deletes all there is of a sandbox that has no supervisor. If it is not
// known which of several providers had it, those that cannot be reached did not.
func erase(ctx context.Context, con *console.Console, b sandbox.Box, providers ...string) error {
	for _, provider := range providers {
		if provider == "" {
			continue
		}
		err := withPool(ctx, con, provider, func(pool *agentbox.Pool) error { return pool.Remove(ctx, b.Name) })
		if err != nil && (len(providers) == 1 || !errors.Is(err, agentbox.ErrUnavailable)) {
			return err
		}
	}
	return removeall.Tree(b.Path(""))
}
