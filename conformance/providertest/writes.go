package providertest

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing/iotest"

	"github.com/agentbox/agentbox"
)

func writeClauses() []clause {
	return []clause{
		{"an interrupted write leaves the old file and no other", interruptedWrites},
		{"a write that outlasts its sandbox leaves the host's file", writeOutlastsSandbox},
		{"a write to a full disk leaves the old file", writeToFullDisk},
		{"an overwritten file keeps its mode and its links", overwritingKeeps},
		{"a file that is a mount point is overwritten", overwriteMountPoint},
		{"a watcher sees an upload as a write", uploadIsWatched},
	}
}

// longStream is more than all the buffers on its way hold, so the guest has written some by the time that then is called.
func longStream(then func() error) io.Reader {
	return io.MultiReader(bytes.NewReader(make([]byte, 24<<20)), readerFunc(func([]byte) (int, error) { return 0, then() }))
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// in returns b in a new folder, after a script has run there.
func (b box) in(setup string) box {
	b.Runner = b.At(b.sh("mktemp -d ~/writes.XXXXXX"), "")
	b.sh("set -e; " + setup)
	return b
}

func interruptedWrites(b box) {
	b = b.in("echo old >file")
	broken := errors.New("the source broke")
	var header bytes.Buffer
	b.ok(tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "file", Size: 1 << 30}))
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	for what, err := range map[string]error{
		"a source that fails": b.Write(b.ctx, "file", longStream(func() error { return broken }), 0o644),
		"a new file":          b.Write(b.ctx, "new", iotest.ErrReader(broken), 0o644),
		"a cancel":            b.Write(ctx, "file", longStream(func() error { cancel(); return ctx.Err() }), 0o644),
		"a short archive":     b.Unpack(b.ctx, ".", io.MultiReader(&header, longStream(func() error { return io.EOF }))),
	} {
		if err == nil {
			b.Errorf("%s passed for a whole write", what)
		}
	}
	b.prints("file\nold", "ls -A; head -c 9 file")
}

func writeOutlastsSandbox(b box) {
	request, dir := b.mounting(agentbox.ReadWrite)
	if b.refuses(request, errors.ErrUnsupported) {
		return
	}
	b = b.lease(request)
	err := b.At("/mnt/host", "").Write(b.ctx, "file", longStream(func() error { b.ok(b.held.Release(b.ctx)); return io.EOF }), 0o644)
	got, _ := os.ReadFile(filepath.Join(dir, "file"))
	if entries, _ := os.ReadDir(dir); err == nil || string(got) != "original" || len(entries) != 1 {
		b.Errorf("the host has %.20q among %v, after %v", got, entries, err)
	}
}

func writeToFullDisk(b box) {
	request := agentbox.Request{Limits: agentbox.Limits{Disk: 8 << 20}}
	if b.refuses(request, agentbox.ErrUnenforceable) {
		return
	}
	b = b.lease(request).in("echo old >file; echo old >linked; ln linked twin")
	for _, name := range []string{"file", "linked"} {
		if b.WriteFile(b.ctx, name, make([]byte, 9<<20), 0o644) == nil {
			b.Errorf("%s was written", name)
		}
	}
	b.prints("file linked twin old old", "echo $(ls -A; head -qc 9 file linked)")
}

func overwritingKeeps(b box) {
	b = b.in(`mkdir closed sub; for f in private linked sub/target closed/file; do echo old >$f; done
		chmod 710 private; ln linked twin; ln -s sub/target link; ln -s sub/missing dangling; chmod 555 closed; mkfifo pipe`)
	for _, name := range []string{"private", "linked", "link", "dangling", "closed/file"} {
		b.ok(b.WriteFile(b.ctx, name, []byte("new\n"), 0o644))
	}
	b.ok(b.At(".", agentbox.Root).WriteFile(b.ctx, "private", []byte("root's\n"), 0o644))
	if b.WriteFile(b.ctx, "pipe", nil, 0o644) == nil {
		b.Error("a pipe was written to")
	}
	b.prints("710 agent root's new new new new", "echo $(stat -c '%a %U' private; cat private twin sub/target sub/missing closed/file)")
	b.prints("closed dangling link linked pipe private sub twin", "test -L link -a -L dangling -a -p pipe && echo $(ls -A)")
}

func overwriteMountPoint(b box) {
	request, dir := b.mounting(agentbox.ReadWrite)
	request.Mounts[0].Source, request.Mounts[0].Target = filepath.Join(dir, "file"), "/tmp/file"
	if b.refuses(request, errors.ErrUnsupported) {
		return
	}
	b = b.lease(request)
	tmp := b.At("/tmp", "")
	b.ok(tmp.WriteFile(b.ctx, "file", []byte("new"), 0o644))
	err := tmp.Write(b.ctx, "file", longStream(func() error { return io.ErrUnexpectedEOF }), 0o644)
	if got, _ := os.ReadFile(filepath.Join(dir, "file")); err == nil || string(got) != "new" {
		b.Errorf("the host has %.20q, after %v", got, err)
	}
	b.prints("file", "ls -A /tmp")
}

func uploadIsWatched(b box) {
	b = b.in("echo old >old")
	watcher, err := b.Watch(b.ctx, ".", false)
	b.ok(err)
	defer watcher.Close()
	b.ok(b.WriteFile(b.ctx, "old", []byte("content"), 0o644))
	b.ok(b.WriteFile(b.ctx, "new", []byte("content"), 0o644))
	b.ok(b.MakeDir(b.ctx, "last"))
	for _, want := range []string{"write old", "create new", "write new", "create last"} {
		if event, err := watcher.Next(); event.Kind+" "+event.Name != want {
			b.Fatalf("got %v, %v; want %s", event, err, want)
		}
	}
}
