package console

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

const barWidth = 20

// progress is the state of the progress line, which shows the newest of the steps under way.
type progress struct {
	steps []string
	shown bool
	drawn time.Time
}

// Progress shows slow work: on a terminal as one line that is redrawn, and
// elsewhere as a line for each step.
func (c *Console) Progress(p agentbox.Progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	state, step := &c.progress, strings.ReplaceAll(fault.Printable(p.Step), "\n", " ")
	fresh := !slices.Contains(state.steps, step)
	if p.Finished {
		state.steps = slices.DeleteFunc(state.steps, func(s string) bool { return s == step })
	} else if fresh {
		state.steps = append(state.steps, step)
	}
	columns, _ := c.Size()
	switch {
	case !IsTerminal(c.Err) || os.Getenv("TERM") == "dumb":
		if fresh && !p.Finished {
			fmt.Fprintln(c.Err, step+"...")
		}
	case p.Finished:
		if state.erase(c.Err); len(state.steps) > 0 {
			state.draw(c.Err, state.steps[len(state.steps)-1]+"...", columns)
		}
	case fresh || time.Since(state.drawn) > 50*time.Millisecond:
		state.draw(c.Err, step+bar(p), columns)
	}
}

// Passing is like Progress, but shows nothing unless stderr is a terminal. It is for steps
// that are usually too brief to be worth a line in a log.
func (c *Console) Passing(p agentbox.Progress) {
	if IsTerminal(c.Err) {
		c.Progress(p)
	}
}

// Busy shows step, as Passing does, until done is called.
func (c *Console) Busy(step string) (done func()) {
	c.Passing(agentbox.Progress{Step: step})
	return func() { c.Passing(agentbox.Progress{Step: step, Finished: true}) }
}

func bar(p agentbox.Progress) string {
	if p.Total <= 0 {
		return "..."
	}
	share := float64(min(max(p.Done, 0), p.Total)) / float64(p.Total)
	filled := int(share * barWidth)
	return fmt.Sprintf(" [%s%s] %3.0f%%", strings.Repeat("=", filled), strings.Repeat(" ", barWidth-filled), 100*share)
}

func (p *progress) draw(w io.Writer, line string, columns int) {
	p.shown, p.drawn = true, time.Now()
	fmt.Fprintf(w, "\r%.*s\x1b[K", columns-1, line)
}

func (p *progress) erase(w io.Writer) {
	if p.shown {
		p.shown = false
		fmt.Fprint(w, "\r\x1b[K")
	}
}
