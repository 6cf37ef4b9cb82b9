package docker

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentbox/agentbox/internal/image/layer"
	"github.com/agentbox/agentbox/internal/image/layer/layertest"
)

func sections(archives ...[]byte) (all []*io.SectionReader) {
	for _, a := range archives {
		all = append(all, io.NewSectionReader(bytes.NewReader(a), 0, int64(len(a))))
	}
	return all
}

// squash returns the changes in the saved layers, as one.
func squash(t *testing.T, given []byte, saved ...[]byte) []byte {
	t.Helper()
	own, err := ownChanges(sections(given), nil, sections(saved...))
	var out bytes.Buffer
	if err == nil {
		err = own.write(&out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func wantEntries(t *testing.T, archive []byte, want ...string) {
	t.Helper()
	slices.Sort(want)
	if got := layertest.Entries(t, bytes.NewReader(archive)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnOpaqueFolderHidesOnlyWhatWasThere(t *testing.T) {
	wantEntries(t, squash(t,
		layertest.Tar(t, "old/", "old/file=1", "old/sub/", "old/sub/file=1"),
		layertest.Tar(t, "old/", "old/sub/", "old/.wh..wh..opq=", "new/", "new/.wh..wh..opq="),
	), "new/", "old/", "old/.wh.file=", "old/sub/", "old/sub/.wh.file=")
}

func TestAHardLinkOutlivesItsFirstName(t *testing.T) {
	wantEntries(t, squash(t, nil, layertest.Tar(t, "a=old", "b=>a", "c=>a"), layertest.Tar(t, "a=new")), "a=new", "b=old", "c=>b")
}

func TestOnlyCopiesThatGaveTheAgentItsHomeAreDropped(t *testing.T) {
	home := func(uid int, change func(h *tar.Header, content []byte)) []byte {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		for _, name := range []string{"/", "/empty/", "/same", "/text", "/mode", "/time", "/owner", "/linked", "/link"} {
			h, content := tar.Header{Name: "home/agent" + name, Uid: uid, Mode: 0o755, ModTime: time.Unix(1, 0)}, []byte("1")
			if change(&h, content); strings.HasSuffix(name, "/") || h.Typeflag == tar.TypeLink {
				content = nil
			}
			h.Size = int64(len(content))
			if err := w.WriteHeader(&h); err != nil {
				t.Fatal(err)
			}
			_, _ = w.Write(content)
		}
		w.Close()
		return archive.Bytes()
	}
	got := squash(t, home(0, func(*tar.Header, []byte) {}), home(1234, func(h *tar.Header, content []byte) {
		switch path.Base(h.Name) {
		case "text":
			content[0] = '2'
		case "mode":
			h.Mode = 0o600
		case "time":
			h.ModTime = time.Unix(2, 0)
		case "owner":
			h.Uid = 7
		case "link":
			h.Typeflag, h.Linkname = tar.TypeLink, "home/agent/linked"
		}
	}))
	const at = "home/agent/"
	wantEntries(t, got, at, at+"text=2", at+"mode=1", at+"time=1", at+"owner=1", at+"link=1", at+"linked=>"+at+"link")
}

func randomLayer(t *testing.T, r *rand.Rand) []byte {
	var entries []string
	var fill func(dir string)
	fill = func(dir string) {
		for _, name := range []string{"a", "b", "c"} {
			switch kind := r.IntN(6); {
			case kind == 0:
				entries = append(entries, fmt.Sprint(dir, name, "=", r.Int()))
			case kind == 1:
				entries = append(entries, dir+whiteoutPrefix+name+"=")
			case kind <= 4 && len(dir) < 6:
				entries = append(entries, dir+name+"/")
				if fill(dir + name + "/"); kind == 4 {
					entries = append(entries, dir+name+"/"+opaqueMarker+"=")
				}
			}
		}
	}
	fill("")
	return layertest.Tar(t, entries...)
}

func TestSquashedChangesMakeTheSameFiles(t *testing.T) {
	dir := t.TempDir()
	merge := func(layers ...[]byte) []byte {
		var paths []string
		for i, l := range layers {
			paths = append(paths, filepath.Join(dir, fmt.Sprint(i)))
			if err := os.WriteFile(paths[i], l, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		var out bytes.Buffer
		if err := layer.Merge(&out, paths, nil); err != nil {
			t.Fatal(err)
		}
		return out.Bytes()
	}
	r := rand.New(rand.NewPCG(1, 2))
	for i := 0; i < 100 && !t.Failed(); i++ {
		all := [][]byte{randomLayer(t, r), randomLayer(t, r), randomLayer(t, r), randomLayer(t, r)}
		wantEntries(t, merge(all[0], squash(t, all[0], all[1:]...)), layertest.Entries(t, bytes.NewReader(merge(all...)))...)
	}
}

func FuzzChangesStayInsideTheLayer(f *testing.F) {
	f.Add(layertest.Tar(f, "a/", "a/b=1", "c=>a/b", "d->a", "a/.wh.e=", "f/.wh..wh..opq="))
	f.Add(layertest.Tar(f, "../a=1"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		var out bytes.Buffer
		own, err := ownChanges(sections(archive), nil, sections(archive, archive))
		if err != nil || own.write(&out) != nil {
			return
		}
		if err := newFolder().apply(sections(out.Bytes())...); err != nil {
			t.Errorf("what was written cannot be read: %v", err)
		}
	})
}
