package console

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// onTerminal returns what use shows on a terminal.
func onTerminal(t *testing.T, use func(*Console)) string {
	t.Helper()
	screen, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer screen.Close()
	go func() {
		defer terminal.Close()
		use(&Console{Err: terminal})
	}()
	shown, _ := io.ReadAll(screen) // which ends in EIO
	return string(shown)
}

func TestColourIsForTerminalsThatWantIt(t *testing.T) {
	fail := func(c *Console) { c.Fail(errors.New("no")) }
	for _, c := range []struct{ term, noColor, want string }{
		{"xterm", "", "\x1b[31;1magentbox:\x1b[0m no\r\n"},
		{"xterm", "1", "agentbox: no\r\n"},
		{"dumb", "", "agentbox: no\r\n"},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if got := onTerminal(t, fail); got != c.want {
			t.Errorf("with TERM=%s NO_COLOR=%s it shows %q", c.term, c.noColor, got)
		}
	}
}

func TestBusyLeavesNothingBehindAndSparesLogs(t *testing.T) {
	t.Setenv("TERM", "xterm")
	work := func(c *Console) {
		c.Busy("Copying")()
		c.Notify("done")
	}
	if got := onTerminal(t, work); got != "\rCopying...\x1b[K\r\x1b[Kdone\r\n" {
		t.Errorf("a terminal shows %q", got)
	}
	var log strings.Builder
	if work(&Console{Err: &log}); log.String() != "done\n" {
		t.Errorf("a log has %q", &log)
	}
}
