package netcmd

import (
	"cmp"
	"context"
	"errors"

	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// status asks a running sandbox's gateway.
func status(ctx context.Context, dirs home.Dirs, name string) (gateway.Status, error) {
	control, err := gateway.Dial(dirs, name)
	if err != nil {
		return gateway.Status{}, err
	}
	defer control.Close()
	return control.Status(ctx)
}

// readSandbox returns the settings that a sandbox has, or will have when it next boots.
func readSandbox(ctx context.Context, dirs home.Dirs, name string) (gateway.Settings, error) {
	running, err := status(ctx, dirs, name)
	if !errors.Is(err, gateway.ErrNotRunning) {
		return running.Settings, err
	}
	b, err := sandbox.Named(name)
	if err != nil {
		return gateway.Settings{}, err
	}
	record, err := b.Load()
	if err != nil {
		return gateway.Settings{}, err
	}
	err = record.Plan.Apply(&record.Request)
	n := record.Request.Network
	return gateway.Settings{Mode: gateway.Mode(n.Mode), Allow: n.Allow, Deny: n.Deny, Hosts: n.Hosts, Secrets: n.Secrets, Ports: n.Ports, Grants: n.Grants, Inherit: n.Inherit}, err
}

// changeSandbox changes a sandbox's rules or ports: now if it is running, and for
// its later boots if it is kept.
func changeSandbox(ctx context.Context, dirs home.Dirs, name string, change func(*gateway.Settings) error) error {
	b, err := sandbox.Named(name)
	if err != nil {
		return err
	}
	apply := func(record *sandbox.Record) error {
		settings, err := readSandbox(ctx, dirs, name)
		if err != nil {
			return err
		}
		if err := cmp.Or(change(&settings), settings.Check()); err != nil {
			return err
		}
		stored := &record.Request.Network
		stored.Allow, stored.Deny, stored.Ports = settings.Allow, settings.Deny, settings.Ports
		control, err := gateway.Dial(dirs, name)
		if errors.Is(err, gateway.ErrNotRunning) {
			return nil
		} else if err != nil {
			return err
		}
		defer control.Close()
		return control.Replace(ctx, settings)
	}
	// The lock keeps out a boot that has read the record and has no gateway yet.
	lock, err := b.Lock(ctx, false)
	if errors.Is(err, sandbox.ErrNotFound) {
		return apply(new(sandbox.Record)) // it may be a lease without a name
	} else if err != nil {
		return err
	}
	defer lock.Close()
	_, err = b.Update(ctx, apply)
	return err
}
