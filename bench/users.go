//go:build linux

package main

import (
	"fmt"
	"os"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
)

// users times a start with real users beside one with emulated ones, as whoever runs the bench.
func users(b *bench) error {
	figure := "Real users: `Pool.Acquire` to a first result, unprivileged"
	if idrange.HostRoot() {
		figure = "Real users: `Pool.Acquire` to a first result, as root"
	}
	if _, err := idrange.Find(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", figure, err)
		fmt.Printf("| %s | not available | | | | unproven |\n", figure)
		return nil
	}
	request := agentbox.Request{Mounts: []agentbox.Mount{{Source: b.dir + "/work", Target: agentbox.DefaultDir, Access: agentbox.ReadWrite}}}
	emulated := b.firstResultOf(b.pool, request)
	release := emulated.after
	emulated.name = "emulated"
	emulated.before = func() error { return os.Setenv(idrange.Variable, "emulated") }
	emulated.after = func() error { return inOrder(func() error { return os.Unsetenv(idrange.Variable) }, release) }
	return b.compare(figure, 201, addsAtMost(3*time.Millisecond), b.firstResultOf(b.pool, request), emulated)
}
