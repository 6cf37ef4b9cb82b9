package server

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// planKits builds an order's workload and kits, and completes the terms on which
// they start. The operator has agreed to the kits as they are with their default
// args. Whatever the caller changes of that is held to the token.
func (s *Server) planKits(ctx context.Context, pool *agentbox.Pool, order Order, terms *Terms) (*sandbox.Plan, error) {
	token := terms.Token
	kits, err := s.reviewKits(ctx, token, order)
	if err != nil {
		return nil, err
	}
	spec := sandbox.Spec{
		Request: order.Request, Env: order.Env,
		Kits: workload.Choice{Workload: order.Workload, Kits: order.Kits, Args: order.KitArgs, Yes: true},
	}
	if !token.Can(Host) {
		spec.Request.Network = agentbox.Network{} // all tokens share what is built, so none may set a build's rules
	}
	plan, err := s.buildKits(ctx, pool, spec, kits.secrets(), terms.notes)
	if err != nil {
		return nil, err
	}
	terms.networkFromArgs = kits.networkFromArgs(plan.Kits().Setup, order.Env)
	terms.Adjust = func(request *agentbox.Request) (err error) {
		if !token.Can(Host) {
			for _, port := range request.Network.Ports {
				terms.notes.add(fmt.Sprintf("port %s is not published, since that takes the scope host", port))
			}
			if request.Network, err = kits.network(token, order, request.Network.Grants); err != nil {
				return err
			}
		}
		if request.Network.Mode != agentbox.NetworkNone {
			request.Network.Secrets = slices.Compact(slices.Sorted(slices.Values(slices.Concat(request.Network.Secrets, kits.secrets()))))
		}
		return nil
	}
	return plan, nil
}

// buildKits prepares spec with a config folder of its own, so that a caller's
// choices never count as the operator's approvals, and its kits learn of no
// secret but the named ones.
func (s *Server) buildKits(ctx context.Context, pool *agentbox.Pool, spec sandbox.Spec, secrets []string, said *notes) (_ *sandbox.Plan, err error) {
	host := sandbox.Host{Dirs: s.Dirs}
	if host.Dirs.Config, err = os.MkdirTemp("", "agentbox-order"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(host.Dirs.Config)
	for _, name := range secrets {
		stored, err := secret.StoreIn(s.Dirs.Config).Get(name)
		if err != nil {
			return nil, err
		}
		// Only the gateway needs the value, and it reads the server's own store.
		stored.Value, stored.Command = "", "false"
		if err := secret.StoreIn(host.Dirs.Config).Set(stored); err != nil {
			return nil, err
		}
	}
	built := false
	host.Notify = func(text string) {
		if built { // what comes earlier is for a person who is asked to approve
			said.add(text)
		}
	}
	plan, err := sandbox.Prepare(ctx, host, pool, spec)
	if err != nil {
		return nil, err
	}
	built = true
	for _, skipped := range plan.Kits().Skipped() {
		if !skipped.Replaced {
			said.add(fault.Printable(skipped.String()))
		}
	}
	return plan, nil
}
