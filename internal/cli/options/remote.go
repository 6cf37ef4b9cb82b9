package options

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/provider/bridge"
	"github.com/agentbox/agentbox/provider/kubernetes"
	"github.com/agentbox/agentbox/provider/vercel"
)

// remoteAdapters send the user's files elsewhere and cost money, so they are
// never chosen automatically. Opening one contacts nothing.
func remoteAdapters() []adapter {
	return []adapter{
		{kubernetes.Name, openKubernetes},
		{vercel.Name, openVercel},
		{bridge.Cloudflare, openBridge(bridge.Cloudflare)},
		{bridge.ViteHub, openBridge(bridge.ViteHub)},
	}
}

func openVercel(*console.Console) (agentbox.Provider, error) {
	provider, err := vercel.New(vercel.Config{
		Token: os.Getenv("VERCEL_TOKEN"), Team: os.Getenv("VERCEL_TEAM_ID"), Project: os.Getenv("VERCEL_PROJECT_ID"),
		Image: os.Getenv("AGENTBOX_VERCEL_IMAGE"), URL: os.Getenv("AGENTBOX_VERCEL_URL"),
	})
	if err != nil {
		err = fault.Hint(err, "it is set up by VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID")
	}
	return provider, err
}

func openBridge(name string) func(*console.Console) (agentbox.Provider, error) {
	return func(*console.Console) (agentbox.Provider, error) {
		prefix := "AGENTBOX_" + strings.ToUpper(name)
		provider, err := bridge.New(bridge.Config{Name: name, URL: os.Getenv(prefix + "_URL"), Token: os.Getenv(prefix + "_TOKEN")})
		if err != nil {
			err = fault.Hint(err, "deploy the bridge in deploy/"+name+", and set "+prefix+"_URL and "+prefix+"_TOKEN")
		}
		return provider, err
	}
}

// InUse returns the providers that a command may contact unasked: this
// machine's, that of $AGENTBOX_PROVIDER, and any other that holds a lease.
func InUse(ctx context.Context, con *console.Console) (names []string) {
	for _, a := range adapters() {
		names = append(names, a.name)
	}
	for _, a := range remoteAdapters() {
		if a.name == os.Getenv("AGENTBOX_PROVIDER") || a.holdsLease(ctx, con) {
			names = append(names, a.name)
		}
	}
	return names
}

func (a adapter) holdsLease(ctx context.Context, con *console.Console) bool {
	provider, err := a.open(con)
	if err != nil {
		return false
	}
	pool, err := agentbox.NewPool(agentbox.Config{Provider: provider})
	if err != nil {
		return false
	}
	defer pool.Close()
	leases, _ := pool.Leases(ctx)
	return slices.ContainsFunc(leases, func(l agentbox.LeaseInfo) bool { return l.Provider == a.name })
}
