package providertest

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/agentbox/agentbox"
)

func mountClauses() []clause {
	return []clause{
		{"a read-write mount reaches the host as its owner, without setuid", writesReachHost},
		{"read-only and copy-on-write mounts never change the host", hostStaysUnchanged},
		{"a kept sandbox keeps its files, and no other does", keptFilesLast},
		{"a kept sandbox is measured, running and stopped", keptFilesAreMeasured},
	}
}

// mounting returns the request for a sandbox that has a new folder of the host, with one file, at /mnt/host.
func (b box) mounting(access agentbox.Access) (_ agentbox.Request, dir string) {
	dir = b.TempDir()
	b.ok(os.WriteFile(filepath.Join(dir, "file"), []byte("original"), 0o644))
	return agentbox.Request{Mounts: []agentbox.Mount{{Source: dir, Target: "/mnt/host", Access: access}}}, dir
}

func writesReachHost(b box) {
	request, dir := b.mounting(agentbox.ReadWrite)
	if b.refuses(request, errors.ErrUnsupported) {
		return
	}
	b = b.lease(request)
	b.asEachUser(func(b box) {
		b.sh(`cd /mnt/host; echo "$EUID" >>file; echo >made$EUID; chmod 6755 made$EUID
			perl -e 'sysopen F, "created$>", 0101, 06755'; install -m 4755 /dev/null installed$EUID; :`)
		_ = b.At("/mnt/host", "").WriteFile(b.ctx, "written", nil, 0o755|fs.ModeSetuid|fs.ModeSetgid)
	})
	if got, err := os.ReadFile(filepath.Join(dir, "file")); err != nil || string(got) != "original1000\n0\n" {
		b.Errorf("the host has %q: %v", got, err)
	}
	entries, err := os.ReadDir(dir)
	b.ok(err)
	for _, entry := range entries {
		info, err := entry.Info()
		b.ok(err)
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() || info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			b.Errorf("on the host, %s has mode %v and owner %d", entry.Name(), info.Mode(), owner)
		}
	}
}

func hostStaysUnchanged(b box) {
	for access, want := range map[agentbox.Access]string{agentbox.ReadOnly: "original", agentbox.CopyOnWrite: "changed"} {
		request, dir := b.mounting(access)
		if b.refuses(request, errors.ErrUnsupported) {
			continue
		}
		b := b.lease(request)
		b.prints(want, "cd /mnt/host; echo changed >file; touch new; cat file")
		b.ok(b.held.Release(b.ctx))
		got, err := os.ReadFile(filepath.Join(dir, "file"))
		if entries, _ := os.ReadDir(dir); err != nil || string(got) != "original" || len(entries) != 1 {
			b.Errorf("%s: the host has %q among %v: %v", access, got, entries, err)
		}
	}
}

func keptFilesLast(b box) {
	request := agentbox.Request{Keep: "contract-" + rand.Text()[:8]}
	b.Cleanup(func() { b.ok(b.pool.Remove(context.Background(), request.Keep)) })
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
	request := agentbox.Request{Keep: "contract-" + rand.Text()[:8]}
	b.Cleanup(func() { b.ok(b.pool.Remove(context.Background(), request.Keep)) })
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
