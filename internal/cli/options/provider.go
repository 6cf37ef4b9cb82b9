package options

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/upload"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/provider/docker"
	"github.com/agentbox/agentbox/provider/local"
)

// An adapter opens one provider. It returns agentbox.ErrUnavailable if it can
// tell cheaply that the provider will not work.
type adapter struct {
	name string
	open func(*console.Console) (agentbox.Provider, error)
}

// adapters are in the order in which they are tried.
func adapters() []adapter {
	return []adapter{
		{local.Name, func(con *console.Console) (agentbox.Provider, error) {
			return local.New(local.Config{Progress: con.Passing})
		}},
		{docker.Name, func(con *console.Console) (agentbox.Provider, error) {
			return docker.New(docker.Config{Runtime: os.Getenv("AGENTBOX_DOCKER_RUNTIME"), Progress: con.Progress})
		}},
	}
}

// Providers returns the names that --provider takes.
func Providers() (names []string) {
	for _, a := range append(adapters(), remoteAdapters()...) {
		names = append(names, a.name)
	}
	return names
}

// Provider opens the provider with this name, or that of $AGENTBOX_PROVIDER.
// Without either it opens the first that works, and says why if that is not local.
func Provider(ctx context.Context, con *console.Console, name string) (agentbox.Provider, error) {
	all := adapters()
	if name = cmp.Or(name, os.Getenv("AGENTBOX_PROVIDER")); name != "" && name != "auto" {
		i := slices.Index(Providers(), name)
		if i < 0 {
			return nil, fault.Inputf("there is no provider %q: want %s", name, strings.Join(Providers(), " or "))
		}
		return append(all, remoteAdapters()...)[i].open(con)
	}
	provider, err := all[0].open(con)
	if err == nil {
		err = probe(ctx, con, provider)
	}
	if !errors.Is(err, agentbox.ErrUnavailable) {
		return provider, err
	}
	for _, a := range all[1:] {
		if provider, refused := a.open(con); refused == nil {
			con.Warn(fmt.Errorf("using %s instead of %s: %w", a.name, all[0].name, err))
			return provider, nil
		}
	}
	return nil, err
}

// probe starts an empty sandbox, unless that has worked since the machine booted.
func probe(ctx context.Context, con *console.Console, provider agentbox.Provider) error {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	self, _ := os.Executable() // AppArmor's profiles go by it
	userns, _ := os.Readlink("/proc/self/ns/user")
	worked := markerPath("probe", string(boot), self, userns)
	if _, err := os.Stat(worked); err == nil {
		return nil
	}
	id := strings.ToLower(rand.Text()[:16])
	sandbox, err := provider.Create(ctx, agentbox.Spec{ID: id, Hostname: "probe"})
	if err == nil {
		sandbox.Stream.Close()
		stale, _ := filepath.Glob(strings.TrimRight(worked, "0123456789abcdef") + "*")
		for _, name := range stale {
			os.Remove(name)
		}
		createMarker(worked)
		// A local guest starts from the host's files, and only as sudo from the image's.
		if _, err := upload.Guest(); err != nil {
			con.Warn(fmt.Errorf("sudo may not work in sandboxes: %w", err))
		}
	}
	return cmp.Or(err, provider.Destroy(context.WithoutCancel(ctx), id))
}
