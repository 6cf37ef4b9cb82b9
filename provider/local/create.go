//go:build linux

package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/backend/owners"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/unixsock"
	"github.com/agentbox/agentbox/internal/wire/guestconfig"
)

const namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
	syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS

// A sandbox is one that this process started.
type sandbox struct {
	dir     localstate.Dir
	user    hostUser
	janitor *janitor
	memory  memoryFolder
	loans   loans
	guest   *os.Process // nil if it never started
	// exited waits for the guest. That takes a thread, so it begins only with the kill.
	exited func() <-chan struct{}
}

func (p *provider) Create(ctx context.Context, spec agentbox.Spec) (agentbox.Sandbox, error) {
	dir, err := p.stateDir(spec.ID)
	if err != nil {
		return agentbox.Sandbox{}, err
	}
	users, emulated, err := p.chooseUsers(dir, spec)
	for err == nil {
		if emulated != nil && spec.Docker {
			return agentbox.Sandbox{}, refuseDocker(emulated)
		}
		made, failure := p.create(ctx, dir, spec, users)
		if !errors.Is(failure, idrange.ErrNotMapped) {
			return made, failure
		}
		// This happens twice at most: for the sandbox's range, and for the machine's.
		if err = p.Stop(ctx, spec.ID); err == nil {
			users, emulated, err = p.replaceRange(dir, spec, users, failure)
		}
	}
	return agentbox.Sandbox{}, err
}

func (p *provider) create(ctx context.Context, dir localstate.Dir, spec agentbox.Spec, users localstate.Users) (agentbox.Sandbox, error) {
	s := &sandbox{dir: dir, user: p.user}
	s.user.others = users.Range
	layers, err := p.unpack(ctx, spec.Layers, s.user, users.PlainLayers)
	if err != nil {
		return agentbox.Sandbox{}, err
	}
	if err := p.prepare(ctx, s, spec, users); err != nil {
		return agentbox.Sandbox{}, err
	}
	stream, program, err := p.startGuest(ctx, s)
	if err != nil {
		return agentbox.Sandbox{}, err
	}
	made := agentbox.Sandbox{Stream: stream}
	unwatch := context.AfterFunc(ctx, func() { stream.Close() })
	if err = p.build(ctx, s, spec, layers, program, &made); !unwatch() {
		err = context.Cause(ctx)
	}
	if err != nil {
		stream.Close()
		return agentbox.Sandbox{}, err
	}
	return made, nil
}

// prepare makes the sandbox's folder, once there is someone to remove it again.
func (p *provider) prepare(ctx context.Context, s *sandbox, spec agentbox.Spec, users localstate.Users) (err error) {
	if spec.Keep {
		if err := p.Stop(ctx, spec.ID); err != nil { // whatever a crash left
			return err
		}
	}
	if s.janitor, err = startJanitor(p.program, s.dir, spec.Keep); err != nil {
		return err
	}
	p.started.Store(spec.ID, s)
	if stored, _ := s.dir.LoadUsers(); stored == nil || !stored.Range.Equal(users.Range) || stored.PlainLayers != users.PlainLayers {
		if spec.Restore != "" { // while the range that owns the files is still known
			if err := owners.Remove(ctx, s.dir.Helper(p.program), s.dir.Files()); err != nil {
				return err
			}
		}
		if err := s.dir.SaveUsers(users, spec.Keep); err != nil {
			return err
		}
	}
	if spec.Restore != "" {
		err = checkpoints{p}.restore(ctx, spec, s.user, s.dir.Files())
	} else {
		err = os.MkdirAll(s.dir.Files(), 0o700)
	}
	if err != nil {
		return err
	}
	if spec.Keep {
		s.dir.ForgetSize()
	}
	return p.user.give(s.dir.Files())
}

