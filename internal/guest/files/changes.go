//go:build linux

package files

import (
	"archive/tar"
	"cmp"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/wire"
)

// A stamp differs whenever its file has been changed or replaced.
type stamp struct {
	changed, modified syscall.Timespec
	size              int64
	mode              uint32
}

func stampOf(info fs.FileInfo) stamp {
	s := info.Sys().(*syscall.Stat_t)
	return stamp{s.Ctim, s.Mtim, s.Size, s.Mode}
}

// changes serves wire.OpChanges. It compares two walks rather than reading an
// overlay's upper folder, so that it works on every provider.
func changes(call *wire.Call, owners Owners, given *account.Given) error {
	defer given.Record()()
	root, err := os.OpenRoot("/")
	if err != nil {
		return err
	}
	defer root.Close()
	before := map[string]stamp{}
	var request wire.Changes
	if err := call.Receive(&request); err != nil {
		return err
	}
	except := cmp.Or(request.Except, "/tmp")
	if err := walkImage(root, except, func(_ *os.Root, name string, info fs.FileInfo) error {
		before[name] = stampOf(info)
		return nil
	}); err != nil {
		return err
	}
	if err := acknowledge(call, nil); err != nil {
		return err
	}
	if err := call.Receive(nil); err != nil {
		return err
	}
	return call.SendData(func(w io.Writer) error { return writeLayer(w, root, except, before, newLayerOwners(owners, given)) })
}

// A folder is one that is written only if something below it has changed.
type folder struct {
	name string
	info fs.FileInfo
}

func writeLayer(w io.Writer, root *os.Root, except string, before map[string]stamp, owners *layerOwners) error {
	layer := archive.NewWriter(w)
	layer.Amend = amender(owners)
	var pending []folder
	folders := map[string]bool{".": true}
	if err := walkImage(root, except, func(parent *os.Root, name string, info fs.FileInfo) error {
		pending = slices.DeleteFunc(pending, func(f folder) bool { return !strings.HasPrefix(name, f.name+"/") })
		old, existed := before[name]
		delete(before, name)
		if info.IsDir() {
			folders[name] = true
		}
		if existed && old == stampOf(info) {
			if info.IsDir() {
				pending = append(pending, folder{name, info})
			}
			return nil
		}
		for _, f := range pending {
			if err := layer.Add(root, f.name, f.name, f.info); err != nil {
				return err
			}
		}
		pending = nil
		return layer.Add(parent, info.Name(), name, info)
	}); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if dir := path.Dir(name); folders[dir] {
			if err := layer.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: path.Join(dir, ".wh."+path.Base(name))}); err != nil {
				return err
			}
		}
	}
	return layer.Close()
}

// amender keeps hard links and owners.
func amender(owners *layerOwners) func(*tar.Header, fs.FileInfo) {
	firstName := map[[2]uint64]string{}
	return func(header *tar.Header, info fs.FileInfo) {
		s := info.Sys().(*syscall.Stat_t)
		header.Uid, header.Gid = owners.of(path.Join("/", header.Name), info)
		if header.Typeflag != tar.TypeReg || s.Nlink < 2 {
			return
		}
		if first, ok := firstName[[2]uint64{s.Dev, s.Ino}]; ok {
			header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		} else {
			firstName[[2]uint64{s.Dev, s.Ino}] = header.Name
		}
	}
}

// walkImage walks the root file system, without the folder except and without other mounts.
func walkImage(root *os.Root, except string, visit archive.Visitor) error {
	top, err := root.Stat(".")
	if err != nil {
		return err
	}
	return archive.Walk(root, func(parent *os.Root, name string, info fs.FileInfo) error {
		var status unix.Statx_t
		_ = unix.Statx(unix.AT_FDCWD, "/"+name, unix.AT_SYMLINK_NOFOLLOW, 0, &status) // where it fails, the device tells
		elsewhere := info.IsDir() && info.Sys().(*syscall.Stat_t).Dev != top.Sys().(*syscall.Stat_t).Dev
		if "/"+name == except || elsewhere || status.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			return fs.SkipDir
		}
		return visit(parent, name, info)
	})
}
