package layer_test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

// merge takes each layer as its entries with spaces between.
func merge(t *testing.T, keep func(*tar.Header) bool, layers ...string) (string, error) {
	var paths []string
	for i, entries := range layers {
		paths = append(paths, filepath.Join(t.TempDir(), strconv.Itoa(i)))
		if err := os.WriteFile(paths[i], layertest.Tar(t, strings.Fields(entries)...), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out bytes.Buffer
	if err := layer.Merge(&out, paths, keep); err != nil {
		return "", err
	}
	return strings.Join(layertest.Entries(t, &out), " "), nil
}

func TestMergeShowsWhatAnOverlayWould(t *testing.T) {
	for name, c := range map[string]struct{ lower, upper, want string }{
		"upper wins":                  {"a=1 b=1", "./a=2", "a=2 b=1"},
		"whiteout hides a tree":       {"d/ d/e/ d/e/f=1 g=1", ".wh.d", "g=1"},
		"opaque folder":               {"d/ d/old=1", "d/ d/.wh..wh..opq d/new=2", "d/ d/new=2"},
		"opaque marker comes last":    {"d/ d/e/ d/e/old=1", "d/e/new=2 d/.wh..wh..opq", "d/ d/e/ d/e/new=2"},
		"whiteout spares own layer":   {"a=1", "a=2 .wh.a", "a=2"},
		"file replaces folder":        {"d/ d/f=1", "d=2", "d=2"},
		"folder replaces link":        {"d->/etc", "d/f=2", "d/f=2"},
		"hard link":                   {"a=1 b=>a", "", "a=1 b=>a"},
		"hard link outlives target":   {"a=1 b=>a", ".wh.a", "b=1"},
		"hard link keeps old content": {"a=1 b=>a", "a=2", "a=2 b=1"},
		"hard link to a lower layer":  {"z=1", "b=>/z", "b=1 z=>b"},
	} {
		got, err := merge(t, nil, c.lower, c.upper)
		if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func TestMergeKeepsAndRenamesWhatIsChosen(t *testing.T) {
	got, err := merge(t, func(h *tar.Header) (ok bool) {
		h.Name, ok = strings.CutPrefix(h.Name, "in/")
		return ok
	}, "out/a=1 in/b=>out/a in/c=2")
	if want := "b=1 c=2"; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestMergeRefusesBadEntries(t *testing.T) {
	for entries, want := range map[string]string{
		"../a=1":                         "leaves the layer",
		"a=>missing":                     "not a file",
		"d/ a=>d":                        "not a file",
		strings.Repeat("d/", 300) + "f=": "nested",
	} {
		if _, err := merge(t, nil, entries); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", entries, err, want)
		}
	}
}
