package desktop

import (
	"context"
	"time"
)

// wakePace is how often the compositor is woken while a change is waited for.
const wakePace = 250 * time.Millisecond

// wakeCompositor sends it an event that means nothing, in real time, and returns
// when to do so again or 0. On a busy machine xcompmgr now and then goes to
// sleep with work left, and the screen stands still until its next event.
func (d *display) wakeCompositor(ctx context.Context) (again time.Duration, err error) {
	if d.plain || d.virtual != nil {
		return 0, nil
	}
	return wakePace, d.x.Do(ctx, d.x.Batch().TellCompositor())
}
