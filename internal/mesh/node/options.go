package node

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/link"
)

// Options are the flags of `agentbox mesh node` and `agentbox-node run`.
type Options struct {
	controlPlane, tokenFile, dir, file, labels, listen string
}

// Bind adds the options to flags.
func (o *Options) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&o.controlPlane, "control-plane", "", "the control plane, as `HOST[:PORT]`; needed until the node is enrolled")
	flags.StringVar(&o.tokenFile, "token-file", "", "read the enrolment token from `FILE`; needed until the node is enrolled")
	flags.StringVar(&o.dir, "data-dir", "", "keep the node's identity in `DIR` (required)")
	flags.StringVar(&o.file, "config", "", "publish the services in `FILE`")
	flags.StringVar(&o.labels, "labels", "", "declare the labels `K=V,K=V` at enrolment, besides those in --config")
	flags.StringVar(&o.listen, "listen", "", "serve MCP on the loopback address `ADDR` (default a free port, kept in DIR/endpoint.json)")
}

// Run runs the node that the options describe until ctx ends, logging to stderr.
func (o *Options) Run(ctx context.Context, stderr io.Writer) error {
	config := Config{ControlPlane: o.controlPlane, Labels: o.labels, Dir: o.dir, Listen: o.listen, Stderr: stderr, Log: NewLog(stderr)}
	if o.dir == "" {
		return fault.Inputf("--data-dir is required")
	}
	enrolled := link.Enrolled(o.dir)
	if !enrolled && (o.controlPlane == "" || o.tokenFile == "") {
		return fault.Hint(fault.Inputf("the node in %s is not enrolled yet", o.dir), "give --control-plane and --token-file")
	}
	if o.file != "" {
		file, err := ReadFile(o.file)
		if err != nil {
			return err
		}
		config.Services, config.Labels = file.Services, file.Labels.String()+","+o.labels
	}
	if o.tokenFile != "" {
		switch token, err := mesh.ReadToken(o.tokenFile); {
		case err == nil:
			config.Token = token.Reveal()
		case !enrolled || !errors.Is(err, fs.ErrNotExist): // a spent token may be deleted
			return err
		}
	}
	n, err := Open(config)
	if err != nil {
		return err
	}
	// The MCP SDK takes 32 KiB for each JSON value that it reads, so a heap this small would be
	// collected every few calls. This ballast makes the heap look larger, and costs no memory
	// since it is never touched.
	defer runtime.KeepAlive(make([]byte, 8<<20))
	return n.Run(ctx)
}

// NewLog returns a logger that writes lines of text to w.
func NewLog(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if list, ok := a.Value.Any().([]string); ok && len(list) == 0 {
			return slog.Attr{}
		}
		return a
	}}))
}
