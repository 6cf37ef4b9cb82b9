//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/action"
	"github.com/agentbox/agentbox/internal/network/gateway/origin"
	"github.com/agentbox/agentbox/internal/testenv"
)

// A netBench is a server on the host's loopback, and the client of bench/netclient.
type netBench struct {
	*bench
	client, port string
}

func network(b *bench) error {
	client, err := testenv.Build("bench/netclient")
	if err != nil {
		return err
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer l.Close()
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go serveJob(c)
		}
	}()
	r := netBench{b, client, origin.Port(l)}
	lease, err := r.acquire()
	if err != nil {
		return err
	}
	// Independent measurements.
	return errors.Join(r.throughput(lease), r.latency(lease), r.crowd(lease), r.fairness(lease), lease.Release(b.ctx))
}

func serveJob(c net.Conn) {
	defer c.Close()
	job := make([]byte, 1)
	switch _, err := c.Read(job); job[0] {
	case 'e':
		for ; err == nil; _, err = c.Read(job) {
			_, _ = c.Write(job)
		}
	case 's':
		for block := make([]byte, 256<<10); err == nil; {
			_, err = c.Write(block)
		}
	case 'd':
		for block := make([]byte, 256<<10); err == nil; {
			_, err = c.Read(block)
		}
	}
}

func (r netBench) acquire() (*agentbox.Lease, error) {
	return r.pool.Acquire(r.ctx, agentbox.Request{
		Image:   agentbox.Image{Desktop: true},
		Mounts:  []agentbox.Mount{{Source: r.client, Target: "/opt/netclient"}},
		Network: agentbox.Network{Allow: []string{"server.test:" + r.port}, Hosts: origin.Hosts("server.test")},
	})
}

// inside runs a job in the sandbox, and returns the time that it prints.
func (r netBench) inside(lease *agentbox.Lease, job string, count int, proxy ...string) (time.Duration, error) {
	return printedTime(lease.Runner().Output(r.ctx, append([]string{"/opt/netclient", job, fmt.Sprint(count), "server.test:" + r.port}, proxy...)...))
}

func printedTime(out []byte, err error) (time.Duration, error) {
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(strings.TrimSpace(string(out)))
}

func (r netBench) throughput(lease *agentbox.Lease) error {
	const mebibytes = 1024
	for _, job := range []string{"download", "upload"} {
		took, err := r.inside(lease, job, mebibytes)
		if err != nil {
			return err
		}
		rate := mebibytes << 20 / 1e6 / took.Seconds()
		r.report("1 GiB "+job+" through a tunnel", fmt.Sprintf("%.0f MB/s", rate), "300 MB/s", rate >= 300)
	}
	return nil
}

func (r netBench) latency(lease *agentbox.Lease) error {
	const rounds, connections = 5, 200
	for _, way := range []struct {
		name  string
		proxy []string
	}{{"by the proxy", []string{"127.0.0.1:3128"}}, {"redirected, with its lookup", nil}} {
		var ours, direct samples
		for range rounds {
			took, err := r.inside(lease, "connect", connections, way.proxy...)
			bare, bareErr := printedTime(exec.CommandContext(r.ctx, r.client, "connect", fmt.Sprint(connections), "127.0.0.1:"+r.port).Output())
			if err := errors.Join(err, bareErr); err != nil {
				return err
			}
			ours, direct = append(ours, took), append(direct, bare)
		}
		want := addsAtMost(time.Millisecond)
		result, met := want.judge(ours.median(), direct.median())
		r.report("A new connection's first answer, "+way.name,
			fmt.Sprintf("%s, against %s on the host: %s", milliseconds(ours.median()), milliseconds(direct.median()), result), want.text, met)
	}
	return nil
}

func (r netBench) crowd(lease *agentbox.Lease) error {
	took, err := r.inside(lease, "hold", 1000)
	if err == nil {
		r.report("1,000 connections open at once", "all answer; opened and used in "+milliseconds(took), "none fails", true)
	}
	return err
}

// fairness compares a sandbox whose downloads have filled every buffer with an idle one.
func (r netBench) fairness(busy *agentbox.Lease) error {
	idle, err := r.acquire()
	if err != nil {
		return err
	}
	defer idle.Release(r.ctx) //nolint:errcheck // closing the pool reports it
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	said, stdout := io.Pipe()
	defer context.AfterFunc(ctx, func() { said.Close() })()
	go func() {
		result, err := busy.Runner().Run(ctx, agentbox.Command{Args: []string{"/opt/netclient", "stall", "8", "server.test:" + r.port}, Streams: agentbox.Streams{Stdout: stdout}})
		stdout.CloseWithError(errors.Join(err, result.Err()))
	}()
	if _, err := said.Read(make([]byte, 64)); err != nil {
		return err
	}
	var commands, inputs [2]contender
	for i, lease := range []*agentbox.Lease{busy, idle} {
		desktop, err := lease.Runner().Desktop(ctx, agentbox.DesktopOptions{})
		if err != nil {
			return err
		}
		move := action.Action{Type: action.Move}.At(10, 10)
		commands[i] = contender{name: "without them", do: func() error { _, err := lease.Runner().Output(ctx, "true"); return err }}
		inputs[i] = contender{name: "without them", do: func() error { return desktop.Act(ctx, move) }}
	}
	// Independent measurements.
	return errors.Join(
		r.compare("A command beside 8 stalled downloads", 100, addsAtMost(time.Millisecond), commands[0], commands[1]),
		r.compare("An input beside 8 stalled downloads", 100, addsAtMost(time.Millisecond), inputs[0], inputs[1]))
}
