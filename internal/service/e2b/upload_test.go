package e2b_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/service/e2b"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/server/servertest"
)

func TestAnUploadThatIsCutLeavesTheOldFile(t *testing.T) {
	s := servertest.Start(t, server.Options{}, func(s *server.Server) error { return e2b.Mount(t.Context(), s, e2b.Config{}) })
	secret := servertest.Secret("one")
	headers := "Connection: close\r\nX-API-Key: " + secret + "\r\nAuthorization: Bearer " + secret + "\r\n"
	// send promises missing more bytes than the body has. It stops sending if there are any.
	send := func(route, more, body string, missing int) (status, answer string) {
		t.Helper()
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		host := strings.TrimPrefix(s.URL, "http://")
		fmt.Fprintf(conn, "%s HTTP/1.0\r\nHost: %s\r\n%s%sContent-Length: %d\r\n\r\n%s", route, host, headers, more, len(body)+missing, body)
		if missing > 0 {
			_ = conn.(*net.TCPConn).CloseWrite()
		}
		all, _ := io.ReadAll(conn)
		head, answer, _ := strings.Cut(string(all), "\r\n\r\n")
		return strings.TrimPrefix(head, "HTTP/1.0 "), answer
	}
	var sandbox struct{ SandboxID, EnvdAccessToken string }
	if status, answer := send("POST /sandboxes", "", `{"templateID": "base"}`, 0); json.Unmarshal([]byte(answer), &sandbox) != nil || sandbox.SandboxID == "" {
		t.Fatal(status, answer)
	}
	headers += "E2b-Sandbox-Id: " + sandbox.SandboxID + "\r\nX-Access-Token: " + sandbox.EnvdAccessToken + "\r\n"
	send("POST /files?path=/tmp/file", "", "old", 0)

	content := strings.Repeat("new", 1<<20)
	var zipped, packed bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = io.WriteString(zipper, content)
	zipper.Close()
	_ = tar.NewWriter(&packed).WriteHeader(&tar.Header{Name: "file", Size: int64(len(content)) + 1})
	form := "--edge\r\nContent-Disposition: form-data; name=\"file\"; filename=\"/tmp/file\"\r\n\r\n" + content
	lease := "PUT /v1/leases/" + sandbox.SandboxID
	for _, c := range []struct {
		route, headers, body string
		missing              int
	}{
		{"POST /files?path=/tmp/file", "", content, 1},
		{"POST /files?path=/tmp/file", "Content-Encoding: gzip\r\n", zipped.String()[:zipped.Len()-1], 0},
		{"POST /files", "Content-Type: multipart/form-data; boundary=edge\r\n", form, 0},
		{"POST /files", "Content-Type: multipart/form-data; boundary=edge\r\n", form, 1},
		{lease + "/file?dir=/tmp&path=file", "", content, 1},
		{lease + "/archive?dir=/tmp&path=.", "", packed.String() + content, 0},
		{lease + "/archive?dir=/tmp&path=.", "", packed.String() + content, 1},
	} {
		status, answer := send(c.route, c.headers, c.body, c.missing)
		if _, got := send("GET /files?path=/tmp/file", "", "", 0); got != "old" || strings.HasPrefix(status, "2") || !strings.Contains(answer, "EOF") {
			t.Errorf("%s %s: the file has %.20q, after %.20s %s", c.route, c.headers, got, status, answer)
		}
	}
}
