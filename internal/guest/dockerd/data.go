//go:build linux

package dockerd

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The data folder is the workload's to change, so no link in it is followed and no read is unbounded.

const maxRecord = 4 << 20

func openIn(dir *os.File, name string, flags int) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o644
	}
	fd, err := unix.Openat2(int(dir.Fd()), name, &how)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// newLog replaces the log of the last daemon.
func newLog(data *os.File) (*os.File, error) {
	_ = unix.Unlinkat(int(data.Fd()), logName, 0) // if it stays, the next call says so
	return openIn(data, logName, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_APPEND)
}

// lastWords returns what a daemon wrote besides its log entries, which is why it gave up.
func lastWords(log *os.File) string {
	const tail, longest = 64 << 10, 1000
	size, _ := log.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(log, max(size-tail, 0), tail))
	var words []string
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "time=") {
			words = append(words, strings.TrimSpace(line))
		}
	}
	all := strings.TrimSpace(strings.Join(words, " "))
	return cmp.Or(all[:min(len(all), longest)], "it gave no reason")
}

// hasRestartingContainer reports whether the daemon would start a container by itself.
func hasRestartingContainer(data *os.File) bool {
	containers, err := openIn(data, "containers", unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer containers.Close()
	ids, _ := containers.Readdirnames(0)
	return slices.ContainsFunc(ids, func(id string) bool {
		var host struct{ RestartPolicy struct{ Name string } }
		var container struct {
			HasBeenStartedBefore, HasBeenManuallyStopped bool
			State                                        struct{ Running bool }
		}
		readRecord(containers, id+"/hostconfig.json", &host)
		readRecord(containers, id+"/config.v2.json", &container)
		switch host.RestartPolicy.Name {
		case "always":
			return container.HasBeenStartedBefore
		case "unless-stopped":
			return container.HasBeenStartedBefore && !container.HasBeenManuallyStopped
		case "on-failure":
			return container.State.Running
		}
		return false
	})
}

// readRecord leaves v as it is if the record is missing or damaged.
func readRecord(dir *os.File, name string, v any) {
	f, err := openIn(dir, name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		_ = json.NewDecoder(io.LimitReader(f, maxRecord)).Decode(v)
	}
}
