package image

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startRegistry returns a registry that wants the password, if there is one, and a repository's name in it.
func startRegistry(t *testing.T, password string) (*httptest.Server, string) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); password != "" && given != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, "raw response", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server, server.Listener.Addr().String() + "/app"
}

func testImage(t *testing.T, arch, entry string) v1.Image {
	archive := layertest.Tar(t, entry)
	l := must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil }))
	config := &v1.ConfigFile{OS: "linux", Architecture: arch, Config: v1.Config{Env: []string{"A=1"}, Cmd: []string{"run"}}}
	return must(mutate.AppendLayers(must(mutate.ConfigFile(empty.Image, config)), l))
}

func push(t *testing.T, ref string, image remote.Taggable) {
	login := remote.WithAuth(&authn.Basic{Username: "me", Password: "hunter2"})
	if err := remote.Push(must(name.ParseReference(ref)), image, login); err != nil {
		t.Fatal(err)
	}
}

func TestPullChoosesThisPlatformAndThenNeedsNoRegistry(t *testing.T) {
	server, repository := startRegistry(t, "")
	var index v1.ImageIndex = empty.Index
	for _, arch := range []string{"mips", runtime.GOARCH} {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: testImage(t, arch, "arch="+arch), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	push(t, repository, index)
	s, pin := open(t, t.TempDir()), repository+"@"+must(index.Digest()).String()
	for _, ref := range []string{repository, repository + ":latest", pin} {
		image := must(s.Resolve(t.Context(), Recipe{Base: ref}, nil))
		if got := fmt.Sprint(image.Pin, image.Config.Env, image.Config.Cmd, content(t, image.Layers[0])); got != pin+"[A=1] [run]arch="+runtime.GOARCH {
			t.Errorf("%s: got %s", ref, got)
		}
		server.Close()
	}
}

func TestATagMovesOnlyOnRefresh(t *testing.T) {
	_, repository := startRegistry(t, "")
	s := open(t, t.TempDir())
	push(t, repository, testImage(t, runtime.GOARCH, "version=1"))
	first := must(s.Pull(t.Context(), repository, false))
	push(t, repository, testImage(t, runtime.GOARCH, "version=2"))
	for i, c := range []struct {
		ref     string
		refresh bool
		want    string
	}{{repository, false, "version=1"}, {repository, true, "version=2"}, {repository, false, "version=2"}, {first.Pin, true, "version=1"}} {
		if got := content(t, must(s.Pull(t.Context(), c.ref, c.refresh)).Layers[0]); got != c.want {
			t.Errorf("pull %d: got %s", i, got)
		}
	}
}

func TestPullAsksDockersCredentialHelper(t *testing.T) {
	_, repository := startRegistry(t, "hunter2")
	push(t, repository, testImage(t, runtime.GOARCH, "private=1"))
	s := open(t, t.TempDir())
	_, err := s.Pull(t.Context(), repository, false)
	if got := fmt.Sprint(err, fault.Hints(err)); !strings.Contains(got, "docker login") || strings.Contains(got, "raw response") {
		t.Errorf("without a login: %s", got)
	}
	dir := os.Getenv("DOCKER_CONFIG")
	for name, text := range map[string]string{
		"config.json":            `{"credsStore": "test"}`,
		"docker-credential-test": "#!/bin/sh\necho '{\"Username\": \"me\", \"Secret\": \"hunter2\"}'\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	if _, err := s.Pull(t.Context(), repository, false); err != nil {
		t.Errorf("with one: %v", err)
	}
}

func TestWhatCannotBeUsedIsRefusedAsBadInput(t *testing.T) {
	_, repository := startRegistry(t, "")
	push(t, repository+":mips", testImage(t, "mips", "a="))
	push(t, repository+":bare", testImage(t, runtime.GOARCH, "a="))
	for want, recipe := range map[string]Recipe{
		`for "linux/mips"`:       {Base: repository + ":mips"},
		"404":                    {Base: repository + ":absent"},
		"not an image reference": {Base: "Not A Name"},
		"has no apt":             {Base: repository + ":bare", Packages: []string{"git"}},
		"Debian release":         {Base: Base + ":../x"},
		`"git; id" is not`:       {Packages: []string{"git; id"}},
		`"-oa" is not`:           {Packages: []string{"-oa"}},
	} {
		_, err := open(t, t.TempDir()).Resolve(t.Context(), recipe, nil)
		if fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

type answering struct{}

func (answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: http.NoBody}, nil
}

func TestOnlyLoopbackGoesWithoutTLS(t *testing.T) {
	for address, allowed := range map[string]bool{"http://localhost:5000": true, "http://[::1]": true, "https://10.0.0.1": true, "http://10.0.0.1": false} {
		response, err := secureUnlessLoopback{answering{}}.RoundTrip(httptest.NewRequest(http.MethodGet, address, nil))
		if (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		} else if allowed {
			response.Body.Close()
		}
	}
}

func TestALoginThatDoesNotWorkStopsOnlyAPrivateImage(t *testing.T) {
	_, private := startRegistry(t, "hunter2")
	_, public := startRegistry(t, "")
	push(t, public, testImage(t, runtime.GOARCH, "public=1"))
	if err := os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(`{"credsStore": "absent"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	s := open(t, t.TempDir())
	if _, err := s.Pull(t.Context(), public, false); err != nil {
		t.Errorf("a public image: %v", err)
	}
	if _, err := s.Pull(t.Context(), private, false); !strings.Contains(fmt.Sprint(fault.Hints(err)), "credential helper failed") {
		t.Errorf("a private image: %v, with the hints %q", err, fault.Hints(err))
	}
}
