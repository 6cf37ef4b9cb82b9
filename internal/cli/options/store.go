package options

import (
	"context"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// Host returns this machine and the person at the console.
func Host(con *console.Console) (sandbox.Host, error) {
	dirs, err := home.Find()
	host := sandbox.Host{Dirs: dirs, Progress: con.Progress, Notify: con.Notify}
	if con.Interactive() {
		host.Confirm = con.Confirm
	}
	return host, err
}

// Store returns this user's kept sandboxes.
func Store(con *console.Console) (*sandbox.Store, error) {
	host, err := Host(con)
	return &sandbox.Store{
		Host: host,
		OpenPool: func(ctx context.Context, name string) (*agentbox.Pool, string, error) {
			provider, err := Provider(ctx, con, name)
			if err != nil {
				return nil, "", err
			}
			pool, err := PoolOn(ctx, con, provider)
			return pool, provider.Name(), err
		},
		Providers: func(ctx context.Context) []string { return InUse(ctx, con) },
	}, err
}

// Kept returns this user's sandbox of that name, which may not exist.
func Kept(ctx context.Context, con *console.Console, name string) (*sandbox.Kept, error) {
	store, err := Store(con)
	if err != nil {
		return nil, err
	}
	return store.Named(ctx, name)
}

// KeepWatching is for a process that holds a sandbox with these folders itself. The sandbox
// would go on if the process were suspended, with nobody to check what it writes there.
func KeepWatching(con *console.Console, folders []workspace.Folder) (done func()) {
	if len(folders) == 0 {
		return func() {}
	}
	return con.RefuseSuspend("agentbox is not suspended, since it watches the sandbox's folders.")
}
