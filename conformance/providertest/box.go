package providertest

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
)

// clauseTimeout turns a hang into a failure.
const clauseTimeout = 2 * time.Minute

// A clause is one promise of the contract.
type clause struct {
	name string
	test func(box)
}

// A box is a test and the sandbox that it works in. The one that a clause is
// given is shared, so a clause that does damage leases its own.
type box struct {
	*testing.T
	*agentbox.Runner
	ctx      context.Context
	pool     *agentbox.Pool
	provider agentbox.Provider
	held     *agentbox.Lease
}

// lease returns b in a new sandbox, which lasts as long as the test.
func (b box) lease(request agentbox.Request) box {
	b.Helper()
	b, err := b.tryLease(request)
	skipIfBeyondMachine(b.T, err)
	b.ok(err)
	return b
}

func (b box) tryLease(request agentbox.Request) (_ box, err error) {
	if b.held, err = b.pool.Acquire(cmp.Or(b.ctx, b.Context()), request); err == nil {
		b.Runner = b.held.Runner()
		b.Cleanup(func() { b.ok(b.held.Release(context.Background())) })
	}
	return b, err
}

// refuses reports whether request needs a capability that the provider does not
// state, and checks that it is then refused with want.
func (b box) refuses(request agentbox.Request, want error) bool {
	b.Helper()
	if b.pool.Check(request) == nil {
		return false
	}
	_, err := b.tryLease(request)
	wantRefusal(b.T, err, want)
	return true
}

// asEachUser runs test as the agent and as root.
func (b box) asEachUser(test func(box)) {
	for _, user := range []agentbox.User{agentbox.Agent, agentbox.Root} {
		b.T.Run(string(user), func(t *testing.T) {
			b := b
			b.T, b.Runner = t, b.At(".", user)
			test(b)
		})
	}
}

func (b box) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func script(text string, args ...string) agentbox.Command {
	return agentbox.Command{Args: append([]string{"bash", "-c", text, "script"}, args...)}
}

// run returns the result of a command, which may fail.
func (b box) run(command agentbox.Command) agentbox.Result {
	b.Helper()
	result, err := b.Runner.Run(b.ctx, command)
	b.ok(err)
	return result
}

// sh returns what a script prints, without the blanks around it. It must succeed.
func (b box) sh(text string, args ...string) string {
	b.Helper()
	result := b.run(script(text, args...))
	if err := result.Err(); err != nil {
		b.Fatalf("%s: %v", text, err)
	}
	return strings.TrimSpace(string(result.Stdout))
}

// prints checks the output of a script.
func (b box) prints(want, text string, args ...string) {
	b.Helper()
	if got := b.sh(text, args...); got != want {
		b.Errorf("%s\nprinted %q, want %q", text, got, want)
	}
}

// A dialogue is a running command with a pipe at each end.
type dialogue struct {
	*agentbox.Process
	box    box
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func (b box) talk(start func(agentbox.Streams) (*agentbox.Process, error)) dialogue {
	b.Helper()
	// The system's pipes have a buffer, so neither side waits for the other.
	stdin, typing, err := os.Pipe()
	b.ok(err)
	reading, stdout, err := os.Pipe()
	b.ok(err)
	b.Cleanup(func() { stdin.Close(); typing.Close(); reading.Close() })
	process, err := start(agentbox.Streams{Stdin: stdin, Stdout: stdout})
	b.ok(err)
	go func() {
		<-process.Done()
		stdout.Close()
	}()
	return dialogue{process, b, typing, bufio.NewReader(reading)}
}

func (b box) start(ctx context.Context, command agentbox.Command) dialogue {
	b.Helper()
	return b.talk(func(streams agentbox.Streams) (*agentbox.Process, error) {
		command.Streams = streams
		return b.Start(ctx, command)
	})
}

func (d dialogue) send(text string) {
	d.box.Helper()
	_, err := io.WriteString(d.stdin, text)
	d.box.ok(err)
}

// expect reads up to a line that ends with want.
func (d dialogue) expect(want string) {
	d.box.Helper()
	for seen := ""; !strings.HasSuffix(strings.TrimSpace(seen), want); {
		line, err := d.stdout.ReadString('\n')
		if seen += line; err != nil {
			result, err := d.Wait()
			d.box.Fatalf("got %q, want %q: %v", seen, want, cmp.Or(err, result.Err()))
		}
	}
}

func (d dialogue) result() agentbox.Result {
	d.box.Helper()
	result, err := d.Wait()
	d.box.ok(err)
	return result
}
