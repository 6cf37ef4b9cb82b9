package conformance

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

// An order tells the owner's process what to lease. It answers with a line of
// holding and the lease's ID.
type order struct {
	Home    string
	Request agentbox.Request
}

const holding = "holding lease "

// Hold is the work of the command that [Subject.Owner] returns: it takes the
// lease that stdin describes, says so on stdout, and waits to be killed.
func Hold(ctx context.Context, subject Subject) error {
	var o order
	if err := json.NewDecoder(os.Stdin).Decode(&o); err != nil {
		return fmt.Errorf("read which lease to hold: %w", err)
	}
	pool, err := subject.open(agentbox.Config{Provider: subject.Provider, Home: o.Home})
	if err != nil {
		return err
	}
	defer pool.Close()
	lease, err := pool.Acquire(ctx, o.Request)
	if err != nil {
		return err
	}
	if _, err := lease.Runner().Start(ctx, agentbox.Command{Args: []string{"sleep", "600"}, Background: true}); err != nil {
		return err
	}
	fmt.Println(holding + lease.ID())
	_, err = io.Copy(io.Discard, os.Stdin) // it ends if the proofs die first
	return err
}

func tryKillOwner(ctx context.Context, t *trial) error {
	if t.subject.Owner == nil {
		return fault.Hint(errors.New("there is no second process to kill"), "set Subject.Owner")
	}
	if err := t.configure(ctx, agentbox.Config{Quota: agentbox.Quota{Active: 2}}); err != nil {
		return err
	}
	if _, err := t.acquire(ctx, agentbox.Request{}); err != nil {
		return err
	}
	id, kill, err := t.startOwner(ctx)
	if err != nil {
		return err
	}
	if listed, err := t.provider.lists(ctx, id); err != nil || !listed {
		return control(cmp.Or(err, errors.New("the provider does not list the second process's sandbox")))
	}
	if err := t.pool.Sweep(ctx); err != nil {
		return err
	}
	_, err = t.acquire(ctx, agentbox.Request{})
	if err := overQuota(err, "a living process's lease was swept, or does not count towards the quota"); err != nil {
		return err
	}
	kill()
	if err := t.pool.Sweep(ctx); err != nil {
		return err
	}
	return t.gone(ctx, id, "its owner was killed and the pool swept")
}

// startOwner has another process take a lease in the trial's home.
func (t *trial) startOwner(ctx context.Context) (id string, kill func(), err error) {
	cmd := t.subject.Owner()
	var said bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &said, waitTimeout
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = cmp.Or(inErr, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", nil, fmt.Errorf("start a second process: %w", err)
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.cleanup(kill)
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()

	_ = json.NewEncoder(stdin).Encode(order{t.home, t.request(agentbox.Request{})}) // if it has died, its output says why
	var printed []string
	for lines := bufio.NewScanner(stdout); lines.Scan(); printed = append(printed, lines.Text()) {
		if id, ok := strings.CutPrefix(lines.Text(), holding); ok {
			return id, kill, nil
		}
	}
	kill()
	return "", nil, fmt.Errorf("the second process got no lease: %.2000s", strings.Join(append(printed, said.String()), "\n"))
}
