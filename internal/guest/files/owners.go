//go:build linux

package files

import (
	"path"

	"github.com/agentbox/agentbox/internal/wire"
)

// Owners keeps the owners of files where users are emulated. Names are absolute.
type Owners interface {
	// Owner returns 0 and 0 for a file that is root's or the agent's.
	Owner(name string) (uid, gid int)
	// Claim runs do, and gives a user what that makes at, above and below a name.
	Claim(user, name string, do func() error) error
}

// claim runs do, which makes files for a request. Name is relative to the request's root.
func claim(owners Owners, file wire.File, name string, do func() error) error {
	if owners == nil {
		return do()
	}
	return owners.Claim(file.User, path.Join(file.Root, name), do)
}
