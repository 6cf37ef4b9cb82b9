//go:build linux

package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func ok(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a folder and a store for it.
type rig struct {
	*testing.T
	dir, out string
	store    Store
	names    []string
}

func newRig(t *testing.T) *rig {
	return &rig{T: t, dir: t.TempDir(), out: filepath.Join(t.TempDir(), "out"), store: Store(filepath.Join(t.TempDir(), "store"))}
}

func (r *rig) write(name, content string) {
	ok(r, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o644))
}

func (r *rig) tryTake() (Snapshot, error) {
	dir, err := os.Open(r.dir)
	ok(r, err)
	defer dir.Close()
	previous := append([]string{""}, r.names...)[len(r.names)]
	r.names = append(r.names, fmt.Sprint("copy", len(r.names)))
	return r.store.Take(r.Context(), r.last(), previous, Source{Dir: dir})
}

func (r *rig) take() Snapshot {
	snap, err := r.tryTake()
	ok(r, err)
	return snap
}

func (r *rig) last() string { return r.names[len(r.names)-1] }

func (r *rig) restored(name string) []string {
	ok(r, r.store.Restore(r.Context(), name, r.out, false))
	return describe(r, r.out)
}

// age returns once the files' times are old enough to be trusted.
func age() { time.Sleep(30 * time.Millisecond) }

// describe uses nothing of the package's.
func describe(t fataler, dir string) (lines []string) {
	first := map[uint64]string{}
	ok(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		ok(t, err)
		name, status := strings.TrimPrefix(path, dir), info.Sys().(*syscall.Stat_t)
		if first[status.Ino] == "" {
			first[status.Ino] = name
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		note := make([]byte, 100)
		n, _ := unix.Lgetxattr(path, "user.note", note)
		lines = append(lines, fmt.Sprintf("%s %v %d %.4x %q %q %s", name, info.Mode(), info.ModTime().UnixNano(), sha256.Sum256(content), target, note[:max(n, 0)], first[status.Ino]))
		return err
	}))
	return lines
}

func TestEverySnapshotOfRandomChangesComesBackAsItWas(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		r, want := newRig(t), map[string][]string{}
		paths := rapid.Map(rapid.SampledFrom([]string{"a", "b", "c", "a/a", "a/b", "b/a", "a/a/a"}), func(name string) string { return filepath.Join(r.dir, name) })
		for range rapid.IntRange(1, 3).Draw(rt, "snapshots") {
			for range rapid.IntRange(0, 12).Draw(rt, "changes") {
				path, other, text := paths.Draw(rt, "path"), paths.Draw(rt, "other"), rapid.SampledFrom([]string{"", "x", "y", "long"}).Draw(rt, "text")
				_ = rapid.SampledFrom([]func() error{ // many fail, and change nothing
					func() error { return os.WriteFile(path, []byte(text), 0o644) },
					func() error { return os.Mkdir(path, 0o755) },
					func() error { return os.RemoveAll(path) },
					func() error { return os.Rename(path, other) },
					func() error { return os.Link(path, other) },
					func() error { return os.Symlink("missing/"+text, path) },
					func() error { return os.Chmod(path, 0o700+fs.FileMode(len(text))) },
					func() error { return os.Truncate(path, 3*blockSize) },
					func() error { return os.Chtimes(path, time.Time{}, time.Unix(int64(len(text)), 5)) },
					func() error { return unix.Lsetxattr(path, "user.note", []byte(text), 0) },
				}).Draw(rt, "change")()
			}
			r.take()
			want[r.last()] = describe(rt, r.dir)
		}
		kept := r.names[rapid.IntRange(0, len(r.names)-1).Draw(rt, "pruned"):]
		ok(rt, r.store.Prune(kept))
		for _, name := range kept {
			if diff := cmp.Diff(want[name], r.restored(name)); diff != "" {
				rt.Fatal(diff)
			}
		}
	})
}

