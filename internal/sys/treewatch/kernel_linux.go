package treewatch

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

const events = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_EXCL_UNLINK

// remote are the file systems that can change without this kernel's knowledge.
var remote = []uint32{unix.NFS_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC}

type inotify struct {
	fd      int
	file    *os.File // for the runtime's poller
	trees   []*tree
	folders map[int32]watched
	buffer  []byte
}

// A watched folder has the name under which it was last seen.
type watched struct {
	*tree
	path string
}

// addWatch is replaced by tests, to stand for a kernel that has no watches left.
var addWatch = unix.InotifyAddWatch

// listen has the kernel watch a tree, and reports whether it can.
func (w *Watcher) listen(t *tree) bool {
	var system unix.Statfs_t
	if unix.Statfs(t.top, &system) == nil && slices.Contains(remote, uint32(system.Type)) {
		return false
	}
	w.mu.Lock()
	k := w.startListening()
	if k != nil {
		k.trees = append(k.trees, t)
	}
	w.mu.Unlock()
	return k != nil && walk{tree: t, opened: func(dir *os.File) bool {
		w.mu.Lock() // for one folder only, so that changes elsewhere are reported meanwhile
		defer w.mu.Unlock()
		return k.watch(t, dir)
	}}.from(t.top)
}

func (w *Watcher) startListening() *inotify {
	if w.kernel != nil {
		return w.kernel
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil // each user may have only so many
	}
	w.kernel = &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), folders: map[int32]watched{}, buffer: make([]byte, 32<<10)}
	raw, _ := w.kernel.file.SyscallConn() // it is open
	go raw.Read(func(uintptr) bool {      //nolint:errcheck // it ends when the file is closed
		w.mu.Lock()
		defer w.mu.Unlock()
		for w.readKernel() {
			w.mu.Unlock() // for a Flush that waits
			w.mu.Lock()
		}
		return w.kernel == nil
	})
	return w.kernel
}

// stopListening leaves it to a child to close the file last. That takes the kernel tens of
// milliseconds, for which even this process's exit would wait.
func (w *Watcher) stopListening() {
	if w.kernel == nil {
		return
	}
	file := w.kernel.file
	w.kernel = nil
	holder := exec.Command("/bin/sh", "-c", "read -r _")
	holder.ExtraFiles = []*os.File{file}
	input, err := holder.StdinPipe()
	if err == nil {
		err = holder.Start()
	}
	go func() {
		if file.Close(); err == nil {
			input.Close()
			_ = holder.Wait()
		}
	}()
}

func (k *inotify) watch(t *tree, dir *os.File) bool {
	id, err := addWatch(k.fd, descriptorPath(int(dir.Fd())), events)
	if err == nil {
		k.folders[int32(id)] = watched{t, dir.Name()}
	}
	return err == nil
}

// readKernel reports the events that are waiting, and says whether there were any. It
// does not go on to later ones, which a busy program could supply for ever.
func (w *Watcher) readKernel() bool {
	k := w.kernel
	if k == nil {
		return false
	}
	waiting, _ := unix.IoctlGetInt(k.fd, unix.TIOCINQ)
	for left := waiting; left > 0; {
		n, err := unix.Read(k.fd, k.buffer)
		if err != nil {
			break
		}
		left -= n
		w.handle(k.buffer[:n])
	}
	return waiting > 0
}

func (w *Watcher) handle(queue []byte) {
	var c Changes
	for k := w.kernel; len(queue) >= unix.SizeofInotifyEvent; {
		id, mask := int32(binary.NativeEndian.Uint32(queue)), binary.NativeEndian.Uint32(queue[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(queue[12:])
		name := string(bytes.TrimRight(queue[unix.SizeofInotifyEvent:end], "\x00"))
		queue = queue[end:]
		switch folder, known := k.folders[id]; {
		case mask&unix.IN_Q_OVERFLOW != 0:
			for _, t := range slices.Clone(k.trees) {
				w.enter(t, t.top, &c)
			}
			c.Unknown = true
		case mask&unix.IN_IGNORED != 0:
			delete(k.folders, id)
		case known && name != "":
			path, isDir := folder.path+"/"+name, mask&unix.IN_ISDIR != 0
			if len(c.Paths) == 0 || c.Paths[len(c.Paths)-1] != path {
				c.Paths = append(c.Paths, path)
			}
			switch {
			case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
				if folder.visit(path, isDir) && isDir {
					w.enter(folder.tree, path, &c)
				}
			case mask&unix.IN_ATTRIB != 0 && isDir && folder.visit(path, true):
				w.enterIfNew(folder.tree, path, &c)
			}
		}
	}
	w.send(c)
}

// enter watches a folder that has appeared, and lists what is in it.
func (w *Watcher) enter(t *tree, path string, c *Changes) {
	k := w.kernel
	listed := func(dir *os.File, entry fs.DirEntry) { c.Paths = append(c.Paths, dir.Name()+"/"+entry.Name()) }
	if (walk{tree: t, opened: func(dir *os.File) bool { return k.watch(t, dir) }, found: listed, unlock: true}).from(path) {
		return
	}
	if i := slices.Index(k.trees, t); i >= 0 {
		k.trees, c.Unknown = slices.Delete(k.trees, i, i+1), true
		w.poll(t)
	}
}

// enterIfNew is enter for a folder whose mode may have kept it from being watched so far.
func (w *Watcher) enterIfNew(t *tree, path string, c *Changes) {
	k, known := w.kernel, len(w.kernel.folders)
	walk{tree: t, unlock: true, opened: func(dir *os.File) bool { k.watch(t, dir); return false }}.from(path)
	if len(k.folders) > known {
		w.enter(t, path, c)
	}
}

func chmod(parent int, name string, mode uint32) error {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod(descriptorPath(fd), mode)
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