// startGuest starts the guest in new namespaces, where it waits for its config.
// It also returns the program that was run.
func (p *provider) startGuest(ctx context.Context, s *sandbox) (_ *net.UnixConn, program string, err error) {
	log, err := filelock.Lock(ctx, s.dir.Log())
	if err != nil {
		return nil, "", err
	}
	defer log.Close()
	if err := log.Truncate(0); err != nil {
		return nil, "", err
	}
	stream, theirs, err := unixsock.Pair()
	if err != nil {
		return nil, "", err
	}
	defer theirs.Close()
	defer func() {
		if err != nil {
			stream.Close()
		}
	}()

	cmd := &exec.Cmd{
		Path: p.program, Args: []string{"agentbox-guest", "local"}, Dir: "/",
		Env:    []string{"GOMAXPROCS=1"}, // until it has started
		Stderr: log, ExtraFiles: []*os.File{theirs},
		SysProcAttr: s.user.asRoot(),
	}
	cmd.SysProcAttr.Cloneflags = namespaces
	cmd.SysProcAttr.Setsid = true // a Ctrl-C is for the owner to act on
	if program = p.program; p.user.lent {
		file, err := openRunnable(p.program, string(s.dir))
		if err != nil {
			return nil, "", err
		}
		defer file.Close()
		program, cmd.Path, cmd.ExtraFiles = file.Name(), "/proc/self/fd/"+strconv.Itoa(guestconfig.ProgramFD), append(cmd.ExtraFiles, file)
	}
	if err := cmd.Start(); err != nil {
		return nil, "", explainStart(err)
	}
	s.guest, s.exited = cmd.Process, sync.OnceValue(func() <-chan struct{} {
		exited := make(chan struct{})
		go func() {
			defer close(exited)
			_ = cmd.Wait()
		}()
		return exited
	})
	return stream, program, nil
}

// build gives the guest all that it needs, and waits until it has built the sandbox.
func (p *provider) build(ctx context.Context, s *sandbox, spec agentbox.Spec, layers []unpacked, program string, made *agentbox.Sandbox) error {
	// Mapping ids takes other processes, so it goes on while the cgroups are made.
	var mapping errgroup.Group
	mapping.Go(func() error {
		if s.user.lent {
			p.views.prepare(spec.Mounts)
		}
		return s.user.mapOthers(s.guest.Pid)
	})
	defer mapping.Wait() //nolint:errcheck // nothing may use the pid once the guest is reaped
	group, err := limit(ctx, spec, s, p.user.uid, made)
	if group == nil {
		return err
	}
	defer group.Close()
	if err != nil {
		return err
	}
	config := &guestconfig.Config{Hostname: spec.Hostname, Env: spec.Env, Keep: spec.Keep, Restored: spec.Restore != "", Disk: made.Limits.Disk}
	config.Users, config.Docker = !s.user.others.IsZero(), spec.Docker
	files := group.Files()
	for _, tasks := range files.Join {
		config.Join = append(config.Join, config.Attach(tasks))
	}
	config.Cgroup = config.Attach(files.Dir)
	config.MemoryEvents, config.ProcessEvents = config.Attach(files.MemoryEvents), config.Attach(files.ProcessEvents)

	if err := s.lend(spec.Mounts); err != nil {
		return fmt.Errorf("note the sandbox's folders: %w", err)
	}
	config.Loans, made.GivesBack = config.Attach(s.loans.file), s.loans.used

	sources := sources{user: p.user, views: &p.views, config: config}
	defer sources.close()
	if err := sources.add(layers, s.dir.Files(), program, spec.Mounts); err != nil {
		return err
	}
	if err := mapping.Wait(); err != nil {
		return err
	}
	memory, err := config.Send(made.Stream.(*net.UnixConn))
	s.memory.set(memory)
	if failure, ok := errors.AsType[*guestconfig.Failure](err); ok && failure.Refused {
		return unavailable(err)
	} else if ok && failure.Remedy != "" {
		return fault.Hint(fault.Input(noDocker{err}), failure.Remedy)
	} else if err != nil && !ok {
		said, _ := os.ReadFile(s.dir.Log())
		return fmt.Errorf("the guest ended while starting: %w: %.2000s", err, strings.TrimSpace(string(said)))
	}
	return err
}

// kill returns once the guest, and so every process of its namespace, is gone.
func (s *sandbox) kill(ctx context.Context) error {
	if s.guest == nil {
		return nil
	}
	_ = s.guest.Kill() // it may have ended by itself
	select {
	case <-s.exited():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// openRunnable opens a program that any user may run: the one named, or else a copy in dir.
func openRunnable(name, dir string) (*os.File, error) {
	info, err := os.Stat(name)
	if err != nil {
		return nil, err
	}
	if info.Mode()&0o005 != 0o005 {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		name = dir + "/agentbox-guest"
		// A child forked meanwhile would hold the copy open, and it could not be run.
		syscall.ForkLock.RLock()
		err = os.WriteFile(name, content, 0o755)
		syscall.ForkLock.RUnlock()
		if err != nil {
			return nil, err
		}
		if err = os.Chmod(name, 0o755); err != nil {
			return nil, err
		}
	}
	return os.Open(name)
}
