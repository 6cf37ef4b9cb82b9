package providertest

import (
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
