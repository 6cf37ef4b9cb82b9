//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/service/server"
)

func leasesByAPI(b *bench) (err error) {
	token := server.NewSecret()
	serve := exec.Command(b.program, "serve", "--listen", "127.0.0.1:0", "--provider", "local")
	serve.Env = append(os.Environ(), server.TokenVariable+"="+token)
	out, err := serve.StdoutPipe()
	if err == nil {
		err = serve.Start()
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, serve.Process.Signal(os.Interrupt), serve.Wait()) }()
	url, _ := bufio.NewReader(out).ReadString('\n')
	remote, err := client.New(client.Config{URL: url, Token: token})
	if err != nil {
		return err
	}
	defer remote.Close()
	cycle := func(acquire func(context.Context, agentbox.Request) (*agentbox.Lease, error)) func() error {
		return func() error {
			lease, err := acquire(b.ctx, agentbox.Request{})
			if err == nil {
				_, err = lease.Runner().Output(b.ctx, "true")
				err = errors.Join(err, lease.Release(b.ctx))
			}
			return err
		}
	}
	return b.compare("Lease, exec and release through the API", 101, withinTimes(1.5),
		contender{do: cycle(remote.Acquire)}, contender{name: "in process", do: cycle(b.pool.Acquire)})
}
