package apt

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/agentbox/agentbox/internal/image/apt/apttest"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

const helloDeb = "pool/hello_1.deb"

func helloArchive(t *testing.T, fields string) *apttest.Archive {
	archive := apttest.New(t)
	archive.Publish("bookworm", "amd64", fields, apttest.Package{Name: "hello", Version: "1", Files: []string{"hello=world"}})
	return archive
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func rootFor(archive *apttest.Archive, address string, more ...string) fstest.MapFS {
	return debian(append(more, "etc/apt/sources.list", "deb "+address+" bookworm main\n", "etc/apt/trusted.gpg.d/debian.gpg", string(archive.Key))...)
}

// fetchHello returns the files of the package hello, as root's sources have it.
func fetchHello(t *testing.T, root fstest.MapFS, settings Settings, cache string) (string, *Index, error) {
	system, err := ReadHost(root, nil, "amd64")
	if err != nil {
		t.Fatal(err)
	}
	client := NewClient(settings, cache)
	defer client.Close()
	index, err := client.Update(t.Context(), system, "amd64")
	if err != nil {
		return "", nil, err
	}
	paths, err := client.Download(t.Context(), []*Package{index.Get("hello")}, func(int64, int64) {})
	if err != nil {
		return "", nil, err
	}
	deb, _ := os.ReadFile(paths[0])
	data, err := Data(bytes.NewReader(deb))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(layertest.Entries(t, data), " "), index, nil
}

func TestNothingUnsignedIsAccepted(t *testing.T) {
	const inRelease, expired = "dists/bookworm/InRelease", "Valid-Until: Sat, 1 Jan 2000 00:00:00 UTC"
	flip := func(name string) func(*apttest.Archive) {
		return func(a *apttest.Archive) { a.Files[name].Data[60]++ }
	}
	for name, c := range map[string]struct {
		fields   string
		settings Settings
		tamper   func(*apttest.Archive)
		want     string
	}{
		"untouched":       {fields: "Valid-Until: Fri, 01 Jan 2100 00:00:00 UTC", want: "hello=world"},
		"changed package": {tamper: flip(helloDeb), want: "SHA-256"},
		"changed list":    {tamper: flip("dists/bookworm/main/binary-amd64/Packages.gz"), want: "SHA-256"},
		"changed release": {tamper: flip(inRelease), want: "bad signature"},
		"another key":     {tamper: func(a *apttest.Archive) { a.Key = apttest.New(t).Key }, want: "bad signature"},
		"unsigned":        {tamper: func(a *apttest.Archive) { a.Files[inRelease].Data = []byte("Codename: bookworm\n") }, want: "not signed"},
		"expired":         {fields: expired, want: "expired"},
		"expiry waived":   {fields: expired, settings: Settings{"acquire::check-valid-until": "false"}, want: "hello=world"},
		"another suite": {want: `serves "buster"`, tamper: func(a *apttest.Archive) {
			a.Publish("buster", "amd64", "")
			a.Files[inRelease] = a.Files["dists/buster/InRelease"]
		}},
	} {
		archive := helloArchive(t, c.fields)
		if c.tamper != nil {
			c.tamper(archive)
		}
		files, _, err := fetchHello(t, rootFor(archive, serve(t, http.FileServerFS(archive.Files))), c.settings, t.TempDir())
		if got := fmt.Sprint(files, err); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestThirdPartiesNeitherSupplyPackagesNorBreakABuild(t *testing.T) {
	archive, vendor := helloArchive(t, "Origin: Debian"), apttest.New(t)
	vendor.Publish("bookworm", "amd64", "Origin: Vendor", apttest.Package{Name: "hello", Version: "2", Files: []string{"vendor=1"}})
	root := rootFor(archive, serve(t, http.FileServerFS(archive.Files)), "etc/apt/trusted.gpg.d/vendor.gpg", string(vendor.Key),
		"etc/apt/sources.list.d/vendor.list", fmt.Sprintf("deb %s bookworm main\ndeb %s bookworm main\n",
			serve(t, http.FileServerFS(vendor.Files)), serve(t, http.NotFoundHandler())))
	if files, _, err := fetchHello(t, root, nil, t.TempDir()); files != "hello=world" {
		t.Errorf("got %q, %v", files, err)
	}
}

func TestDownloadsAreRetriedCachedAndRepaired(t *testing.T) {
	archive, cache := helloArchive(t, ""), t.TempDir()
	var requests atomic.Int32
	root := rootFor(archive, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/"+helloDeb && requests.Add(1) == 1 {
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return
		}
		http.FileServerFS(archive.Files).ServeHTTP(w, r)
	})))
	for round, want := range []int32{2, 2, 3} {
		files, index, err := fetchHello(t, root, nil, cache)
		if files != "hello=world" || requests.Load() != want {
			t.Fatalf("round %d: got %q, %v after %d requests", round, files, err, requests.Load())
		}
		if round == 1 {
			write(t, filepath.Join(cache, index.Get("hello").file().sha256), "damaged")
		}
	}
}

