//go:build integration && linux

package vm

import (
	"image"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/apps/imagediff"
	"github.com/agentbox/agentbox/internal/apps/trace"
	images "github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/testenv"
)

// release puts what a user would download in the machine's root, and the application.
// With PROBE set, that first checks the virtual clock's system calls.
const release = `
	MAKEFLAGS= make dist PLATFORMS=linux/arm64 VERSION=v1.2.3 DIST="$1/opt"
	CGO_ENABLED=0 GOARCH=arm64 go build -trimpath -o "$1/opt/mover/" ./examples/mover
	CGO_ENABLED=0 GOARCH=arm64 go build -trimpath -o "$1/opt/mover/" ./internal/guest/clock/testdata/probe
	printf '#!/bin/sh\n[ -z "$PROBE" ] || ./probe checks || exit\nexec ./mover\n' >"$1/opt/mover/start"
	chmod 755 "$1/opt/mover/start"
	sed 's|\./mover|./start|' examples/mover/agentbox.json >"$1/opt/mover/agentbox.json"
	cp integration/vm/testdata/arm64.sh "$1/opt"`

// seedDesktop has the machine take a folder for the two layers of the desktop image
// that apt makes, since apt would take minutes under emulation. They go by the names
// of the host's. The third layer is left for the machine to build.
const seedDesktop = `
	store=$1/images files=$2 base=${3##*/} packages=${4##*/} amd64=$5 arm64=$6
	cd "$AGENTBOX_IMAGES"
	mkdir -p "$store"/{records,layers/$packages.d}
	cp records/$amd64.json "$store/records/$arm64.json"
	cp $(grep -l $packages records/*.json) "$store/records"
	touch "$store"/layers/{$base,$packages}{,.no-owners}
	cp "$files"/usr/share/base-passwd/passwd.master "$files/etc/passwd"
	cp "$files"/usr/share/base-passwd/group.master "$files/etc/group"
	mv "$files" "$store/layers/$base.d"
	unpacked=($(compgen -G "layers/$base*.d"))
	chown -hR --reference="$unpacked" "$store"/layers/*.d`

func TestTheReleaseForArm64RunsTheMainJob(t *testing.T) {
	t.Parallel()
	arm64.need(t)
	pool := testenv.Pool(t, agentbox.Config{})
	desktop, err := pool.Prepare(t.Context(), agentbox.Image{Desktop: true})
	must(t, err)
	must(t, testenv.Acquire(t, pool, agentbox.Request{}).Release(t.Context())) // which unpacks the base
	installed, err := pool.Packages(t.Context(), desktop)
	must(t, err)

	debian := openArchive(t, arm64.arch, images.DefaultRelease)
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(installed)), func(name string) bool { return debian.Get(name) == nil })
	root := debian.extract(t, debian.closure(t, append(debian.Essential(), "kmod", "mount")...)...)
	baseKey := func(b board) string { return images.Key("base 3", b.arch, images.DefaultRelease, "") }
	shell(t, "", seedDesktop, root, debian.extract(t, debian.closure(t, names...)...),
		desktop.Layers[0].Path, desktop.Layers[1].Path, baseKey(amd64), baseKey(arm64))
	shell(t, testenv.Root(), release, root)

	results := newMachine(t, arm64, root).boot(t, "/bin/bash -- /opt/arm64.sh", countInstructions...)
	t.Log(shell(t, results, "cat log; test -e finished"))
	for _, way := range []string{"deb", "archive"} {
		t.Run(way, func(t *testing.T) {
			run, err := trace.Find(filepath.Join(results, way, trace.Root), "latest")
			must(t, err)
			if run.Status != trace.Succeeded || !run.Conditions.Virtual() {
				t.Fatalf("the run %s under %+v: %s", run.Status, run.Conditions, run.Message)
			}
			first, idle, last := character(t, run, run.Steps[0].Observation), character(t, run, run.Steps[1].Observation),
				character(t, run, run.Steps[len(run.Steps)-1].Observation)
			if t.Logf("the character is at %v, at %v without input, and at last at %v", first, idle, last); idle != first || last.X <= idle.X || last.Y != idle.Y {
				t.Error("it must stay put without input, and move right under it")
			}
		})
	}
}

// character returns where a screenshot shows mover's.
func character(t *testing.T, run *trace.Trace, seen trace.Observation) image.Point {
	png, err := run.ReadFile(seen.Screenshot)
	must(t, err)
	screen, err := imagediff.Decode(png)
	must(t, err)
	centre, pixels := imagediff.Centroid(screen, screen.Rect, 0xff8800)
	if pixels == 0 {
		t.Fatalf("%s does not show the character", seen.Screenshot)
	}
	return centre
}
