package agentbox_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/image/apt/apttest"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
	"github.com/agentbox/agentbox/internal/testenv"
)

// imageUsing returns the base image, changed to take its packages from a mirror of the test's.
func imageUsing(t *testing.T, mirror string, key []byte) agentbox.Image {
	image, err := testenv.Pool(t, agentbox.Config{}).Prepare(t.Context(), agentbox.Image{})
	if err != nil {
		t.Fatal(err)
	}
	settings := layertest.Tar(t, "etc/os-release=ID=test\nVERSION_CODENAME=one\n", "etc/apt/sources.list.d/.wh..wh..opq",
		"etc/apt/sources.list=deb "+mirror+" one main\n", "etc/apt/trusted.gpg.d/test.gpg="+string(key))
	layer := agentbox.Layer{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(settings)), Path: filepath.Join(t.TempDir(), "layer")}
	if err := os.WriteFile(layer.Path, settings, 0o600); err != nil {
		t.Fatal(err)
	}
	image.Layers = append(image.Layers, layer)
	return image
}

func TestPackagesAreInstalledOnceInASandbox(t *testing.T) {
	archive := apttest.New(t)
	archive.Publish("one", runtime.GOARCH, "",
		apttest.Package{Name: "game", Version: "1.5", Fields: "Depends: absent | data, bash\nRecommends: extra", Scripts: []string{"./postinst=#!/bin/sh\ncat /data >/ran"}},
		apttest.Package{Name: "levels", Version: "2", Fields: "Provides: data", Files: []string{"./data=levels"}},
		apttest.Package{Name: "extra", Version: "1"},
		apttest.Package{Name: "unmet", Version: "1", Fields: "Depends: absent"},
		apttest.Package{Name: "broken", Version: "1", Scripts: []string{"./postinst=#!/bin/sh\necho no licence >&2; exit 1"}},
	)
	mirror := httptest.NewServer(http.FileServerFS(archive.Files))
	defer mirror.Close()
	image := imageUsing(t, mirror.URL, archive.Key)
	t.Setenv("AGENTBOX_IMAGES", t.TempDir())
	var steps []string
	pool := testenv.Pool(t, agentbox.Config{Progress: func(p agentbox.Progress) { steps = append(steps, p.Step) }})

	for name, want := range map[string]string{"typo": `no package "typo"`, "unmet": "Depends: absent", "broken": "no licence"} {
		image.Packages = []string{name}
		if _, err := pool.Prepare(t.Context(), image); !strings.Contains(fmt.Sprint(err, agentbox.Hints(err)), want) {
			t.Errorf("%s: got %v %v, want %s", name, err, agentbox.Hints(err), want)
		}
	}

	image.Packages = []string{"game", "levels"}
	versions, err := pool.Packages(t.Context(), image)
	if got := fmt.Sprintf("%s,%s,%s", versions["game"], versions["levels"], versions["extra"]); got != "1.5,2," || versions["bash"] == "" {
		t.Fatalf("versions are %s, %v", got, err)
	}
	if !strings.Contains(fmt.Sprint(steps), "Installing packages") {
		t.Errorf("progress showed %v", steps)
	}

	mirror.Close()
	image.Packages = []string{"levels", " game", "levels"}
	runner := testenv.Acquire(t, pool, agentbox.Request{Image: image}).Runner()
	if got := testenv.Sh(t, runner, "cat /ran; ls /var/cache | grep agentbox || true"); strings.TrimSpace(got) != "levels" {
		t.Errorf("the sandbox has %q", got)
	}
}