func write(t *testing.T, path, text string) string {
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestACompanyMirrorWorksAndItsPasswordStaysOnTheHost(t *testing.T) {
	archive, etc := helloArchive(t, "Origin: Company"), t.TempDir()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServerFS(archive.Files).ServeHTTP(w, r)
	}))
	defer server.Close()
	ca := write(t, etc+"/ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	withLogin := strings.Replace(server.URL, "//", "//me:hunter2@", 1)
	for _, c := range []struct{ address, ca, auth, want string }{
		{withLogin, ca, "", "hello=world"},
		{withLogin, "", "", "certificate"},
		{withLogin, write(t, etc+"/ca.der", string(server.Certificate().Raw)), "", "ca.der has no PEM"},
		{withLogin + "/absent", ca, "", "404"},
		{server.URL, ca, "machine other.example login a password b\nmachine 127.0.0.1\nlogin me password hunter2\n", "hello=world"},
		{server.URL, ca, "machine 127.0.0.1/private login me password hunter2\n", "401"},
	} {
		write(t, etc+"/auth.conf", c.auth)
		files, index, err := fetchHello(t, rootFor(archive, c.address), Settings{"dir::etc": etc, "acquire::https::cainfo": c.ca}, t.TempDir())
		got := fmt.Sprint(files, err)
		if err == nil {
			exported, err := index.Export()
			got += fmt.Sprintf("%s %v", exported, err)
			if !strings.Contains(got, "URIs: "+server.URL+"\n") {
				t.Errorf("exported %s", got)
			}
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAptsProxyIsUsedUnlessTheHostIsDirect(t *testing.T) {
	archive := helloArchive(t, "")
	mirror, proxy := serve(t, http.NotFoundHandler()), serve(t, http.FileServerFS(archive.Files))
	settings := Settings{"acquire::http::proxy": proxy}
	if _, _, err := fetchHello(t, rootFor(archive, mirror), settings, t.TempDir()); err != nil {
		t.Errorf("through the proxy: %v", err)
	}
	settings["acquire::http::proxy::127.0.0.1"] = "DIRECT"
	if _, _, err := fetchHello(t, rootFor(archive, mirror), settings, t.TempDir()); err == nil {
		t.Error("DIRECT went through the proxy")
	}
}

func TestAFolderIsAMirrorButNoRedirectLeadsToOne(t *testing.T) {
	archive, dir := helloArchive(t, ""), t.TempDir()
	if err := os.CopyFS(dir, archive.Files); err != nil {
		t.Fatal(err)
	}
	if _, _, err := fetchHello(t, rootFor(archive, "file:"+dir), nil, t.TempDir()); err != nil {
		t.Errorf("folder: %v", err)
	}
	mirror := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "file://"+dir+r.URL.Path, http.StatusFound)
	}))
	if _, _, err := fetchHello(t, rootFor(archive, mirror), nil, t.TempDir()); err == nil {
		t.Error("a redirect read the host's files")
	}
}
