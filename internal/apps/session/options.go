package session

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/trace"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
)

// DefaultWindowTimeout is how long an application has to show its window.
const DefaultWindowTimeout = 30 * time.Second

// A Sandbox is what a command's flags say about the sandboxes of all its sessions.
type Sandbox struct {
	// Host is needed only with Kits, Hidden or Folders.
	Host sandbox.Host
	Pool *agentbox.Pool
	// Request is completed with the desktop and the application's folder and packages.
	Request agentbox.Request
	// Env is NAME=value for the sandbox. The trace gets the names alone.
	Env []string
	// Kits, unless they are nil, are mixins on the stock image.
	Kits *sandbox.LoadedKits
	// Hidden are files of the host, without links, that look empty in the sandbox. The kits' args files do in any case.
	Hidden []string
	// Folders, Include, Hide and Protected are as in a [sandbox.Spec]. What there is to say of the folders goes to the Host.
	Folders                  []workspace.Folder
	Include, Hide, Protected []string
	// Hold keeps the lease from expiring before the session is closed.
	Hold bool
	// WindowTimeout is how long a window may take: DefaultWindowTimeout if zero.
	WindowTimeout time.Duration
}

// Options describe one session.
type Options struct {
	Sandbox
	// App is nil for a desktop without an application.
	App *App
	// Conditions, if set, are those of a run that is being replayed. In virtual
	// time, Launch then leaves the clock where the window became ready.
	Conditions *trace.Conditions
	// Root is where the run's folder is made: trace.Root if empty.
	Root string
	// Run has the task, the agent and the model. The session fills in the rest.
	Run trace.Run
}

// LookupEnv returns the value that Env gives a name.
func (b Sandbox) LookupEnv(name string) (value string, given bool) {
	for _, pair := range slices.Backward(b.Env) {
		if value, given = strings.CutPrefix(pair, name+"="); given {
			return value, true
		}
	}
	return "", false
}

func (b Sandbox) windowTimeout() time.Duration { return cmp.Or(b.WindowTimeout, DefaultWindowTimeout) }
