//go:build linux

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/agentbox/agentbox/internal/service/e2b/e2btest"
)

// e2bSDK times E2B's own SDK, which integration/e2b/bench.mts runs a job at a time.
func e2bSDK(b *bench) error {
	node, stop, err := e2btest.Serve(b.ctx, b.program, b.dir+"/home", "bench")
	if err != nil {
		return err
	}
	defer stop()
	stdin, _ := node.StdinPipe() // neither fails before Start
	stdout, _ := node.StdoutPipe()
	if node.Stderr = os.Stderr; node.Start() != nil {
		return fmt.Errorf("start %s", node)
	}
	defer func() { _, _ = stdin.Close(), node.Wait() }()
	answers := bufio.NewScanner(stdout)
	job := func(name string) func() error {
		return func() error {
			if fmt.Fprintln(stdin, name); !answers.Scan() || answers.Text() != "ok" {
				return fmt.Errorf("%s: %s", name, answers.Text())
			}
			return nil
		}
	}
	if err := b.compare("E2B's SDK: create to a first result", 51, withinTimes(2),
		contender{do: job("create"), after: job("kill")},
		contender{name: "`run shell --rm -- true`", do: b.agentbox("run", "shell", "--rm", "--", "true")}); err != nil {
		return err
	}
	if err := inOrder(job("create"), job("desktop")); err != nil {
		return err
	}
	times, err := b.sample(51, contender{do: job("command")}, contender{do: job("screenshot")})
	if err != nil {
		return err
	}
	fmt.Printf("| E2B's SDK: a command | %v | | | | |\n| E2B's SDK: a screenshot | %v | | | | |\n", times[0], times[1])
	began := time.Now()
	err = job("crowd")()
	b.report("E2B's SDK: 100 creates at once, each to a result", milliseconds(time.Since(began)), "none fails", err == nil)
	killErr := job("kill")()
	return cmp.Or(err, killErr)
}
