package server

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// shell is the workload that every token may use.
const shell = "shell"

const (
	maxKits, maxKitArgs   = 64, 1024
	maxNotes, maxNoteSize = 64, 8 << 10
)

func hasKits(o Order) bool {
	return o.Workload != "" && o.Workload != shell || len(o.Kits)+len(o.KitArgs) > 0
}

// Create takes a lease for a token, if the token may have all that the order asks for.
func (s *Server) Create(ctx context.Context, token *Token, order Order) (*Lease, error) {
	return s.create(ctx, token, order, nil)
}

// create is Create of a lease that starts from a checkpoint, unless from is nil.
func (s *Server) create(ctx context.Context, token *Token, order Order, from *start) (*Lease, error) {
	if err := checkOrder(order); err != nil {
		return nil, err
	}
	if err := token.Permit(order); err != nil {
		return nil, err
	}
	lease, err := s.fulfil(ctx, token, order, from)
	if err != nil && len(order.KitArgs)+len(order.Env) > 0 {
		return nil, confidential{err}
	}
	return lease, err
}

// checkOrder refuses what no token may ask for.
func checkOrder(o Order) error {
	switch image := o.Image; {
	case o.Keep != "":
		return fault.Inputf("keep: a server keeps no sandbox beyond its lease")
	case o.From != "" || o.Resume:
		return fault.Hint(fault.Inputf("from, resume: an order names no checkpoint"), "POST it to /v1/checkpoints/ID/fork")
	case len(o.Kits) > maxKits || len(o.KitArgs) > maxKitArgs:
		return fault.Inputf("kits, kit_args: an order has at most %d kits and %d args", maxKits, maxKitArgs)
	case hasKits(o) && (image.Base != "" || len(image.Layers)+len(image.Env) > 0):
		return fault.Hint(fault.Inputf("image: the workload decides base, layers and env"), `with kits, give only "packages" and "desktop"`)
	}
	return nil
}

func (s *Server) fulfil(ctx context.Context, token *Token, order Order, from *start) (lease *Lease, err error) {
	pool, err := s.Pool(order.Provider)
	if err != nil {
		return nil, err
	}
	terms := Terms{Token: token, Provider: order.Provider, Metadata: order.Metadata, notes: &notes{}, order: new(order), from: from}
	if from != nil && !hasKits(order) {
		order.Image = agentbox.Image{} // the pool has the very layers
	}
	var plan *sandbox.Plan
	if hasKits(order) {
		err = inTurn(ctx, s.building, func() (err error) { plan, err = s.planKits(ctx, pool, order, &terms); return err })
	} else {
		plan, err = s.planImage(ctx, pool, order)
	}
	if err != nil {
		return nil, err
	}
	defer plan.Close()
	if from != nil {
		plan = plan.OnFiles(from.Files)
	}
	if terms.command, err = workloadCommand(plan, order.Command); err != nil {
		return nil, err
	}
	if !order.Wait {
		return s.Start(ctx, plan, terms)
	}
	err = within(s.waiting, func() (err error) { lease, err = s.Start(ctx, plan, terms); return err })
	return lease, err
}

// planImage makes the plan of an order without kits.
func (s *Server) planImage(ctx context.Context, pool *agentbox.Pool, order Order) (*sandbox.Plan, error) {
	if image := order.Image; len(image.Packages) > 0 || image.Base != "" && image.Base != agentbox.Scratch {
		if err := inTurn(ctx, s.building, func() (err error) { order.Image, err = pool.Prepare(ctx, image); return err }); err != nil {
			return nil, err
		}
	}
	return sandbox.Prepare(ctx, sandbox.Host{}, pool, sandbox.Spec{Request: order.Request, Env: order.Env})
}

// workloadCommand returns the command that an invocation stands for, or nil if there is none.
func workloadCommand(plan *sandbox.Plan, given *api.Invocation) (*api.Command, error) {
	if given == nil {
		return nil, nil
	}
	kits := plan.Kits()
	if kits == nil {
		kits = &workload.Bundle{Kits: []workload.Kit{{Name: shell, Ref: shell}}, Cmd: []string{"bash"}}
	}
	command, err := kits.Converse(workload.Conversation{Prompt: given.Prompt, Resume: given.Resume, Continue: given.Continue}, given.Args, given.Terminal)
	return &api.Command{Args: command.Args, User: command.User}, err
}

// A confidential error may quote a caller's args or variables, so its text is
// sent to that caller and never logged.
type confidential struct{ error }

func (e confidential) Unwrap() error { return e.error }

// notes holds the latest of what a lease's kits have said. A nil one is empty.
type notes struct {
	mu    sync.Mutex
	texts []string
}

func (n *notes) add(text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.texts = append(n.texts[max(0, len(n.texts)+1-maxNotes):], fmt.Sprintf("%.*s", maxNoteSize, text))
}

func (n *notes) list() []string {
	if n == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.texts)
}
