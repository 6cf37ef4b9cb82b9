package server_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/client"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		is(t, err, nil)
		return value
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func failure[T any](_ T, err error) error { return err }

func connect(t *testing.T, s *server.Server, token string) *client.Client {
	c := must(client.New(client.Config{URL: s.URL, Token: servertest.Secret(token)}))(t)
	t.Cleanup(func() { c.Close() })
	return c
}

func acquire(t *testing.T, c *client.Client, request agentbox.Request) *agentbox.Lease {
	t.Helper()
	return must(c.Acquire(t.Context(), request))(t)
}

// expect makes a request, such as "GET /healthz", and checks the status and a part of the answer.
func expect(t *testing.T, s *server.Server, token, route, body string, status int, part string) string {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body)))(t)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+servertest.Secret(token))
	}
	response, err := http.DefaultClient.Do(request)
	is(t, err, nil)
	defer response.Body.Close()
	answer := string(must(io.ReadAll(response.Body))(t))
	if response.StatusCode != status || !strings.Contains(answer, part) {
		t.Errorf("%s as %q: got %d %.400s, want %d with %q", route, token, response.StatusCode, answer, status, part)
	}
	return answer
}

// eventually waits for what the server gives no event for.
func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("never true:", what)
		}
	}
}

func withTokens(tokens ...server.Token) server.Options {
	return server.Options{Config: server.Config{Tokens: tokens}}
}
