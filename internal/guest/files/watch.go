//go:build linux

package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/wire"
)

const watched = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_ATTRIB

// A watcher follows one folder, or a tree of them, with inotify.
type watcher struct {
	call      *wire.Call
	fd        int
	top       string
	recursive bool
	folders   map[int]string // by watch descriptor, relative to top
	replacing uint32         // the cookie of the last move of a draft over another file
}

func (as As) watch(ctx context.Context, call *wire.Call) error {
	var request wire.Watch
	if err := call.Receive(&request); err != nil {
		return err
	}
	return as.in(request.Folder, true, func(root *os.Root, name string) error {
		if _, err := root.Stat(name); err != nil { // inotify itself would follow a link out
			return err
		}
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return err
		}
		events := os.NewFile(uintptr(fd), "inotify")
		defer events.Close()
		w := &watcher{call: call, fd: fd, top: resolve(path.Join(root.Name(), name), true), recursive: request.Recursive, folders: map[int]string{}}
		if err := acknowledge(call, w.add(".", false)); err != nil {
			return err
		}
		context.AfterFunc(call.Watch(ctx), func() { _ = events.SetReadDeadline(time.Unix(1, 0)) })
		for buffer := make([]byte, 64<<10); err == nil; {
			var n int
			if n, err = events.Read(buffer); err == nil {
				err = w.report(buffer[:n])
			}
		}
		return err
	})
}

// add watches a folder. One that is new may have been filled before that, so
// what it holds is announced.
func (w *watcher) add(dir string, announce bool) error {
	wd, err := unix.InotifyAddWatch(w.fd, path.Join(w.top, dir), watched|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	switch {
	case errors.Is(err, unix.ENOSPC):
		return errors.New("there are more folders than the kernel lets one user watch")
	case err != nil && dir != ".":
		return nil // it has gone already, or is not this user's to read
	case err != nil:
		return err
	}
	if w.folders[wd] = dir; !w.recursive {
		return nil
	}
	entries, _ := os.ReadDir(path.Join(w.top, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if announce {
			err = w.call.Send(wire.FileEvent{Name: name, Kind: "create"})
		}
		if err == nil && entry.IsDir() {
			err = w.add(name, announce)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forget stops watching a tree that has been moved.
func (w *watcher) forget(dir string) {
	maps.DeleteFunc(w.folders, func(wd int, name string) bool {
		moved := strings.HasPrefix(name+"/", dir+"/")
		if moved {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(wd))
		}
		return moved
	})
}

// report sends a batch of the kernel's events.
func (w *watcher) report(batch []byte) (err error) {
	for len(batch) > 0 && err == nil {
		wd, mask := int(int32(binary.NativeEndian.Uint32(batch))), binary.NativeEndian.Uint32(batch[4:])
		cookie := binary.NativeEndian.Uint32(batch[8:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(batch[12:])
		base := string(bytes.TrimRight(batch[unix.SizeofInotifyEvent:end], "\x00"))
		batch = batch[end:]
		dir, known := w.folders[wd]
		switch {
		case mask&unix.IN_Q_OVERFLOW != 0:
			return errors.New("changes came faster than they were read, and some were lost")
		case mask&unix.IN_IGNORED != 0 && dir == ".":
			return unix.ENOENT
		case mask&unix.IN_IGNORED != 0:
			delete(w.folders, wd)
		case known && base != "" && !w.ofDraft(dir, base, mask, cookie):
			event := wire.FileEvent{Name: path.Join(dir, base), Kind: kindOf(mask)}
			if err = w.call.Send(event); err != nil || !w.recursive || mask&unix.IN_ISDIR == 0 {
				continue
			}
			if event.Kind == "create" {
				err = w.add(event.Name, true)
			} else if mask&unix.IN_MOVED_FROM != 0 {
				w.forget(event.Name)
			}
		}
	}
	return err
}

// ofDraft reports whether an event is only about how an upload reaches its place.
// What remains is what a write in place gives: "create" for a new file, and "write".
func (w *watcher) ofDraft(dir, base string, mask, cookie uint32) bool {
	if temporary, replacing := archive.IsTemporary(base); temporary {
		if replacing && mask&unix.IN_MOVED_FROM != 0 {
			w.replacing = cookie
		}
		return true
	}
	// The kernel calls a file that has no name "#" and its inode's number.
	if base[0] == '#' && strings.Trim(base[1:], "0123456789") == "" && mask&(unix.IN_MODIFY|unix.IN_ATTRIB) != 0 {
		_, err := os.Lstat(path.Join(w.top, dir, base))
		return err != nil
	}
	return mask&unix.IN_MOVED_TO != 0 && cookie == w.replacing
}

func kindOf(mask uint32) string {
	switch {
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return "create"
	case mask&unix.IN_MODIFY != 0:
		return "write"
	case mask&unix.IN_DELETE != 0:
		return "remove"
	case mask&unix.IN_MOVED_FROM != 0:
		return "rename"
	}
	return "chmod"
}
