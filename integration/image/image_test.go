//go:build integration

// Package image_test builds images from the real mirror.
package image_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheBaseHasWhatScriptsExpect(t *testing.T) {
	testenv.Sh(t, testenv.Acquire(t, nil, agentbox.Request{}).Runner(), checkBase)
}

// checkBase holds for the base, however it was built.
const checkBase = `set -ex
set -o pipefail
. /etc/os-release; test $VERSION_CODENAME = trixie
for tool in curl git ps pgrep less editor vi nano ssh unzip zip xz bzip2 patch wget; do command -v $tool; done
test "$(TZ=Asia/Tokyo date -d @0 +%H)$(TZ=US/Pacific date -d @0 +%H)" = 0916
getent services https
mkdir -p ~/.local/bin; bash -lc 'echo $PATH' | grep /home/agent/.local/bin
test -z "$(dpkg --audit)"`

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
