package workload

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/network/mirrors"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/wire"
)

// A stepRunner runs one Dockerfile's RUN instructions, each in a sandbox of its own
// that has no folder and no secret of the user's.
type stepRunner struct {
	builder
	subject string // what is being built, for messages
	// ownAccounts has the steps find the image as Docker would leave it, without the agent's
	// account and home, so that the Dockerfile can make them or give uid 1000 to another.
	ownAccounts bool
	// npmCache leaves npm's cache in the image, as Docker does.
	npmCache bool
}

func (r stepRunner) run(ctx context.Context, layers []image.Layer, step dockerfile.Step, w io.Writer) error {
	r.progress(fmt.Sprintf("Building %s: %.50s", r.subject, strings.Join(strings.Fields(step.Title), " ")), 0, 0)
	network, env := r.access(ctx, step)
	lease, err := r.pool.Acquire(ctx, agentbox.Request{
		Task: "build " + r.subject, Image: agentbox.Image{Base: agentbox.Scratch, Layers: toPool(layers)},
		Network: network, Dir: "/tmp", Wait: true,
	})
	if err != nil {
		return err
	}
	defer lease.Release(context.WithoutCancel(ctx)) //nolint:errcheck // the pool keeps trying, and says so when it is closed
	if name, _, _ := strings.Cut(step.User, ":"); r.ownAccounts && name != wire.Agent {
		if err := restoreAccounts(ctx, lease.Runner(), layers); err != nil {
			return err
		}
	}
	return private.Of(lease).ChangesExcept(ctx, w, dockerfile.ScratchDir, func() error {
		log := newLog()
		result, err := lease.Runner().At(step.Dir, agentbox.User(step.User)).Run(ctx, agentbox.Command{
			Args: step.Args, Env: append(env, step.Env...), Streams: agentbox.Streams{Stdout: log, Stderr: log},
		})
		return failure(result, err, log)
	})
}

// access returns a step's network, and the variables that lead it to the host's mirrors.
// Like Docker's proxy settings, those are no part of a layer or of its key.
func (r stepRunner) access(ctx context.Context, step dockerfile.Step) (network agentbox.Network, env []string) {
	env = []string{"NPM_CONFIG_AUDIT=false", "NPM_CONFIG_FUND=false"}
	if !step.Caches && !r.npmCache {
		env = append(env, "NPM_CONFIG_CACHE="+dockerfile.ScratchDir+"/npm")
	}
	if step.Offline {
		return agentbox.Network{Mode: agentbox.NetworkNone}, env
	}
	network = agentbox.Network{Mode: agentbox.NetworkFull, Inherit: true, Allow: slices.Clone(r.network.Allow), Deny: r.network.Deny, Hosts: r.network.Hosts}
	sources := mirrors.Apt(ctx)
	if registry := mirrors.NPM(ctx); registry != nil {
		address := strings.TrimSuffix(registry.String(), "/")
		sources, env = append(sources, registry), append(env, "NPM_CONFIG_REGISTRY="+address, "COREPACK_NPM_REGISTRY="+address)
	}
	for _, mirror := range sources {
		if mirror.Host != "" { // by name, since it may have a private address
			network.Allow = append(network.Allow, mirror.Host)
		}
	}
	return network, env
}

// restoreAccounts takes back the accounts and the home that the guest has added to an image's own.
func restoreAccounts(ctx context.Context, runner *agentbox.Runner, layers []image.Layer) error {
	for _, name := range []string{"/etc/passwd", "/etc/group", "/etc/shadow"} {
		own, err := dockerfile.ReadFile(layers, name)
		if err == nil && own != nil {
			err = runner.At("/", agentbox.Root).WriteFile(ctx, name, own, 0o644)
		}
		if err != nil {
			return fmt.Errorf("restore the image's %s: %w", name, err)
		}
	}
	files, err := dockerfile.List(image.Image{Layers: layers})
	if err != nil || files.Has(wire.AgentHome) {
		return err
	}
	return runner.At("/", agentbox.Root).Remove(ctx, wire.AgentHome)
}

const (
	logBytes = 64 << 10
	logLines = 20
)

func newLog() *capture.Buffer { return &capture.Buffer{Limit: logBytes} }

// failure returns nil for a command that succeeded, and otherwise why not and the end of its log.
func failure(result agentbox.Result, err error, log *capture.Buffer) error {
	if err == nil {
		err = result.Err()
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w%s", err, excerpt(log))
}

// excerpt returns the last lines of a log, each indented on a line of its own.
func excerpt(log *capture.Buffer) string {
	lines := strings.FieldsFunc(string(log.Bytes()), func(c rune) bool { return c == '\n' || c == '\r' })
	var text strings.Builder
	for _, line := range lines[max(0, len(lines)-logLines):] {
		text.WriteString("\n  | " + fault.Printable(line))
	}
	return text.String()
}
