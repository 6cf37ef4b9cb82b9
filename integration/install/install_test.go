//go:build integration && linux

// Package install installs agentbox in each way that the manual offers, and
// runs the main job with it where no source is to be seen.
package install

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
)

const version = "1.2.3-rc.1"

// cloneSource publishes the working tree as a tagged repository, and clones it.
const cloneSource = `
	publish() { git --git-dir="$WORK/origin" --work-tree="$SOURCE" -c user.name=test -c user.email=test@example.com -c commit.gpgSign=false "$@"; }
	git init -q --bare origin
	publish add --all
	publish commit -qm release
	publish update-ref "refs/tags/v$VERSION" HEAD
	git clone -q "file://$WORK/origin" clone`

func TestEachInstallationRunsTheMainJob(t *testing.T) {
	if os.Geteuid() != 0 {
		testenv.Lacks(t, "installing a package in a mount namespace takes root")
	}
	for _, program := range []string{"git", "make", "gcc", "dpkg", "rpm", "zsh", "fish"} {
		testenv.Need(t, program)
	}
	if _, err := testenv.Pool(t, agentbox.Config{}).Prepare(t.Context(), agentbox.Image{Desktop: true}); err != nil {
		t.Fatal(err)
	}
	w := newWorkshop(t)
	// With cgo, agentbox itself would be compiled anew for minutes, and it never enters a sandbox.
	w.build(t, `
		cd clone
		CGO_ENABLED=0 GOBIN="$WORK/gobin" go install ./cmd/...
		mkdir ../cgo ../mover; cp ../gobin/agentbox ../cgo
		CGO_ENABLED=1 GOBIN="$WORK/cgo" go install ./cmd/agentbox-guest
		cp ../cgo/agentbox-guest ../cgo/agentbox-node
		make demo-binary; cp examples/mover/{mover,agentbox.json} ../mover
		make dist PLATFORMS=linux/$ARCH
		(umask 077; TZ=Asia/Tokyo unshare --uts sh -c 'hostname elsewhere && make dist PLATFORMS=linux/$ARCH DIST=../again')
		cmp dist/SHA256SUMS ../again/SHA256SUMS
		mv dist ..; cd ../dist; sha256sum --check --strict SHA256SUMS
		[ "$(wc -l <SHA256SUMS)" = 3 ]
		rm -rf ../clone ../origin ../again`)

	for _, way := range []string{"go-install", "cgo", "archive", "deb", "rpm"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			script, err := filepath.Abs("testdata/ways.sh")
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.CommandContext(t.Context(), "unshare", "--mount", "--net", "bash", "-eux", "-o", "pipefail", script, way)
			cmd.Dir = t.TempDir()
			cmd.Env = append(w.env(), "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME="+testenv.Home(t), "AGENTBOX_IMAGES="+os.Getenv("AGENTBOX_IMAGES"))
			run(t, cmd)
		})
	}
}

// A workshop is a folder that has the source in clone.
type workshop string

func newWorkshop(t *testing.T) workshop {
	w := workshop(t.TempDir())
	w.build(t, cloneSource)
	return w
}

func (w workshop) env() []string {
	return []string{"WORK=" + string(w), "SOURCE=" + testenv.Root(), "VERSION=" + version, "ARCH=" + runtime.GOARCH}
}

// build runs a script with this process's settings for Go, whose cache then has most of the work done.
func (w workshop) build(t *testing.T, script string) {
	t.Helper()
	// Make would take VERSION for the user's choice, and the tag is what is tested.
	cmd := exec.CommandContext(t.Context(), "bash", "-eux", "-o", "pipefail", "-c", "export -n VERSION\n"+script)
	cmd.Dir, cmd.Env = string(w), append(os.Environ(), w.env()...)
	cmd.Env = append(cmd.Env, "GOFLAGS="+os.Getenv("GOFLAGS")+" -trimpath -buildvcs=true", "MAKEFLAGS=")
	run(t, cmd)
}

func run(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
