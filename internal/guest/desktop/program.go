package desktop

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/capture"
	"github.com/agentbox/agentbox/internal/wire"
)

// A program is one that should run for as long as the desktop does.
type program struct {
	done chan struct{}
	// These say how it ended, once done.
	exit    wire.Exit
	failure error
}

// start starts a program. In virtual time, part is its role on the clock.
func (l *launcher) start(c wire.Command, stdout io.Writer, part wire.OnClock) *program {
	if l.clock != nil {
		c.Clock = part
	}
	p, name, stderr := &program{done: make(chan struct{})}, c.Args[0], &capture.Buffer{Limit: 2048}
	wait, err := l.workload.Start(l.life, c, stdout, stderr)
	if err != nil {
		if p.failure = fmt.Errorf("run %s: %w", name, err); errors.Is(err, fs.ErrNotExist) {
			p.failure = fmt.Errorf("the image has no desktop: %w", err)
		}
		close(p.done)
		return p
	}
	go func() {
		defer close(p.done)
		switch p.exit = wait(); {
		case p.exit.OutOfMemory:
			p.failure = fmt.Errorf("%s ran out of memory", name)
		case p.exit.Signal != "":
			p.failure = fmt.Errorf("%s was ended by %s", name, p.exit.Signal)
		default:
			p.failure = errors.New(strings.TrimSpace(fmt.Sprintf("%s exited with status %d\n%s", name, p.exit.Code, stderr.Bytes())))
		}
	}()
	return p
}
