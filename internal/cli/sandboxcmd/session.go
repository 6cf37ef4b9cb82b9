package sandboxcmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/plural"
)

// maxWarned is how many changed files are pointed out one by one.
const maxWarned = 20

// inSession calls do, which runs command, between two checkpoints of the live folders. Afterwards it
// points out the changed files that tools run by themselves.
func inSession(ctx context.Context, con *console.Console, session *sandbox.Session, command agentbox.Command, sayHidden bool, do func() error) error {
	hidden, err := session.Begin(ctx, command.Args[0])
	if err != nil {
		return err
	}
	if sayHidden {
		showHidden(con, hidden)
	}
	err = do()
	changes, failure := session.End(command.Background)
	if failure != nil {
		con.Warn(failure)
	}
	risky := slices.DeleteFunc(slices.Clone(changes), func(c workspace.Change) bool { return c.RunBy == "" })
	for _, change := range risky[:min(len(risky), maxWarned)] {
		con.Warn(errors.New(change.Warning()))
	}
	if more := len(risky) - maxWarned; more > 0 {
		con.Warn(fault.Hint(fmt.Errorf("review %s of that kind too", plural.Count(more, "more file")), "list them with `agentbox diff --name-status`"))
	}
	if sayHidden && len(changes) > 0 && con.Interactive() {
		con.Notef("Changed %s. See that with `agentbox diff`, or take it back with `agentbox undo`.", plural.Count(len(changes), "file"))
	}
	return err
}

func showHidden(con *console.Console, lines []string) {
	for _, line := range lines {
		con.Notify(fault.Printable(line))
	}
}
