//go:build linux

package guest

import (
	"context"

	"github.com/agentbox/agentbox/internal/guest/desktop"
	"github.com/agentbox/agentbox/internal/guest/process"
	"github.com/agentbox/agentbox/internal/wire"
)

// desktopWorkload adapts the table of commands to desktop.Workload.
type desktopWorkload struct{ *process.Table }

func (w desktopWorkload) StartClock(life context.Context, settings wire.Clock) (desktop.Clock, error) {
	clock, err := w.Table.StartClock(life, settings)
	if err != nil {
		return nil, err
	}
	return clock, nil
}
