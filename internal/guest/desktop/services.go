package desktop

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

// A desktop that is not plain has a session bus and a compositor. If the image of a kept
// sandbox lacks either, the desktop runs without it.

// A sessionBus is a D-Bus daemon that is starting.
type sessionBus struct {
	*program
	ready         *readiness
	without, with []string // the desktop's variables, without and with those of the bus
}

// startBus starts a bus that passes env on to the services that it starts.
func (l *launcher) startBus(env []string) *sessionBus {
	const script = `mkdir -p -m 700 "$XDG_RUNTIME_DIR" &&
exec dbus-daemon --session --nofork --nosyslog --print-address --address="$DBUS_SESSION_BUS_ADDRESS"`
	bus := &sessionBus{ready: newReadiness(), without: env}
	bus.with = slices.Concat(env, []string{"XDG_RUNTIME_DIR=/tmp/runtime-agent", "DBUS_SESSION_BUS_ADDRESS=unix:abstract=agentbox-session-bus"})
	bus.program = l.start(wire.Command{Args: []string{"sh", "-c", script}, Env: bus.with}, bus.ready, wire.AsService)
	return bus
}

// await returns the desktop's variables, with the bus's if it has come up.
func (b *sessionBus) await(ctx context.Context, l *launcher) ([]string, error) {
	if err := l.await(ctx, b.ready.done, b.done); err != nil || !closed(b.ready.done) {
		return b.without, err
	}
	return b.with, nil
}

// startCompositor returns once the compositor is running. Without one, a pop-up's shadow and
// round corners are black.
func (l *launcher) startCompositor(ctx context.Context, d *display) error {
	selection, err := d.x.Atom(ctx, "_NET_WM_CM_S0")
	if err != nil {
		return err
	}
	compositor := l.start(wire.Command{Args: []string{"xcompmgr", "-n"}, CleanEnv: true, Env: []string{"DISPLAY=:0"}}, io.Discard, wire.AsService)
	if l.clock != nil {
		return l.clock.Do(ctx, nil)
	}
	return d.until(ctx, time.Millisecond, func() (bool, time.Duration, error) {
		owned, err := d.x.Owned(ctx, selection)
		return owned || closed(compositor.done), time.Millisecond, err
	})
}
