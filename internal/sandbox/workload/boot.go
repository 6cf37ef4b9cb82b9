package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/redact"
)

// A boot is one readying of a plan's sandbox.
type boot struct {
	*Plan
	lease  *agentbox.Lease
	files  *agentbox.Runner // the agent's, for the whole file system
	env    []string
	notify func(string)
	hide   redact.Secrets
	// credentials are those of the phase at hand.
	credentials map[string]gateway.Bound
}

// Boot readies a sandbox that has just started for its workload. The first time
// it installs the kits, and an error then leaves a sandbox to destroy. What goes
// wrong at start-up is only told to notify, which a background hook may call
// later. If the plan has changed, store it again. Env is the user's own
// variables, which hooks may list.
func (p *Plan) Boot(ctx context.Context, lease *agentbox.Lease, env []string, notify func(string)) (changed bool, err error) {
	b := &boot{Plan: p, lease: lease, env: env, files: lease.Runner().At("/", agentbox.Agent), hide: redactor(p.Args, p.Setup.Secrets)}
	b.notify = func(text string) { notify(fault.Printable(b.hide.String(text))) }
	first := !p.Installed
	if first {
		if err := b.install(ctx); err != nil {
			return false, b.hide.Error(err)
		}
	}
	if err := b.lookUpCredentials(ctx); err != nil {
		return false, err
	}
	switch err := b.prepare(ctx); {
	case err != nil && first:
		return false, b.hide.Error(err)
	case err != nil:
		b.notify(err.Error())
	}
	p.Installed = true
	for _, hook := range p.Setup.Startup {
		if b.startup(ctx, hook); ctx.Err() != nil {
			return first, context.Cause(ctx)
		}
	}
	return b.eraseSpent(ctx) || first, nil
}

func (b *boot) install(ctx context.Context) error {
	if err := b.writeGitIdentity(ctx); err != nil {
		b.notify("set git's name and email: " + err.Error())
	}
	if err := b.makeVolumes(ctx, true); err != nil {
		return err
	}
	if err := b.writeFiles(ctx, true); err != nil {
		return err
	}
	if len(b.Setup.Install) == 0 {
		return nil
	}
	return private.Of(b.lease).Installing(ctx, func() error {
		if err := b.lookUpCredentials(ctx); err != nil {
			return err
		}
		for _, hook := range b.Setup.Install {
			if err := b.installHook(ctx, hook); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *boot) prepare(ctx context.Context) error {
	if b.Setup.Agent {
		if err := b.files.Setenv(ctx, append(b.modes(), "SANDBOX_ID="+b.lease.ID())...); err != nil {
			return err
		}
	}
	if b.Installed {
		if err := b.makeVolumes(ctx, false); err != nil {
			return err
		}
	}
	if err := b.writeFiles(ctx, false); err != nil {
		return err
	}
	if err := b.writeLogins(ctx); err != nil {
		return err
	}
	return b.writeContext(ctx)
}

func (b *boot) lookUpCredentials(ctx context.Context) (err error) {
	if b.Setup.Credentials != nil {
		if b.credentials, err = private.Of(b.lease).Credentials(ctx); err != nil {
			return fmt.Errorf("look up the kits' credentials: %w", err)
		}
	}
	return nil
}

// modes returns the variables by which kits learn how each service is authenticated.
func (b *boot) modes() (env []string) {
	for _, c := range b.Setup.Credentials {
		mode := "none"
		if state, ok := b.credentials[c.Service]; ok {
			mode = state.Mode
		}
		env = append(env, "SBX_CRED_"+strings.ToUpper(strings.ReplaceAll(c.Service, "-", "_"))+"_MODE="+mode)
	}
	return env
}

// eraseSpent drops from the plan the secret args that their kits have used up.
func (b *boot) eraseSpent(ctx context.Context) bool {
	before := len(b.Setup.Secrets)
	b.Setup.Secrets = slices.DeleteFunc(b.Setup.Secrets, func(s kit.SecretArg) bool { return s.SpentWhen != "" && b.exists(ctx, s.SpentWhen) })
	return len(b.Setup.Secrets) != before
}

func (b *boot) exists(ctx context.Context, path string) bool {
	_, err := b.files.Stat(ctx, path)
	return err == nil
}
