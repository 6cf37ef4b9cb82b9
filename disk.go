package agentbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/agentbox/agentbox/internal/sys/diskusage"
	"github.com/agentbox/agentbox/internal/wire"
)

// Why a sandbox was stopped for what it wrote. [Lease.Err] and the calls that were
// under way return these, with the details and a hint. Both match [ErrClosed] too.
var (
	// ErrDiskFull means that it was taking the last of a disk's bytes or inodes.
	ErrDiskFull = wire.ErrDiskFull
	// ErrDiskLimit means that a kept sandbox went over its [Limits.Disk].
	ErrDiskLimit = wire.ErrDiskLimit
)

// DiskUsage returns the bytes that a kept sandbox takes, running or not: its own files, its
// checkout and its checkpoints, but not its image or its mounts. What checkpoints share counts
// once for each sandbox that has it. The bytes are not known if the provider cannot measure them.
func (p *Pool) DiskUsage(ctx context.Context, name string) (bytes int64, known bool, err error) {
	measure, id := p.Capabilities().DiskUsage, keptID(p.owner, name)
	if measure == nil {
		return 0, false, nil
	}
	if bytes, err = measure(ctx, id); err != nil {
		return 0, false, p.secrets.Error(fmt.Errorf("measure %s: %w", name, err))
	}
	checkout, err := diskusage.Of(ctx, p.checkoutDir(id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, false, fmt.Errorf("measure %s: %w", name, err)
	}
	h, err := p.readHistory(id)
	if err != nil {
		return 0, false, fmt.Errorf("measure %s: %w", name, err)
	}
	return bytes + checkout + h.bytes(), true, nil
}
