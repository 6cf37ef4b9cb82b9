//go:build integration && linux

package vm

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/setup/namespaces"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
)

var (
	round = flag.Int("round", 0, "in the machine: how many cuts there have been")
	last  = flag.Bool("last", false, "in the machine: only check")
	seed  = flag.Uint64("seed", 1, "in the machine: chooses where writes are stopped")
	long  = flag.Bool("long", false, "in the machine: include the slow subjects")
)

// TestWriter is the machine's side of a power cut. It says what it finds of each
// subject, writes more, and asks for the cut.
func TestWriter(t *testing.T) {
	if !*inside {
		t.Skip("it runs in the machine whose power is cut")
	}
	check(namespaces.RaiseLoopback())
	port := get(os.OpenFile("/dev/ttyS1", os.O_WRONLY|syscall.O_NOCTTY, 0))

	// The control shares a disk with a subject, and is written before it.
	const control, content = "/mnt/secret/unsynced", "never synced"
	if kept, _ := os.ReadFile(control); string(kept) == content {
		t.Fatal("a file that was never synced outlasted the cut, so a missing sync would not show")
	}
	check(os.WriteFile(control, []byte(content), 0o600))

	var all sync.WaitGroup
	for i, s := range subjects(*long) {
		w := &writer{subject: s, port: port, random: rand.New(rand.NewPCG(*seed, uint64(*round<<8|i)))}
		all.Go(w.run)
	}
	all.Wait()
	fmt.Fprintln(port, "cut")
	select {} // until the power goes
}

func check(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func get[T any](v T, err error) T {
	check(err)
	return v
}

// failf ends the subject.
func failf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

// A writer drives one subject through one boot.
type writer struct {
	subject
	port   *os.File
	random *rand.Rand
	server *os.Process
	client atomic.Pointer[os.Process] // the latest command
}

func (w *writer) say(event string, n int) { fmt.Fprintln(w.port, w.name, event, n) }

// interrupted reports whether the last cut came in the middle of the writes.
func interrupted() bool { return *round%2 == 0 }

func (w *writer) run() {
	defer func() {
		if failure := recover(); failure != nil {
			fmt.Fprintf(w.port, "%s failed 0 %.2000q\n", w.name, fmt.Sprint(failure))
		}
	}()
	found, write := w.open(w)
	n := 0
	if *round > 0 {
		n = found()
		w.say("found", n)
	}
	next := func() {
		n++
		w.say("begun", n)
		write(n)
		w.say("acknowledged", n)
	}
	switch {
	case *last:
	case *round%2 == 0 || w.watched == "":
		next()
	default:
		w.stopWithin(next)
	}
}

// stopWithin repeats write, and stops the program dead at one of its changes to
// the subject's folder. What it has done by then to names is committed, as
// any other program's sync could do, while its unsynced data is not.
func (w *writer) stopWithin(write func()) {
	changes := get(unix.InotifyInit1(unix.IN_CLOEXEC))
	get(unix.InotifyAddWatch(changes, w.watched, unix.IN_CREATE|unix.IN_MODIFY|unix.IN_MOVE))
	go func() {
		for {
			write()
		}
	}()
	const eventSize = unix.SizeofInotifyEvent + 16 // with a short name
	for left, events := 1+w.random.IntN(w.changes), make([]byte, 4096); left > 0; {
		left -= get(unix.Read(changes, events)) / eventSize
	}
	program := w.server
	if program == nil {
		program = w.client.Load()
	}
	_ = program.Signal(syscall.SIGSTOP) // if it has ended, the cut comes during the next
	for _, disk := range w.disks {
		check(atomicfile.Write("/mnt/"+disk+"/bystander", nil, 0o600))
	}
}

func (w *writer) home() string { return "/mnt/" + w.disks[0] + "/home" }

func (w *writer) command(args ...string) *exec.Cmd {
	cmd := exec.Command("agentbox", args...)
	cmd.Env = append(os.Environ(), "AGENTBOX_HOME="+w.home(), "AGENTBOX_IMAGES=/root/.local/share/agentbox/images")
	return cmd
}

// agentbox runs a command that must succeed, and returns its stdout.
func (w *writer) agentbox(stdin string, args ...string) string {
	var stdout, stderr strings.Builder
	cmd := w.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	check(cmd.Start())
	w.client.Store(cmd.Process)
	if err := cmd.Wait(); err != nil {
		failf("%s: agentbox %q: %v\n%s", w.name, args, err, &stderr)
	}
	return stdout.String()
}

// serve starts a server, and returns once it has printed ready.
func (w *writer) serve(ready string, args ...string) {
	cmd := w.command(args...)
	output := bufio.NewScanner(get(cmd.StderrPipe()))
	check(cmd.Start())
	w.server = cmd.Process
	var said string
	for !strings.Contains(said, ready) {
		if !output.Scan() {
			failf("%s: agentbox %q ended:\n%s", w.name, args, said)
		}
		said += output.Text() + "\n"
	}
	go func() {
		for output.Scan() {
		}
	}()
}
