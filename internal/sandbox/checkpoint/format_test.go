package checkpoint

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func randomManifest(random *rand.Rand) (m manifest) {
	for i := range random.IntN(6) {
		e := entry{name: string(rune('a'+i)) + strings.Repeat("\xff.", random.IntN(3)), kind: file + kind(random.IntN(int(special))), mode: uint16(random.Uint32())}
		if e.kind != folder {
			e.size, e.stamp = random.Int64N(2*pieceSize), stamp{-random.Int64(), random.Int64(), random.Uint64()}
		}
		if !e.uncovered() {
			e.sum[random.IntN(len(e.sum))] = 1
		}
		if e.kind == file && e.size > pieceSize {
			e.pieces[random.IntN(len(e.pieces))] = 1
		}
		m = append(m, e)
	}
	return m
}

// checkDecoding requires that what is accepted has one encoding, and no name that leads elsewhere.
func checkDecoding(t *testing.T, data []byte) {
	m, err := decodeManifest(data)
	if err != nil {
		return
	}
	if !bytes.Equal(m.encode(), data) {
		t.Errorf("%q is encoded as %q", data, m.encode())
	}
	for _, e := range m {
		if filepath.Dir(filepath.Join("/top", e.name)) != "/top" || m.find(e.name) != e {
			t.Errorf("%q has the name %q", data, e.name)
		}
	}
}

func TestAManifestReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		m := randomManifest(random)
		data := m.encode()
		if back, err := decodeManifest(data); err != nil || !slices.Equal(back, m) {
			t.Fatalf("%v came back as %v, %v", m, back, err)
		}
		if len(data) > 0 {
			checkDecoding(t, data[:random.IntN(len(data))])
			data[random.IntN(len(data))] = "\x00./\x07a"[random.IntN(5)]
			checkDecoding(t, data)
		}
	}
}

func FuzzManifest(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		f.Add(randomManifest(random).encode())
	}
	f.Fuzz(checkDecoding)
}

func FuzzPack(f *testing.F) {
	packs, _ := filepath.Glob("testdata/v1/folders/*/*" + packSuffix)
	for _, pack := range packs {
		data, err := os.ReadFile(pack)
		must(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		o := &objects{draft: draft{dir: t.TempDir()}}
		must(t, os.WriteFile(o.draft.dir+"/p", data, 0o600))
		must(t, o.openPacks([]string{"p"}))
		defer o.closePacks()
		for _, p := range o.packs {
			for i := range p.count() {
				h, _ := p.row(i)
				if object, err := o.get(h); err == nil && !bytes.Contains(data, object) || err != nil && !errors.Is(err, errMissing) {
					t.Errorf("got %q, %v", object, err)
				}
			}
		}
	})
}

func TestAStoreOfFormat1Opens(t *testing.T) {
	r := newRig(t, "")
	must(t, os.CopyFS(r.path(), os.DirFS("testdata/v1")))
	must(t, os.Rename(r.path(journalFile), r.path("later")))
	d, err := r.Diff(t.Context(), Scope{Sandbox: "api"})
	must(t, err)
	defer d.Close()
	var patch bytes.Buffer
	must(t, d.WritePatch(&patch))
	mentions(t, []string{patch.String()}, "--- a/src/a\n+++ b/src/a\n@@ -1,1 +1,1 @@\n-old\n+new\n")
	same(t, []string{d.Checkpoint.Folders[0], d.Refs[0].Ref}, []string{"/srv/api", "refs/heads/main"})

	must(t, os.Rename(r.path("later"), r.path(journalFile)))
	j, err := r.loadJournal()
	if must(t, err); !j.Folders[0].Files.Staged || len(j.Folders[0].Moves) != 1 || j.Repos[0].Index == nil {
		t.Errorf("the journal is %+v", j)
	}
}

func TestALaterFormatIsRefused(t *testing.T) {
	r := newRig(t, "echo a >a")
	r.session("")
	r.sh(`sed -i 's/"version":1/"version":2/' ` + r.path(endedLogs, "*"))
	if _, err := r.Collect(t.Context(), true); err == nil || !slices.Contains(fault.Hints(err), "upgrade agentbox") || len(r.packs()) == 0 {
		t.Errorf("got %v", err)
	}
}
