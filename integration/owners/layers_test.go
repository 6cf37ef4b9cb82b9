//go:build integration

package owners

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/backend/idrange"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/provider/local"
)

var part = flag.Bool("part", false, "be the part of a case that uses the library")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err, agentbox.Hints(err))
	}
}

// addLayer puts an archive in a store. Each entry is "NAME UID GID", and a folder's name ends in a slash.
func addLayer(t *testing.T, store string, entries ...string) agentbox.Layer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range entries {
		h := tar.Header{Typeflag: tar.TypeReg, Mode: 0o700}
		_, err := fmt.Sscan(entry, &h.Name, &h.Uid, &h.Gid)
		if must(t, err); strings.HasSuffix(h.Name, "/") {
			h.Typeflag = tar.TypeDir
		}
		must(t, w.WriteHeader(&h))
	}
	must(t, w.Close())
	sum := fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
	l := agentbox.Layer{Digest: "sha256:" + sum, Path: filepath.Join(store, "layers", sum)}
	must(t, os.MkdirAll(filepath.Dir(l.Path), 0o700))
	must(t, os.WriteFile(l.Path, archive.Bytes(), 0o600))
	return l
}

// TestLayers runs as whoever testdata/cases.sh makes it.
func TestLayers(t *testing.T) {
	if !*part {
		t.Skip("a case of TestOtherUsersFiles runs it")
	}
	provider, err := local.New(local.Config{})
	must(t, err)
	pool := testenv.Pool(t, agentbox.Config{Home: os.Getenv("AGENTBOX_HOME"), Provider: provider})
	inSandbox := func(t *testing.T, keep string, layers []agentbox.Layer, script, want string) {
		t.Helper()
		lease := testenv.Acquire(t, pool, agentbox.Request{Keep: keep, Image: agentbox.Image{Layers: layers}})
		if got := strings.Join(strings.Fields(testenv.Sh(t, lease.Runner().At("/", agentbox.Root), script)), " "); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", script, got, want)
		}
		must(t, lease.Release(t.Context()))
	}
	const owners = "stat -c %u:%g "
	database := []string{"db/ 70 71", "db/base/ 70 1000", "db/base/table 70 71", "db/empty/ 70 71", "mine 1000 1000", "shadow 0 42", "far 70000 0", "taken/ 70 70", "taken/f 70 70"}

	t.Run("they are real, and plain rm deletes the layer", func(t *testing.T) {
		store := t.TempDir()
		stack := []agentbox.Layer{addLayer(t, store, database...), addLayer(t, store, "taken/ 0 0")}
		inSandbox(t, "db", stack, owners+"db db/base db/base/table db/empty mine shadow far taken; chown 5:5 db", "70:71 70:0 70:71 70:71 0:0 0:42 65534:0 0:0")
		inSandbox(t, "db", stack, owners+"db db/base", "5:5 70:0")
		must(t, pool.Remove(t.Context(), "db"))
		t.Setenv(idrange.Variable, "emulated")
		inSandbox(t, "", stack, owners+"db/base/table shadow", "70:71 0:42")
		for i, want := range []int{2, 1} {
			if forms, _ := filepath.Glob(stack[i].Path + "*.d"); len(forms) != want {
				t.Errorf("layer %d is unpacked as %q", i, forms)
			}
		}
		run(t, "rm", "-rf", store)
	})

	t.Run("many folders are not copied up, and are pruned", func(t *testing.T) {
		store, entries := t.TempDir(), []string{"many/ 70 70"}
		for i := range 300 {
			entries = append(entries, fmt.Sprintf("many/%d/ 70 70", i), fmt.Sprintf("many/%d/f 70 70", i))
		}
		inSandbox(t, "many", []agentbox.Layer{addLayer(t, store, entries...)}, owners+"many many/299", "70:70 70:70")
		if copied, _ := filepath.Glob(os.Getenv("AGENTBOX_HOME") + "/state/local/*/files/root/many"); copied != nil {
			t.Errorf("the start made %q", copied)
		}
		must(t, pool.Remove(t.Context(), "many"))
		_, err := image.NewStore(store, nil).Prune(0)
		must(t, err)
		if out, err := exec.Command("find", store, "-name", "many").CombinedOutput(); err != nil || len(out) > 0 {
			t.Errorf("pruning left %s (%v)", out, err)
		}
	})

	t.Run("a sandbox without a record of its users keeps its plain layers", func(t *testing.T) {
		stack := []agentbox.Layer{addLayer(t, t.TempDir(), database...)}
		var options layer.Options
		if idrange.HostRoot() {
			options.Owner = &layer.Owner{UID: idrange.LentID, GID: idrange.LentID}
		}
		archive, err := layer.Open(stack[0].Path)
		must(t, errors.Join(err, os.Mkdir(stack[0].Path+".d", 0o755)))
		defer archive.Close()
		must(t, layer.Unpack(archive, stack[0].Path+".d", options))
		inSandbox(t, "old", nil, "echo kept >/note", "")
		records, _ := filepath.Glob(os.Getenv("AGENTBOX_HOME") + "/state/local/*/users.json")
		if len(records) != 1 {
			t.Fatalf("the records are %q", records)
		}
		must(t, os.Remove(records[0]))
		inSandbox(t, "old", stack, "cat note; chown 9:9 note; "+owners+"note db/base/table", "kept 9:9 0:0")
		inSandbox(t, "old", stack, owners+"note db/base/table", "9:9 0:0")
		inSandbox(t, "", stack, owners+"db/base/table", "70:71")
		must(t, pool.Remove(t.Context(), "old"))
	})
}
