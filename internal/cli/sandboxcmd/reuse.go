package sandboxcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentbox/agentbox/internal/cli/options"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/supervisor"
)

// reuse joins a kept sandbox that is as wished, and adds to it the rules,
// limits and variables given now.
func (w *wish) reuse(ctx context.Context, stored *sandbox.Record, stay supervisor.Stay) (*supervisor.Client, error) {
	name, wanted := w.box.Name, w.record
	if difference := w.differs(stored); difference != "" {
		return nil, fault.Hint(fault.Inputf("sandbox %s cannot be reused: %s", name, difference),
			"give this one another --name, or remove that one: agentbox rm "+name)
	}
	if stored.Cloned != "" {
		w.con.Notef("Sandbox %s has the clone of %s, without your later changes. For a new one, give another --name.",
			name, stored.Created.Local().Format("2006-01-02 15:04"))
	}
	client, err := supervisor.Dial(ctx, w.box, stay)
	if err != nil && !errors.Is(err, supervisor.ErrStopped) {
		return nil, err
	}
	err = w.amend(ctx, func(r *sandbox.Record) error {
		limits := wanted.Request.Limits.Or(r.Request.Limits)
		if client != nil && limits != r.Request.Limits {
			return fault.Hint(fault.Inputf("sandbox %s is running with other limits", name), "stop it first: agentbox stop "+name)
		}
		r.Request.Limits, r.Request.Network = limits, options.MergeNetwork(r.Request.Network, wanted.Request.Network)
		r.Request.Duration, r.FixedLease = cmp.Or(wanted.Request.Duration, r.Request.Duration), wanted.FixedLease || r.FixedLease
		r.Env = append(slices.DeleteFunc(r.Env, func(old string) bool { return slices.Contains(wanted.Env, old) }), wanted.Env...)
		r.Plan.Hidden = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Plan.Hidden, w.kits.Hidden()))))
		return nil
	})
	if err == nil && client == nil {
		if client, err = supervisor.Start(ctx, w.box, stay, w.con.Notify); err != nil {
			// What it cannot boot with must not stay.
			_ = w.amend(context.WithoutCancel(ctx), func(r *sandbox.Record) error { r.Request = stored.Request; return nil })
		}
		return client, err
	}
	if err == nil {
		err = w.bringUpToDate(ctx, client)
	}
	if err != nil && client != nil {
		client.Close()
	}
	return client, err
}

// amend changes the stored record, and makes that the wish's.
func (w *wish) amend(ctx context.Context, change func(*sandbox.Record) error) error {
	r, err := w.box.Update(ctx, change)
	if err == nil {
		w.record = *r
	}
	return err
}

func (w *wish) bringUpToDate(ctx context.Context, client *supervisor.Client) error {
	request, err := w.record.Resolve(w.box)
	if err != nil {
		return err
	}
	return errors.Join(client.SetNetwork(ctx, request.Network), client.Runner().Setenv(ctx, w.record.Env...))
}

// differs says how a stored sandbox is not the one wished for, or returns "".
func (w *wish) differs(stored *sandbox.Record) string {
	wanted := w.record
	lacks := func(name string) bool { return !slices.Contains(stored.Request.Image.Packages, name) }
	switch missing := slices.IndexFunc(wanted.Request.Image.Packages, lacks); {
	case !slices.Equal(stored.Folders, wanted.Folders):
		return fmt.Sprintf("its folders are %v, not %v", stored.Folders, wanted.Folders)
	case stored.Cloned != "" && wanted.Cloned == "":
		return "it was made with --clone"
	case stored.Cloned != wanted.Cloned:
		return "it was made without --clone"
	case w.provider != "" && w.provider != "auto" && w.provider != stored.Provider:
		return fmt.Sprintf("its provider is %s, not %s", stored.Provider, w.provider)
	case wanted.Request.Image.Desktop && !stored.Request.Image.Desktop:
		return "it was made without --desktop"
	case missing >= 0:
		return "it was made without the package " + wanted.Request.Image.Packages[missing]
	}
	return w.kits.Differs(stored.Plan)
}
