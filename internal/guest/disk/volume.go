//go:build linux

package disk

import (
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A volume is a file system that the sandbox can write to.
type volume struct {
	name     string     // of what it holds, for the user
	folders  []*os.File // the sandbox's, on it
	device   uint64
	inMemory bool

	bytes, files reserve
}

// add puts a folder on its volume, and returns that. It returns nil if the folder cannot be read.
func (g *Guard) add(folder *os.File, name string) *volume {
	var status unix.Stat_t
	if unix.Fstat(int(folder.Fd()), &status) != nil {
		return nil
	}
	v := g.volumeOf(status.Dev)
	if v == nil {
		v = &volume{name: name, device: status.Dev, files: reserve{ofFiles: true}}
		g.volumes = append(g.volumes, v)
	}
	v.folders = append(v.folders, folder)
	return v
}

func (g *Guard) volumeOf(device uint64) *volume {
	if i := slices.IndexFunc(g.volumes, func(v *volume) bool { return v.device == device }); i >= 0 {
		return g.volumes[i]
	}
	return nil
}

// refresh reads what is free. A file system that has no fixed number of blocks
// or inodes reports none in all, and so gets no reserve of them.
func (v *volume) refresh() error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(v.folders[0].Fd()), &fs); err != nil {
		return err
	}
	count := func(n uint64, unit int64) int64 { return int64(min(n, 1<<60/uint64(max(unit, 1)))) * unit }
	v.inMemory = fs.Type == unix.TMPFS_MAGIC
	v.bytes.free, v.bytes.low = count(fs.Bavail, fs.Frsize), min(count(fs.Blocks, fs.Frsize)/10, maxLowBytes)
	v.files.free, v.files.low = count(fs.Ffree, 1), min(count(fs.Files, 1)/10, maxLowFiles)
	return nil
}

// excuse is refresh for when the sandbox has taken nothing since the last one.
// What it had taken by then stays charged to it.
func (v *volume) excuse(now activity) {
	taken := map[*reserve]int64{&v.bytes: v.bytes.base - v.bytes.free, &v.files: v.files.base - v.files.free}
	if v.refresh() != nil {
		return
	}
	for r, taken := range taken {
		if r.base = min(r.base, r.free+max(taken, 0)); taken <= 0 {
			r.before = now
		}
	}
}

// onOverlay reports whether a file is one of the sandbox's own, and not one of a writable mount.
func onOverlay(file int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(file, &fs) == nil && fs.Type == unix.OVERLAYFS_SUPER_MAGIC
}

// writableMounts opens those of the host's folders, and the mounts below them.
func writableMounts(proc *os.File) (mounts []*os.File) {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(readFile(proc, "self/mounts")) {
		fields := strings.Split(line, " ")
		if len(fields) < 4 || !strings.HasPrefix(fields[3], "rw") || fields[2] == "overlay" {
			continue
		}
		target := unescape.Replace(fields[1])
		if top, _, _ := strings.Cut(target[1:], "/"); top == "" || top == "dev" || top == "proc" || top == "sys" {
			continue
		}
		if mount, err := os.OpenFile(target, unix.O_PATH, 0); err == nil {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}
