package session

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/agentbox/agentbox"
)

// A program is the application's process.
type program struct {
	process *agentbox.Process
	kill    context.CancelFunc
	// ended is closed once the output is in the logs and, after a crash, the
	// session's context has ended.
	ended    chan struct{}
	exitCode *int // set before ended is closed, unless the program was killed
	// reportCrash lets a crash, earlier or later, end the run. In virtual time it is called only
	// after the wait for the window, since a program that cannot be traced is started again.
	reportCrash func()
}

func (s *Session) startProgram(a *App) (err error) {
	stdout, stderr := s.secrets.filter(s.Trace.Stdout), s.secrets.filter(s.Trace.Stderr)
	command := agentbox.Command{
		Args:    a.commandLine(s.options.windowTimeout()),
		Streams: agentbox.Streams{Stdout: stdout, Stderr: stderr},
		OnClock: s.Desktop.Virtual(),
	}
	for _, name := range slices.Sorted(maps.Keys(a.Env)) {
		if !slices.Contains(s.Trace.Run.Env, name) { // -e wins
			command.Env = append(command.Env, name+"="+a.Env[name])
		}
	}
	if a.file != "" {
		command.Dir = path.Dir(a.inSandbox())
	}
	ctx, kill := context.WithCancel(context.Background())
	reportable, reportCrash := context.WithCancel(ctx)
	p, abandoned := &program{kill: kill, reportCrash: reportCrash, ended: make(chan struct{})}, s.abandoned
	if !command.OnClock {
		reportCrash()
	}
	if p.process, err = s.Runner.Start(ctx, command); err != nil {
		kill()
		return a.notStarted(err)
	}
	s.program = p
	go func() {
		defer close(p.ended)
		result, err := p.process.Wait()
		stdout.Close()
		stderr.Close()
		if <-reportable.Done(); isClosed(abandoned) {
			return
		}
		if err != nil {
			s.end(s.explain(ctx, err))
			return
		}
		if p.exitCode = &result.ExitCode; result.Err() != nil {
			s.end(s.crash(a, result))
		}
	}()
	return nil
}

// inSandbox returns the command as the sandbox finds it.
func (a *App) inSandbox() string {
	if a.file == "" {
		return a.Command
	}
	return path.Join(appDir, a.Command)
}

// Exited is closed once the application's command has ended. If it crashed,
// the session's Context has ended by then.
func (s *Session) Exited() <-chan struct{} {
	if s.program == nil {
		return nil
	}
	return s.program.ended
}

// HasExited reports whether the application's command has ended. Once it says
// so, the session's Context tells whether that was a crash.
func (s *Session) HasExited() bool {
	if s.program == nil {
		return false
	}
	select {
	case <-s.program.process.Done():
		<-s.program.ended
		return true
	default:
		return false
	}
}
