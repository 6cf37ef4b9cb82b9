//go:build integration

// Package e2b_test drives E2B's own npm packages against a real server.
package e2b_test

import (
	"testing"

	"github.com/agentbox/agentbox/internal/service/e2b/e2btest"
	"github.com/agentbox/agentbox/internal/testenv"
)

func TestTheSDKsWorkUnchanged(t *testing.T) {
	testenv.Need(t, "npm")
	testenv.Program(t, "cmd/agentbox-guest")
	node, stop, err := e2btest.Serve(t.Context(), testenv.Program(t, "cmd/agentbox"), testenv.Home(t), "sdk")
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	if out, err := node.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
