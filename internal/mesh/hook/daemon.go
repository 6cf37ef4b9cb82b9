package hook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh/link"
	"github.com/agentbox/agentbox/internal/mesh/node"
)

// DaemonCommand is the subcommand with which Startup runs this program again, with the node's
// folder as its argument. The program must then call Daemon.
const DaemonCommand = "daemon"

// A report is what the node tells the hook: first where it listens, and then how
// its first attempt to join went.
type report struct {
	Endpoint node.Endpoint
	Problem  string
}

// Daemon is the node that Startup starts. Its token is on standard input and its
// reports go to descriptor 3. It stays up when the mesh refuses it, so that an
// agent that calls it is told why.
func Daemon(ctx context.Context, dir string) error {
	pipe := os.NewFile(3, "reports")
	defer pipe.Close()
	sendReport := func(endpoint node.Endpoint, err error) {
		r := report{Endpoint: endpoint}
		if err != nil {
			r.Problem = strings.Join(append([]string{err.Error()}, fault.Hints(err)...), "; ")
		}
		_ = json.NewEncoder(pipe).Encode(r) // the hook may have stopped waiting
	}
	token, err := io.ReadAll(io.LimitReader(os.Stdin, 4<<10))
	if err != nil {
		return err
	}
	n, err := node.Open(node.Config{
		ControlPlane: os.Getenv(controlPlaneVariable), Token: string(token), Labels: os.Getenv(labelsVariable),
		Dir: dir, Stay: true, Log: node.NewLog(os.Stderr),
	})
	if errors.Is(err, node.ErrRunning) { // the hook was run a second time in one boot
		sendReport(node.ReadEndpoint(dir))
		return nil
	} else if err != nil {
		sendReport(node.Endpoint{}, err)
		return err
	}
	sendReport(n.Endpoint, nil)
	go func() { sendReport(n.Endpoint, firstAttempt(n.Link)) }() // firstAttempt also returns when Run ends
	return n.Run(ctx)
}

func firstAttempt(l *link.Link) error {
	for {
		status, changed := l.Status()
		if status.Session != nil || status.Err != nil {
			return status.Err
		}
		<-changed
	}
}
