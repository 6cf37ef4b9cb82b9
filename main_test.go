//go:build linux

package agentbox_test

import (
	"log"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/testenv"
)

// TestMain gives the example a guest and a home, and checks that closing a pool ends all its goroutines.
func TestMain(m *testing.M) {
	if _, err := testenv.Build("cmd/agentbox-guest"); err != nil {
		log.Fatal(err)
	}
	home, err := os.MkdirTemp("", "agentbox")
	if err != nil {
		log.Fatal(err)
	}
	os.Setenv("AGENTBOX_HOME", home)
	goleak.VerifyTestMain(m,
		// Connections that fetched an image stay open for a while.
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("net/http.(*http2ClientConn).readLoop"),
		goleak.Cleanup(func(status int) {
			_ = removeall.Tree(home)
			os.Exit(status)
		}))
}
