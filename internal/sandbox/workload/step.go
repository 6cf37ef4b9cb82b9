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
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/sys/capture"
)

// A stepRunner runs one kit's RUN instructions, each in a sandbox of its own
// that has no folder and no secret of the user's.
type stepRunner struct {
	builder
	kit string
}

func (r stepRunner) run(ctx context.Context, layers []image.Layer, step dockerfile.Step, w io.Writer) error {
	r.progress(fmt.Sprintf("Building %s: %.50s", r.kit, strings.Join(strings.Fields(step.Title), " ")), 0, 0)
	network := agentbox.Network{Mode: agentbox.NetworkFull, Inherit: true, Allow: slices.Clone(r.network.Allow), Deny: r.network.Deny, Hosts: r.network.Hosts}
	// Like Docker's proxy settings, the host's mirrors are no part of a layer or of its key.
	sources, env := mirrors.Apt(ctx), []string{"NPM_CONFIG_CACHE=/tmp/npm", "NPM_CONFIG_AUDIT=false", "NPM_CONFIG_FUND=false"}
	if registry := mirrors.NPM(ctx); registry != nil {
		address := strings.TrimSuffix(registry.String(), "/")
		sources, env = append(sources, registry), append(env, "NPM_CONFIG_REGISTRY="+address, "COREPACK_NPM_REGISTRY="+address)
	}
	for _, mirror := range sources {
		if mirror.Host != "" { // by name, since it may have a private address
			network.Allow = append(network.Allow, mirror.Host)
		}
	}
	lease, err := r.pool.Acquire(ctx, agentbox.Request{
		Task: "build " + r.kit, Image: agentbox.Image{Base: agentbox.Scratch, Layers: stack(nil, toPool(layers))},
		Network: network, Dir: "/tmp", Wait: true,
	})
	if err != nil {
		return err
	}
	defer lease.Release(context.WithoutCancel(ctx)) //nolint:errcheck // the pool keeps trying, and says so when it is closed
	user, _ := kit.User(step.User)
	return lease.Runner().Changes(ctx, w, func() error {
		log := newLog()
		result, err := lease.Runner().At(step.Dir, agentbox.User(user)).Run(ctx, agentbox.Command{
			Args: step.Args, Env: append(env, step.Env...), Streams: agentbox.Streams{Stdout: log, Stderr: log},
		})
		return failure(result, err, log)
	})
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
