// Package servertest gives tests a real server on loopback, with real sandboxes.
package servertest

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/testenv"
)

// Secret returns the value of the token that [Token] makes for a name.
func Secret(name string) string { return "a-token-for-testing-" + name }

// Token returns a token's entry in a config.
func Token(name string, scopes ...server.Scope) server.Token {
	return server.Token{Name: name, SHA256: server.Digest(Secret(name)), Scopes: scopes}
}

// Start serves until the test ends, once the mounts have added their routes.
// Unless the options say otherwise, the server has a free port, a new home, the
// local provider, and the tokens admin, one and two, the last two for leases.
func Start(t testing.TB, o server.Options, mounts ...func(*server.Server) error) *server.Server {
	t.Helper()
	if o.Listen = cmp.Or(o.Listen, "127.0.0.1:0"); o.Home == "" {
		o.Home = testenv.Home(t)
	}
	if o.Provider == nil {
		o.Provider = func(string) (agentbox.Provider, error) { return testenv.Local(t, o.Home), nil }
	}
	if o.Tokens == nil {
		o.Tokens = []server.Token{Token("admin", server.Admin), Token("one", server.Leases), Token("two", server.Leases)}
	}
	s, err := server.Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	for _, mount := range mounts {
		if err := mount(s); err != nil {
			s.Close()
			t.Fatal(err)
		}
	}
	stop := Serve(s)
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return s
}

// Serve serves until stop is called, which returns what the server did.
func Serve(s *server.Server) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- s.Serve(ctx) }()
	return sync.OnceValue(func() error { cancel(); return <-served })
}

// Kit writes a kit of schema 3 with these other fields, and returns its reference.
func Kit(t testing.TB, fields string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "kit")
	write(t, filepath.Join(dir, "kit.yaml"), "schemaVersion: \"3\"\n"+fields+"\n")
	return "file://" + dir
}

// SetGitIdentity makes this process's user one whom git knows as the operator.
func SetGitIdentity(t testing.TB) {
	t.Helper()
	const identity = "\nname = Operator\nemail = operator@example.com\n"
	dir := t.TempDir()
	write(t, filepath.Join(dir, ".gitconfig"), "[user]"+identity+"[author]"+identity+"[committer]"+identity)
	t.Setenv("HOME", dir)
}

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}