func TestChangesThatLeaveTheSizeAndTheTimeAreSeen(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"mapped", "backdated", "same"} {
		r.write(name, "old")
	}
	r.write("large", "old"+strings.Repeat("\x01", largeFile))
	f, err := os.OpenFile(r.dir+"/mapped", os.O_RDWR, 0)
	ok(t, err)
	mapped, err := unix.Mmap(int(f.Fd()), 0, 3, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	ok(t, errors.Join(err, f.Close()))
	defer unix.Munmap(mapped) //nolint:errcheck // it is valid
	copy(mapped, "OLD")       // after which the page takes writes without the kernel's knowing
	age()
	r.take()

	copy(mapped, "new")
	for _, name := range []string{"/backdated", "/large"} {
		info, err := os.Stat(r.dir + name)
		ok(t, err)
		f, err := os.OpenFile(r.dir+name, os.O_WRONLY, 0)
		ok(t, err)
		_, err = f.WriteString("new")
		ok(t, errors.Join(err, f.Close()))
		ok(t, os.Chtimes(r.dir+name, time.Time{}, info.ModTime()))
	}
	age()
	r.take()
	if diff := cmp.Diff(describe(t, r.dir), r.restored(r.last())); diff != "" {
		t.Error(diff)
	}
}

func TestASnapshotHoldsOnToLittleThatIsOutOfDate(t *testing.T) {
	r := newRig(t)
	r.write("stays", "small")
	r.write("goes", strings.Repeat("x", 1<<20))
	r.take()
	ok(t, os.Remove(r.dir+"/goes"))
	for i := range 2 * maxPacks {
		r.write(fmt.Sprint(i), "new")
		snap, bytes := r.take(), int64(0)
		for _, pack := range snap.Packs {
			bytes += pack.Length
		}
		if bytes > 1<<19 || len(snap.Packs) > maxPacks+2 {
			t.Fatalf("snapshot %d has %d bytes in %d packs", i, bytes, len(snap.Packs))
		}
	}
	ok(t, r.store.Prune([]string{r.last()}))
	if diff := cmp.Diff(describe(t, r.dir), r.restored(r.last())); diff != "" {
		t.Error(diff)
	}
}

func TestDamageIsNoticed(t *testing.T) {
	r := newRig(t)
	r.write("file", "content")
	for id := range r.take().Packs {
		data, err := os.ReadFile(r.store.pack(id))
		ok(t, err)
		ok(t, os.Remove(r.store.pack(id)))
		ok(t, os.WriteFile(r.store.pack(id), []byte(strings.Replace(string(data), "content", "CONTENT", 1)), 0o400))
	}
	if err := r.store.Restore(t.Context(), r.last(), r.out, false); !errors.Is(err, errDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestAFolderThatIsTooDeepIsNamed(t *testing.T) {
	r := newRig(t)
	ok(t, os.MkdirAll(r.dir+strings.Repeat("/d", maxDepth+1), 0o755))
	if _, err := r.tryTake(); err == nil || !strings.Contains(err.Error(), `"d/d/d`) || !strings.Contains(err.Error(), "folders deep") {
		t.Errorf("got %v", err)
	}
	if left, _ := os.ReadDir(string(r.store)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAStoreOfVersion1Opens(t *testing.T) {
	r := newRig(t)
	r.store = "testdata/v1"
	want, err := os.ReadFile("testdata/v1.txt")
	ok(t, err)
	if diff := cmp.Diff(string(want), strings.Join(r.restored("copy1"), "\n")+"\n"); diff != "" {
		t.Error(diff)
	}
}

func FuzzListing(f *testing.F) {
	f.Add(appendListing(nil, []entry{{name: "a", target: "b", linked: true}, {name: "c", content: extent{1, 2, 3, 4}}}))
	f.Add(appendListing(nil, []entry{{name: ".."}}))
	f.Add(appendListing(nil, []entry{{name: "a/b"}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := decodeListing(data)
		if err != nil {
			return
		}
		for _, e := range entries {
			if !filepath.IsLocal(e.name) || filepath.Base(e.name) != e.name {
				t.Errorf("the name %q was accepted", e.name)
			}
		}
		if again, err := decodeListing(appendListing(nil, entries)); err != nil || !slices.Equal(again, entries) {
			t.Errorf("%+v came back as %+v: %v", entries, again, err)
		}
	})
}
