package workload

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/mirrors"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/devcontainer"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

const (
	probeTimeout = 20 * time.Second
	maxProbe     = 1 << 20
)

// HasHooks reports whether [Bundle.SetUp] may run commands of the kits or of a dev container.
func (p *Bundle) HasHooks() bool {
	return len(p.Setup.Install)+len(p.Setup.Startup) > 0 || p.devContainer() != nil
}

// withoutSpentGrants takes away the open network of a dev container's first boot, which
// the install hooks of a kit that is added later would otherwise get too.
func (p *Bundle) withoutSpentGrants(all []gateway.Grant) []gateway.Grant {
	return slices.DeleteFunc(all, func(g gateway.Grant) bool { return p.Installed && g.Kit == devcontainer.Name && g.Install })
}

// bootDevContainer starts the services and the entrypoints, and on the first boot runs the commands that create it.
func (b *setUp) bootDevContainer(ctx context.Context) error {
	c := b.devContainer()
	if c == nil {
		return nil
	}
	if b.Installed {
		for _, hook := range slices.Concat(c.Services, c.Entrypoints) {
			b.startup(ctx, hook)
		}
		return nil
	}
	return private.Of(b.lease).Installing(ctx, func() error {
		if err := b.installHooks(ctx, c.Services); err != nil {
			return err
		}
		for _, hook := range c.Entrypoints {
			b.startup(ctx, hook)
		}
		for i := range c.Create { // each may have changed the profile for the next
			if err := b.withEnv(append(b.npmMirror(ctx), b.probe(ctx)...)).installHooks(ctx, c.Create[i:i+1]); err != nil {
				return err
			}
		}
		return nil
	})
}

// npmMirror points npm at the host's registry, as in a build, unless the project or its image names one.
func (b *setUp) npmMirror(ctx context.Context) []string {
	own, _ := b.files.ReadFile(ctx, path.Join(b.devContainer().Dir, ".npmrc"))
	settings := string(own) + "\n" + strings.Join(b.Image.Env, "\n")
	if regexp.MustCompile(`(?mi)^\s*(npm_config_)?registry\s*=`).MatchString(settings) {
		return nil
	}
	if registry := mirrors.NPM(ctx); registry != nil {
		return []string{"NPM_CONFIG_REGISTRY=" + registry.String()}
	}
	return nil
}

func (b *setUp) installHooks(ctx context.Context, hooks []kit.Hook) error {
	for _, hook := range hooks {
		if err := b.installHook(ctx, hook); err != nil {
			return b.hide.Error(err)
		}
	}
	return nil
}

// startDevContainer gives all commands the variables of the remote user's shell, and runs postStartCommand.
func (b *setUp) startDevContainer(ctx context.Context) error {
	c := b.devContainer()
	if c == nil {
		return nil
	}
	probed := b.probe(ctx)
	if probed != nil {
		if err := b.files.Setenv(ctx, probed...); err != nil {
			return err
		}
	}
	for _, hook := range c.Start {
		b.withEnv(probed).startup(ctx, hook)
	}
	return context.Cause(ctx)
}

// withEnv returns b with variables for its hooks, over the image's and below the user's own.
func (b *setUp) withEnv(env []string) *setUp {
	other := *b
	other.env = slices.Concat(env, b.env)
	return &other
}

// probe returns the variables that the remote user's profile sets. A broken profile must not keep a sandbox from starting.
func (b *setUp) probe(ctx context.Context) []string {
	c := b.devContainer()
	if c.ProbeCommand() == nil {
		return nil
	}
	output := &capture.Buffer{Limit: maxProbe}
	command := agentbox.Command{Args: c.ProbeCommand(), User: agentbox.User(c.User()), Timeout: probeTimeout}
	command.Stdout = output
	if _, err := b.lease.Runner().Run(ctx, command); err != nil && ctx.Err() == nil {
		b.notify("dev container: read the variables of the remote user's shell: " + err.Error())
	}
	return c.Probed(string(output.Bytes()))
}

// Attach starts a dev container's postAttachCommand, if there is one, and does not wait for it.
// Env is the variables of the run that it is for.
func (p *Bundle) Attach(ctx context.Context, lease *agentbox.Lease, env []string, notify func(string)) {
	c := p.devContainer()
	if c == nil {
		return
	}
	b := &setUp{Bundle: *p, lease: lease, env: env, hide: p.redactor()}
	b.Image.Env, b.Setup.Agent, b.Setup.Credentials = nil, false, nil // it gets what any command of the running sandbox does
	b.notify = func(text string) { notify(fault.Printable(b.hide.String(text))) }
	for _, hook := range c.Attach {
		b.startup(ctx, hook)
	}
}
