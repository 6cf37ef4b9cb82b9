package providertest

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/private"
)

func commandClauses() []clause {
	return []clause{
		{"streams are byte-exact", streamsAreExact},
		{"arguments, variables and folder arrive unchanged", argumentsArrive},
		{"bytes that are not UTF-8 survive in arguments and names", foreignBytesSurvive},
		{"the exit status is the command's", statusIsReported},
		{"a program that cannot start is an error", startFails},
		{"a command starts with clean signals and three files", startsClean},
		{"a terminal has a size that can change, and Ctrl-C", terminalWorks},
		{"signals reach the command", signalsArrive},
		{"a call returns when the process exits, not its pipes", returnsOnExit},
		{"a background process can be reattached", backgroundReattaches},
		{"a hook waits for the host before a turn", hookWaitsForTheHost},
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func streamsAreExact(b box) {
	data := noise(3<<20 + 1)
	b.asEachUser(func(b box) {
		var stdout, stderr bytes.Buffer
		b.ok(b.run(agentbox.Command{
			Args:    []string{"tee", "/dev/stderr"},
			Streams: agentbox.Streams{Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr},
		}).Err())
		if !bytes.Equal(stdout.Bytes(), data) || !bytes.Equal(stderr.Bytes(), data) {
			b.Errorf("%d bytes came back changed, as %d on stdout and %d on stderr", len(data), stdout.Len(), stderr.Len())
		}
	})
	b.prints("0", "wc -c")
	b.ok(b.run(agentbox.Command{Args: []string{"true"}, Streams: agentbox.Streams{Stdin: bytes.NewReader(data)}}).Err())
}

func argumentsArrive(b box) {
	args := []string{"", "a b", "$HOME", "*", "line\nbreak", `"'\`, "日本語", "-x"}
	b.prints(strings.Join(args, "|")+"|", `printf '%s|' "$@"`, args...)

	b.sh("mkdir -p 'a folder'")
	command := script(`printf '%s|' "$PWD" "$GIVEN"`)
	command.Dir, command.Env = "a folder", []string{"GIVEN=a=b\nc"}
	if got, want := string(b.run(command).Stdout), b.Dir()+"/a folder|a=b\nc|"; got != want {
		b.Errorf("got %q, want %q", got, want)
	}
	b.prints("unset", `echo "${GIVEN-unset}"`)
}

func foreignBytesSurvive(b box) {
	const latin1 = "caf\xe9"
	command := script(`printf '%s|' "$1" "$GIVEN"; mkdir latin; echo text >latin/$'caf\xe9'`, latin1)
	command.Env = []string{"GIVEN=" + latin1}
	if got := string(b.run(command).Stdout); got != latin1+"|"+latin1+"|" {
		b.Errorf("an argument and a variable of %q arrived as %q", latin1, got)
	}
	if list, err := b.List(b.ctx, "latin"); err != nil || len(list) != 1 || list[0].Name != latin1 {
		b.Errorf("listed %+v: %v", list, err)
	}
	_, err := b.ReadFile(b.ctx, "latin/"+latin1)
	b.ok(err)
}

func statusIsReported(b box) {
	if r := b.run(script("exit 42")); r.ExitCode != 42 || r.Signal != "" {
		b.Errorf("exit 42 gave %+v", r)
	}
	if r := b.run(script("kill -KILL $$")); r.ExitCode != 137 || r.Signal != "SIGKILL" || r.OutOfMemory || r.TimedOut {
		b.Errorf("SIGKILL gave %+v", r)
	}
}

func startFails(b box) {
	for program, want := range map[string]error{"no-such-program": fs.ErrNotExist, "/etc/passwd": fs.ErrPermission} {
		if _, err := b.Output(b.ctx, program); !errors.Is(err, want) {
			b.Errorf("%s: got %v, want %v", program, err, want)
		}
	}
}

func startsClean(b box) {
	b.asEachUser(func(b box) {
		status := b.run(agentbox.Command{Args: []string{"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"}})
		if got := string(status.Stdout); strings.Count(got, "\t0000000000000000\n") != 2 {
			b.Errorf("signals are blocked or ignored:\n%s", got)
		}
		files := b.run(agentbox.Command{Args: []string{"ls", "/proc/self/fd"}})
		if got := string(files.Stdout); got != "0\n1\n2\n3\n" { // the last is the listing itself
			b.Errorf("open files: %q", got)
		}
	})
}

func terminalWorks(b box) {
	b.prints("none", "test -t 0 -o -t 1 || echo none")
	b.asEachUser(func(b box) {
		command := script(`trap 'echo resized' WINCH; stty size </dev/tty >"$(tty)"; read -r; stty size >&2; exec cat`)
		command.Terminal = &agentbox.Size{Columns: 100, Rows: 30}
		d := b.start(b.ctx, command)
		d.expect("30 100")
		b.ok(d.Resize(b.ctx, agentbox.Size{Columns: 132, Rows: 43}))
		d.send("\r")
		d.expect("resized")
		d.expect("43 132")
		d.send("twice\r")
		d.expect("twice") // as the terminal's echo
		d.expect("twice") // and as cat's
		d.send("\x03")
		if r := d.result(); r.Signal != "SIGINT" {
			b.Errorf("Ctrl-C gave %+v", r)
		}
	})
}

func signalsArrive(b box) {
	b.asEachUser(func(b box) {
		d := b.start(b.ctx, agentbox.Command{Args: []string{"perl", "-e",
			`$| = 1; $SIG{USR1} = sub { print "caught\n" }; print "ready\n"; sleep 1 while 1`}})
		d.expect("ready")
		b.ok(d.Signal(b.ctx, "SIGUSR1"))
		d.expect("caught")
		if d.Signal(b.ctx, "SIGNONSENSE") == nil {
			b.Error("an unknown signal was accepted")
		}
		b.ok(d.Signal(b.ctx, "SIGTERM"))
		if r := d.result(); r.Signal != "SIGTERM" || r.ExitCode != 143 {
			b.Errorf("SIGTERM gave %+v", r)
		}
	})
}

func returnsOnExit(b box) {
	pid := b.sh("sleep 600 & echo $!")
	b.sh(`kill "$1"`, pid) // which shows that it outlived the call
}

func backgroundReattaches(b box) {
	command := script(`mkfifo /tmp/{go,gone}; echo first; read -r </tmp/go; echo meanwhile; echo >/tmp/gone; read -r; echo "got $REPLY"; exit 3`)
	command.Background = true
	ctx, detach := context.WithCancel(b.ctx)
	defer detach()
	first := b.start(ctx, command)
	first.expect("first")
	detach()
	if _, err := first.Wait(); !errors.Is(err, context.Canceled) {
		b.Fatalf("detaching gave %v", err)
	}
	b.sh("echo >/tmp/go; read -r </tmp/gone; rm /tmp/go /tmp/gone")

	list, err := b.Processes(b.ctx)
	b.ok(err)
	if !slices.ContainsFunc(list, func(p agentbox.ProcessInfo) bool { return p.ID == first.ID() && !p.Exited }) {
		b.Errorf("process %d is not among %+v", first.ID(), list)
	}
	second := b.talk(func(s agentbox.Streams) (*agentbox.Process, error) { return b.Attach(b.ctx, first.ID(), s) })
	second.expect("meanwhile")
	second.send("more\n")
	second.expect("got more")
	if r := second.result(); r.ExitCode != 3 {
		b.Errorf("got %+v, want exit status 3", r)
	}
}

func hookWaitsForTheHost(b box) {
	// Each asker prints how many turns the host had finished when it was let go.
	const ask = `/dev/agentbox/guest turn 2>&1 && ls /tmp/turns | wc -l`
	wantAsked := func(text, want string) {
		b.Helper()
		if result := b.run(script(text)); string(result.Stdout) != want || result.Err() != nil {
			b.Fatalf("%s: got %q and %v, want %q", text, result.Stdout, result.Err(), want)
		}
	}
	wantAsked(`mkdir /tmp/turns; `+ask, "0\n")
	var turns, running atomic.Int32
	stop, err := private.Of(b.held).OnTurn(b.ctx, func() {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			b.Error("two turns overlap")
		}
		if _, err := b.Output(b.ctx, "touch", "/tmp/turns/"+string('a'+turns.Add(1))); err != nil {
			b.Error(err)
		}
	})
	b.ok(err)
	defer stop()
	wantAsked(ask+"; "+ask, "1\n2\n")
	wantAsked(`for i in 1 2 3 4; do /dev/agentbox/guest turn & done; wait; ls /tmp/turns | wc -l`, "6\n")
	stop()
	wantAsked(ask, "6\n")
}
