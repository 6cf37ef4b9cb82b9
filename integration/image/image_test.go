//go:build integration

// Package image_test builds images from the real mirror.
package image_test

import (
	"bytes"
	"io"
	"log"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The registry's image stands in for Debian's official one: it is the base image without curl.
func TestAHostThatIsNotDebianBuildsOnAPulledImage(t *testing.T) {
	pool := testenv.Pool(t, agentbox.Config{})
	runner := testenv.Acquire(t, pool, agentbox.Request{}).Runner()
	var purge bytes.Buffer
	if err := runner.Changes(t.Context(), &purge, func() error {
		testenv.Sh(t, runner, "sudo dpkg --purge curl libcurl4 && ! command -v curl")
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	official := empty.Image
	for _, l := range must(pool.Prepare(t.Context(), agentbox.Image{})).Layers {
		official = must(mutate.AppendLayers(official, must(tarball.LayerFromFile(l.Path))))
	}
	official = must(mutate.AppendLayers(official, must(tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(purge.Bytes())), nil
	}))))
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	ref := server.Listener.Addr().String() + "/debian:slim"
	if err := remote.Write(must(name.ParseReference(ref)), official); err != nil {
		t.Fatal(err)
	}

	t.Setenv("AGENTBOX_IMAGES", t.TempDir())
	t.Setenv("AGENTBOX_DEBIAN_IMAGE", ref)
	pool = testenv.Pool(t, agentbox.Config{})
	if layers := must(pool.Prepare(t.Context(), agentbox.Image{})).Layers; len(layers) != len(must(official.Layers()))+1 {
		t.Errorf("the image has %d layers", len(layers))
	}
	testenv.Sh(t, testenv.Acquire(t, pool, agentbox.Request{}).Runner(), `curl --version && git --version && test -z "$(dpkg --audit)"`)
}

func TestAptWorksInASandboxOnceTheMirrorIsAllowed(t *testing.T) {
	pool := testenv.Pool(t, agentbox.Config{})
	closed := testenv.Acquire(t, pool, agentbox.Request{}).Runner()
	testenv.Sh(t, closed, "! sudo apt-get update --error-on=any -o Acquire::Retries=0")

	var network agentbox.Network
	for address := range strings.FieldsSeq(testenv.Sh(t, closed, "sed -n 's/^URIs://p' /etc/apt/sources.list.d/*.sources")) {
		network.Allow = append(network.Allow, must(url.Parse(address)).Host)
	}
	open := testenv.Acquire(t, pool, agentbox.Request{Network: network}).Runner()
	if got := testenv.Sh(t, open, "sudo apt-get update --error-on=any >&2 && sudo apt-get install -y hello >&2 && hello"); !strings.Contains(got, "Hello, world!") {
		t.Errorf("got %q", got)
	}
}

// XTerm registers its manual with update-alternatives. Curl is in the base already, without its docs.
func TestNamedPackagesAreWholeAndTheBaseIsLean(t *testing.T) {
	image := agentbox.Image{Packages: []string{"bsdgames", "curl", "hello", "xterm"}}
	runner := testenv.Acquire(t, nil, agentbox.Request{Image: image}).Runner()
	for _, name := range []string{
		"man/man1/x-terminal-emulator.1.gz", "man/man1/curl.1.gz", "doc/hello/NEWS.gz", "info/hello.info.gz", "locale/de/LC_MESSAGES/hello.mo",
	} {
		testenv.Sh(t, runner, `ls -L "/usr/share/$1"`, name)
	}
	testenv.Sh(t, runner, `! test -e /usr/share/man/man1/git.1.gz && test -z "$(dpkg --audit)"`)
	if got := testenv.Sh(t, runner, "command -v worm"); strings.TrimSpace(got) != "/usr/games/worm" {
		t.Errorf("the game is at %q", got)
	}
}
