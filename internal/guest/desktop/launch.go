package desktop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

const startTimeout = time.Minute

// A launcher starts the programs of one desktop.
type launcher struct {
	workload Workload
	request  wire.Desktop
	life     context.Context         // ends the programs
	fail     context.CancelCauseFunc // ends the launch
	clock    Clock                   // nil in real time
}

// A noClockError says why virtual time is not available.
type noClockError struct{ error }

// launch starts the X server and the rest of the desktop. They run until the
// connection to the server ends.
func launch(ctx context.Context, w Workload, request wire.Desktop) (d *display, err error) {
	life, stop := context.WithCancel(context.Background())
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	timeout := time.AfterFunc(startTimeout, func() { fail(fmt.Errorf("it was not ready within %s", startTimeout)) })
	defer timeout.Stop()
	l := &launcher{workload: w, request: request, life: life, fail: fail}
	defer func() {
		if err == nil {
			return
		}
		if err = cmp.Or(context.Cause(ctx), err); l.clock != nil && l.clock.State().Untraceable != "" {
			err = noClockError{errors.New(l.clock.State().Untraceable)}
		}
		stop()
	}()
	if request.Clock != nil {
		if l.clock, err = w.StartClock(life, *request.Clock); err != nil {
			return nil, noClockError{err}
		}
	}
	if d, err = l.startDisplay(ctx); err != nil {
		return nil, err
	}
	go func() {
		<-d.x.Done()
		select {
		case <-d.server.done:
		case <-time.After(time.Second): // give the server time to exit, so that its own error is reported
		}
		stop()
	}()
	return d, nil
}

func (l *launcher) startDisplay(ctx context.Context) (*display, error) {
	env := []string{
		"DISPLAY=:0",
		"SDL_AUDIODRIVER=dummy", "ALSOFT_DRIVERS=null", // ALSA's silent device is in the image
		"NO_AT_BRIDGE=1", "GTK_A11Y=none", // there is no accessibility bus
	}
	if !l.request.Plain {
		// There is no GPU, and these libraries draw several times faster with their own renderers
		// than through software OpenGL.
		env = append(env, "GSK_RENDERER=cairo", "SDL_FRAMEBUFFER_ACCELERATION=0")
	}
	ready := newReadiness()
	server := l.start(serverCommand(l.request), ready, wire.AsServer)
	go l.failWith(server)
	manager, err := l.startManager(ctx, ready)
	if err != nil {
		return nil, err
	}
	go l.failWith(manager)
	var bus *sessionBus
	if !l.request.Plain {
		bus = l.startBus(env)
	}
	if err := l.await(ctx, ready.done, nil); err != nil {
		return nil, err
	}

	// Use the abstract socket: the one in /tmp could be replaced by a link to elsewhere.
	conn, err := new(net.Dialer).DialContext(ctx, "unix", "@/tmp/.X11-unix/X0")
	if err != nil {
		return nil, err
	}
	context.AfterFunc(l.life, func() { conn.Close() })
	d := &display{server: server, manager: manager, started: time.Now()}
	if err := d.connect(ctx, conn, l.request, l.clock); err != nil {
		return nil, err
	}
	if bus != nil {
		if err := l.startCompositor(ctx, d); err != nil {
			return nil, err
		}
		if env, err = bus.await(ctx, l); err != nil {
			return nil, err
		}
	}
	l.workload.Setenv(env)
	return d, nil
}

func (l *launcher) startManager(ctx context.Context, server *readiness) (*program, error) {
	if l.clock != nil {
		if err := l.await(ctx, server.done, nil); err != nil {
			return nil, err
		}
		return l.start(managerCommand(), io.Discard, wire.AsService), nil
	}
	// Openbox takes longer to load than the server takes to listen, so they can start together.
	// If Openbox is too early after all, it is started again.
	manager, attempt := &program{done: make(chan struct{})}, l.start(managerCommand(), io.Discard, 0)
	go func() {
		defer close(manager.done)
		if <-attempt.done; attempt.exit.Code == 1 && l.await(l.life, server.done, nil) == nil {
			attempt = l.start(managerCommand(), io.Discard, 0)
			<-attempt.done
		}
		manager.failure = attempt.failure
	}()
	return manager, nil
}

// failWith ends the launch, if that is still going on, when a program ends.
func (l *launcher) failWith(p *program) {
	<-p.done
	l.fail(p.failure)
}

// await waits for either channel. In virtual time it first lets the programs run until they
// are idle, without moving the clock.
func (l *launcher) await(ctx context.Context, ready, failed <-chan struct{}) error {
	if l.clock != nil {
		if err := l.clock.Do(ctx, nil); err != nil {
			return err
		}
	}
	select {
	case <-ready:
	case <-failed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func serverCommand(request wire.Desktop) wire.Command {
	args := []string{
		"Xvfb", ":0", "-screen", "0", fmt.Sprintf("%dx%dx24", request.Width, request.Height), "-dpi", "96",
		"-displayfd", "1", // print a line when ready, and ignore a stale lock file
		"-nolisten", "tcp", "-ac", "-noreset", "-nocursor",
		"-s", "0", // never blank the screen
	}
	if request.NoGL {
		args = append(args, "-extension", "GLX")
	}
	if request.Clock != nil {
		args = append(args, "-dumbSched") // time slices never run out in virtual time, so do without their timer
	}
	return wire.Command{Args: args, CleanEnv: true}
}

// managerCommand returns the command for Openbox. Its variables keep it from loading the files
// that take most of its start-up time.
func managerCommand() wire.Command {
	return wire.Command{Args: []string{"openbox", "--sm-disable"}, CleanEnv: true, Env: []string{
		"DISPLAY=:0", "LC_ALL=C.UTF-8", "XDG_CACHE_HOME=/tmp/.openbox",
		"XCOMPOSEFILE=/dev/null", "XCURSOR_PATH=/dev/null", "FONTCONFIG_FILE=/usr/share/agentbox/fonts.conf",
	}}
}

// readiness is a writer that closes done at the first write.
type readiness struct {
	once sync.Once
	done chan struct{}
}

func newReadiness() *readiness { return &readiness{done: make(chan struct{})} }

func (r *readiness) Write(b []byte) (int, error) {
	r.once.Do(func() { close(r.done) })
	return len(b), nil
}
