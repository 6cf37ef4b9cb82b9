package servecmd

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
	"github.com/agentbox/agentbox/internal/sys/sqldb"
)

// The fixture has its own schema, so every later migration runs on its rows.
func TestADatabaseOfVersion1StillOpens(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dump, err := os.ReadFile("testdata/server-v1.sql")
	check(err)
	path := filepath.Join(t.TempDir(), "server.db")
	db, err := sqldb.Open(t.Context(), path)
	check(err)
	_, err = db.Exec(string(dump))
	check(err)
	check(db.Close())

	s := servertest.Start(t, server.Options{Config: server.Config{Database: path}}, func(s *server.Server) error {
		return new(file).mount(t.Context(), s)
	})
	get := func(route, accessToken string) (int, string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+route, nil)
		check(err)
		request.Header = http.Header{
			"Authorization": {"Bearer " + servertest.Secret("admin")}, "E2b-Sandbox-Id": {"abcdefghijklmnop"}, "X-Access-Token": {accessToken},
		}
		response, err := http.DefaultClient.Do(request)
		check(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		check(err)
		return response.StatusCode, string(body)
	}
	for route, want := range map[string]string{"/v1/denials": "example.org", "/v1/deliveries": "t3n5v7x2z4b6", "/v1/tasks/t3n5v7x2z4b6": "add.go"} {
		if status, body := get(route, ""); status != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s: got %d %s, want %q in it", route, status, body, want)
		}
	}

	// E2B's access token under the stored key is known, though its sandbox has ended.
	known, body := get("/health", "7dbf2ba55301bfcbdf62a656731fb67547a6911ec8519ffdf3687bf97fa1e17f")
	if other, _ := get("/health", strings.Repeat("0", 64)); known != http.StatusBadGateway || other != http.StatusUnauthorized {
		t.Errorf("the token got %d %s, and another %d", known, body, other)
	}
}
