package session

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
)

// How an application fails.
var (
	// ErrCrashed means that it ended with a signal or a status other than 0, or
	// could not be started.
	ErrCrashed = errors.New("the application crashed")
	// ErrNoWindow means that its window did not come.
	ErrNoWindow = errors.New("the application showed no window")
)

// A failure matches the sentinel kind, but prints only its message.
type failure struct{ kind, message error }

func (f failure) Error() string   { return f.message.Error() }
func (f failure) Unwrap() []error { return []error{f.kind, f.message} }

func crashf(format string, args ...any) error {
	return fault.Exit(fault.StatusNo, failure{ErrCrashed, fmt.Errorf(format, args...)})
}

const (
	stderrLines     = 15
	stderrBytes     = 4 << 10
	diagnoseTimeout = 10 * time.Second
)

// notStarted explains why the command could not be run at all.
func (a *App) notStarted(err error) error {
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case a.file == "":
		return fault.Hint(crashf("%s is neither in %s nor a program of the sandbox", a.Command, a.Path), "build it first, or "+a.packagesHint(a.Command))
	}
	return a.lacks("the interpreter", fault.Printable(a.loader))
}

func (a *App) lacks(kind, name string) error {
	return fault.Hint(crashf("%s needs %s %s, which the sandbox lacks", a.displayName(), kind, name), a.packagesHint(name))
}

// crash explains why the application ended.
func (s *Session) crash(a *App, result agentbox.Result) error {
	stderr := s.Trace.Stderr.Recent(stderrBytes)
	library := regexp.MustCompile(`([\w.+-]+\.so[\w.]*): cannot open shared object file`).FindStringSubmatch(stderr)
	glibc := regexp.MustCompile("version `(GLIBC\\w*_[\\d.]+)' not found").FindStringSubmatch(stderr)
	err := crashf("%s crashed: %w", a.displayName(), result.Err())
	switch {
	case result.OutOfMemory:
		err = fault.Hint(err, "allow more with --memory")
	case result.OutOfProcesses:
		err = fault.Hint(err, "allow more with --pids")
	case a.serverFailure(result.ExitCode) != nil:
		err = a.serverFailure(result.ExitCode)
	case library != nil && result.Signal == "":
		if names := s.missingLibraries(a, library[1]); len(names) > 1 {
			err = a.lacks("the shared libraries", strings.Join(names, ", "))
		} else {
			err = a.lacks("the shared library", names[0])
		}
	case glibc != nil:
		err = fault.Hint(crashf("%s needs %s, which is newer than the sandbox's", a.displayName(), glibc[1]), "build it on an older system, or link it statically")
	case result.ExitCode == 127 && strings.Contains(stderr, "env: ") && strings.Contains(stderr, a.loader):
		err = a.lacks("the interpreter", fault.Printable(a.loader))
	}
	return s.withDiagnostics(err)
}

// missingLibraries lists all that the command lacks, since the loader stops at
// the first, and the user would otherwise build a new image for each.
func (s *Session) missingLibraries(a *App, first string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), diagnoseTimeout)
	defer cancel()
	names := []string{first}
	list, _ := s.Runner.Output(ctx, "ldd", a.inSandbox())
	for _, found := range regexp.MustCompile(`(?m)^\s*([\w.+-]{1,100}) => not found`).FindAllStringSubmatch(string(list), 30) {
		if !slices.Contains(names, found[1]) {
			names = append(names, found[1])
		}
	}
	return names
}

// withDiagnostics adds the titles that were seen and the end of stderr to err.
func (s *Session) withDiagnostics(err error) error {
	ctx, cancel := context.WithTimeout(context.Background(), diagnoseTimeout)
	defer cancel()
	seen := "none"
	if titles, _ := private.Of(s.Desktop).Titles(ctx); len(titles) > 0 {
		seen = `"` + strings.Join(titles[:min(len(titles), 10)], `", "`) + `"`
	}
	stderr := "stderr is empty"
	if text := strings.TrimSpace(s.Trace.Stderr.Recent(stderrBytes)); text != "" {
		lines := strings.Split(fault.Printable(text), "\n")
		stderr = "end of stderr:\n    " + strings.Join(lines[max(0, len(lines)-stderrLines):], "\n    ")
	}
	return fmt.Errorf("%w\n  window titles seen: %s\n  %s", err, s.secrets.hide(seen), stderr)
}

func (a *App) window() string {
	if a.WindowTitle == "" {
		return "window"
	}
	return fmt.Sprintf("window titled %q", a.WindowTitle)
}

func (a *App) windowHint() string {
	if a.WindowTitle != "" {
		return `"window_title" must match the whole title, with * for any text; a slow program needs a longer --window-timeout`
	}
	if a.URL != "" {
		return "a slow server or a busy machine needs a longer --window-timeout"
	}
	return "the program must open an X11 window, and a slow one needs a longer --window-timeout; for a terminal program use `agentbox run shell`"
}
