package sandboxcmd

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/testenv"
	"github.com/agentbox/agentbox/internal/wire"
)

// packing returns a sandbox in which every name is a folder with these entries.
func packing(t *testing.T, entries ...tar.Header) *agentbox.Runner {
	mock := testenv.Mock{Handlers: wire.Handlers{
		wire.OpStat: wire.Unary(func(context.Context, wire.File) (wire.FileInfo, error) { return wire.FileInfo{Mode: fs.ModeDir}, nil }),
		wire.OpPack: func(_ context.Context, c *wire.Call) error {
			return c.SendData(func(w io.Writer) error {
				archive := tar.NewWriter(w)
				for _, entry := range entries {
					_ = archive.WriteHeader(&entry)
				}
				return archive.Close()
			})
		},
	}}
	return mock.Lease(t).Runner()
}

func TestACopyStaysInsideItsDestination(t *testing.T) {
	outside := t.TempDir()
	victim := filepath.Join(outside, "victim")
	if err := os.WriteFile(victim, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	untouched := func() {
		t.Helper()
		content, _ := os.ReadFile(victim)
		if entries, _ := os.ReadDir(outside); string(content) != "mine" || len(entries) != 1 {
			t.Fatalf("the outside is now %q, %v", content, entries)
		}
	}
	link := tar.Header{Name: "report", Typeflag: tar.TypeSymlink, Linkname: outside}
	for name, entries := range map[string][]tar.Header{
		"an absolute name": {{Name: victim}},
		"dots":             {{Name: "../" + filepath.Base(outside) + "/victim"}},
		"through a link":   {link, {Name: "report/victim"}},
		"a hard link":      {{Name: "twin", Typeflag: tar.TypeLink, Linkname: victim}},
	} {
		if err := copyOut(t.Context(), packing(t, entries...), "/out/.", t.TempDir()); err == nil {
			t.Errorf("%s is accepted", name)
		}
		untouched()
	}

	// One copy leaves a link where the next one's folder goes.
	into := t.TempDir()
	if err := errors.Join(
		copyOut(t.Context(), packing(t, link), "/out/.", into),
		copyOut(t.Context(), packing(t, tar.Header{Name: "victim", Mode: 0o644}), "/report", into),
	); err != nil {
		t.Fatal(err)
	}
	untouched()
	if content, err := os.ReadFile(filepath.Join(into, "report", "victim")); err != nil || len(content) != 0 {
		t.Errorf("the copy is %q, %v", content, err)
	}
}

func TestAFileThatIsOverTheLimitLeavesTheDestinationAsItWas(t *testing.T) {
	defer func(was int64) { maxFile = was }(maxFile)
	maxFile = 1 << 20
	to := filepath.Join(t.TempDir(), "copy")
	for _, size := range []int64{maxFile, maxFile + 1} {
		mock := testenv.Mock{Handlers: wire.Handlers{
			wire.OpStat: wire.Unary(func(context.Context, wire.File) (wire.FileInfo, error) { return wire.FileInfo{Mode: 0o644}, nil }),
			wire.OpRead: func(_ context.Context, c *wire.Call) error {
				_, _ = c.Receive(nil), c.Send(wire.FileInfo{})
				return c.SendData(func(w io.Writer) error { _, err := w.Write(make([]byte, size)); return err })
			},
		}}
		err := copyOut(t.Context(), mock.Lease(t).Runner(), "/file", to)
		if copied, _ := os.ReadFile(to); (err != nil) != (size > maxFile) || int64(len(copied)) != maxFile {
			t.Errorf("of %d bytes, the copy has %d: %v", size, len(copied), err)
		}
	}
}

func TestACopyOutChangesNothingUntilItIsWhole(t *testing.T) {
	dir := t.TempDir()
	to := filepath.Join(dir, "copy")
	if err := os.WriteFile(to, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	holds := func(when, want string) {
		got, _ := os.ReadFile(to)
		info, _ := os.Stat(to)
		if entries, _ := os.ReadDir(dir); string(got) != want || info.Mode() != 0o600 || len(entries) != 1 {
			t.Errorf("%s: %.9q with mode %v, among %v", when, got, info.Mode(), entries)
		}
	}
	source, w := io.Pipe()
	go func() {
		_, _ = w.Write([]byte("part"))
		holds("where a kill would leave it", "old")
		w.CloseWithError(agentbox.ErrClosed)
	}()
	if err := writeFile(to, 0o644, source); !errors.Is(err, agentbox.ErrClosed) {
		t.Errorf("got %v", err)
	}
	holds("after a failure", "old")
	if err := writeFile(to, 0o644, strings.NewReader("new")); err != nil {
		t.Error(err)
	}
	holds("after a copy", "new")
}
