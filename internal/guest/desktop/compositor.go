package desktop

import (
	"context"
	"time"
)

// wakeInterval is how often the compositor is woken in real time, while waiting for a change.
const wakeInterval = 250 * time.Millisecond

// keepCompositorAwake wakes the compositor if the desktop runs in real time, and returns when
// to do so again, or 0. In virtual time, step does that at each frame.
func (d *display) keepCompositorAwake(ctx context.Context) (again time.Duration, err error) {
	if d.plain || d.virtual != nil {
		return 0, nil
	}
	return wakeInterval, d.wakeCompositor(ctx)
}

// wakeCompositor sends the compositor, if there is one, a meaningless event. On a busy
// machine xcompmgr sometimes goes to sleep with work left, and the screen then stands
// still until its next event.
func (d *display) wakeCompositor(ctx context.Context) error {
	if d.plain {
		return nil
	}
	return d.x.Do(ctx, d.x.Batch().TellCompositor())
}
