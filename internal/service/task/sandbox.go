package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
)

// The author of every commit that a task makes, on the host or in a sandbox.
const gitName, gitEmail = "agentbox", "agentbox@localhost"

// inSandbox calls use with a new sandbox of a workload at a commit. The bundle is
// nil if the sandbox has no kits.
func (j *Job) inSandbox(ctx context.Context, name, commit string, mode agentbox.Mode, use func(*agentbox.Runner, *workload.Bundle) error) (err error) {
	spec := j.spec(name, commit, mode)
	if j.Join != nil {
		leave, err := j.Join(ctx, &spec.Kits)
		if err != nil {
			return err
		}
		defer leave()
	}
	plan, err := sandbox.Prepare(ctx, j.Host, j.Pool, spec)
	if err != nil {
		return err
	}
	defer plan.Close()
	lease, err := j.start(ctx, plan)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && errors.Is(lease.Err(), agentbox.ErrExpired) {
			err = fault.Inputf("the task ran out of time: %w", lease.Err())
		}
		err = errors.Join(err, lease.Release(context.WithoutCancel(ctx)))
	}()
	if err := setGitIdentity(ctx, lease.Runner()); err != nil {
		return fmt.Errorf("set git's name and email: %w", err)
	}
	return use(lease.Runner(), plan.Kits())
}

func (j *Job) spec(name, commit string, mode agentbox.Mode) sandbox.Spec {
	spec := sandbox.Spec{Request: j.Request, Env: j.Env}
	request := &spec.Request
	request.Repository, request.Commit, request.Mode, request.Wait = j.Clone.gitDir(), commit, mode, true
	request.Dir = cmp.Or(request.Dir, agentbox.DefaultDir)
	request.Limits = request.Limits.Or(agentbox.Limits{Output: maxOutput})
	spec.Kits = j.Kits
	spec.Kits.Kits = slices.Concat(j.Kits.Kits, j.Settings.Kits)
	switch {
	case name != plain:
		spec.Kits.Workload = name
	case len(spec.Kits.Kits) == 0:
		spec.Kits.Args, spec.Kits.ArgsFiles = nil, nil // only an agent could take them
	default:
		spec.Kits.SkipUndeclared = j.Settings.HasAgent() // the agent's sandbox has checked them
	}
	return spec
}

// start boots a plan with the repository's rules. They are no part of the plan,
// or they would hold for its builds, which have no ceiling on private addresses.
func (j *Job) start(ctx context.Context, plan *sandbox.Plan) (*agentbox.Lease, error) {
	addRules := func(request *agentbox.Request) {
		request.Network.Allow = slices.Concat(request.Network.Allow, j.Settings.Allow)
	}
	if j.Start != nil {
		return j.Start(ctx, plan, addRules)
	}
	instance, err := plan.Start(ctx, func(ctx context.Context, request agentbox.Request) (*agentbox.Lease, error) {
		addRules(&request)
		return j.Pool.Acquire(ctx, request)
	})
	if err != nil {
		return nil, err
	}
	return instance.Lease, nil
}

// setGitIdentity lets agents and checks commit. Any other setting of git's wins over this one.
func setGitIdentity(ctx context.Context, runner *agentbox.Runner) error {
	const file = "/etc/gitconfig"
	root := runner.At("/", agentbox.Root)
	own, _ := root.ReadFile(ctx, file) // the image's, if it has one
	identity := fmt.Appendf(nil, "[user]\n\tname = %s\n\temail = %s\n", gitName, gitEmail)
	return root.WriteFile(ctx, file, append(identity, own...), 0o644)
}
