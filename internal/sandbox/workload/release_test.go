package workload

import (
	"context"
	"io"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image"
)

func TestAKeptSandboxStaysOnItsRelease(t *testing.T) {
	r := newUser(t)
	r.request.Image.Base = image.Base + ":bookworm"
	p := r.bundle(Choice{})
	r.request.Image.Base, p.BaseLayers = "", 0 // a released bundle records neither

	added := r.kit("added", mixin+"build: |\n  FROM agentbox/base\n  RUN . /etc/os-release && echo $VERSION_ID >/built-on\n")
	s := must(p.Reselect(t.Context(), r.host, Choice{Kits: []string{added}, Yes: true}, nil))
	defer s.Close()
	p = must(s.Rebuild(t.Context(), r.pool, r.request))
	lease := r.boot(p)
	r.prints(lease, ". /etc/os-release; echo $VERSION_ID $(cat /built-on) $(command -v less)", "12 12")

	shell := func(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error {
		command := agentbox.Command{Args: []string{"sh", "-c", script}, Streams: agentbox.Streams{Stdin: stdin, Stdout: stdout}}
		return must(lease.Runner().At("/", agentbox.Root).Run(ctx, command)).Err()
	}
	must(0, s.loader.Store.ChangePackages(t.Context(), p.Layers(), shell, func() error { return nil }, []string{"hello"}, nil))
	r.prints(lease, "dpkg-query -Wf '${Version}' hello", "2.10-3")
}
