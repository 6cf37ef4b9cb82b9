package providertest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentbox/agentbox"
)

func keptClauses() []clause {
	return []clause{
		{"a kept sandbox keeps its files, and no other does", keptFilesLast},
		{"a kept sandbox is measured, running and stopped", keptFilesAreMeasured},
		{"a kept sandbox's changes come back on other layers", keptChangesMove},
	}
}

// keeping returns the request for a new kept sandbox, which is removed when the test ends.
func (b box) keeping() agentbox.Request {
	request := agentbox.Request{Keep: "contract-" + rand.Text()[:8]}
	b.Cleanup(func() { b.ok(b.pool.Remove(context.Background(), request.Keep)) })
	return request
}

func keptFilesLast(b box) {
	request := b.keeping()
	if b.refuses(request, agentbox.ErrUnenforceable) {
		return
	}
	first := b.lease(request)
	first.sh("echo kept >~/mark")
	if _, err := b.tryLease(request); !errors.Is(err, agentbox.ErrInUse) {
		b.Errorf("a second lease of it gave %v", err)
	}
	b.ok(first.held.Release(b.ctx))
	b.ok(b.pool.Sweep(b.ctx))

	const read = "cat ~/mark || echo none"
	second := b.lease(request)
	second.prints("kept", read)
	b.lease(agentbox.Request{}).prints("none", read)
	b.ok(second.held.Release(b.ctx))
	b.ok(b.pool.Remove(b.ctx, request.Keep))
	b.lease(request).prints("none", read)
}

func keptFilesAreMeasured(b box) {
	request := b.keeping()
	if b.refuses(request, agentbox.ErrUnenforceable) {
		return
	}
	takes := func(when string, least, most int64) {
		bytes, known, err := b.pool.DiskUsage(b.ctx, request.Keep)
		if err != nil || known != (b.provider.Capabilities().DiskUsage != nil) || known && (bytes < least || bytes > most) {
			b.Errorf("%s: it takes %d bytes (known: %v), want %d to %d: %v", when, bytes, known, least, most, err)
		}
	}
	const size, others = 40 << 20, 30 << 20 // a provider may count its copy of the guest
	takes("before it exists", 0, 0)
	running := b.lease(request)
	running.sh("head -c 40M /dev/urandom >~/large; sync ~/large")
	takes("running", size, size+others)
	b.ok(running.held.Release(b.ctx))
	takes("stopped", size, size+others)
	takes("stopped, again", size, size+others)
	running = b.lease(request)
	running.sh("head -c 40M /dev/urandom >>~/large; sync ~/large")
	b.ok(running.held.Release(b.ctx))
	takes("after another boot", 2*size, 2*size+others)
	request.Mounts = []agentbox.Mount{{Source: b.TempDir(), Target: "/mnt/host"}}
	if b.pool.Check(request) == nil {
		b.lease(request)
		takes("with another mount", 2*size, 2*size+2*others)
	}
}

// layer returns one with these folders, which end in a slash, and files, which hold text.
func (b box) layer(text string, names ...string) agentbox.Layer {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range names {
		header, content := tar.Header{Name: name, Mode: 0o755}, ""
		if !strings.HasSuffix(name, "/") {
			content = text + "\n"
			header.Size = int64(len(content))
		}
		b.ok(w.WriteHeader(&header))
		_, err := io.WriteString(w, content)
		b.ok(err)
	}
	b.ok(w.Close())
	l := agentbox.Layer{Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(archive.Bytes())), Path: filepath.Join(b.TempDir(), "layer")}
	b.ok(os.WriteFile(l.Path, archive.Bytes(), 0o644))
	return l
}

func keptChangesMove(b box) {
	request := b.keeping()
	if b.refuses(request, agentbox.ErrUnenforceable) {
		return
	}
	common := []string{"kit/", "kit/same", "kit/edited", "kit/deleted", "kit/emptied/", "kit/emptied/file", "home/", "home/agent/", "home/agent/from-kit"}
	first := b.layer("first", append(common, "kit/only-first", "home/agent/only-first")...)
	second := b.layer("second", append(common, "kit/only-second", "made/", "made/by-second")...)
	const (
		describe = `cd ~/own; stat -c '%N %F %a %u:%g %h %Y' . *; cat file`
		read     = `shopt -s globstar; cd /; for f in kit/** made/* ~/from-kit ~/only-first; do [ ! -f $f ] || echo $f $(cat $f); done`
	)

	request.Image.Layers = []agentbox.Layer{first}
	running := b.lease(request)
	running.sh(`set -e; mkdir -m 750 ~/own; cd ~/own; echo own >file; chmod 604 file; ln file hard; ln -s /kit/same soft; mkfifo pipe; mkdir empty
		sudo sh -ec 'echo >by-root; cd /kit; echo own >edited; rm -r deleted emptied; mkdir emptied /made; echo own >/made/file'
		sudo touch -h -d @1000000000 * .`)
	own := running.sh(describe)
	b.ok(running.held.Release(b.ctx))

	request.Image.Layers = []agentbox.Layer{second}
	running = b.lease(request)
	running.prints(own, describe)
	running.prints("kit/edited own\nkit/only-second second\nkit/same second\nmade/by-second second\nmade/file own\n/home/agent/from-kit second", read)
	running.sh("test -O ~/from-kit && sudo rm /made/file")
	b.ok(running.held.Release(b.ctx))

	request.Image.Layers = nil
	running = b.lease(request)
	running.prints(own, describe)
	running.prints("kit/edited own", read)
	running.prints("edited\nemptied", "ls -A /kit")
}
