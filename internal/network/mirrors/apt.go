package mirrors

import (
	"context"
	"net/url"
	"os"
	"runtime"

	"github.com/agentbox/agentbox/internal/image/apt"
)

// Apt returns where this machine gets its distribution's packages, if it uses apt.
func Apt(ctx context.Context) []*url.URL {
	settings, err := apt.HostSettings(ctx)
	if err != nil {
		return nil
	}
	system, err := apt.ReadHost(os.DirFS("/"), settings, runtime.GOARCH)
	if err != nil {
		return nil
	}
	return system.Mirrors()
}
