//go:build linux

// Package files serves the file operations, each confined to the folder that
// its request names.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/agentbox/agentbox/internal/guest/account"
	"github.com/agentbox/agentbox/internal/sys/archive"
	"github.com/agentbox/agentbox/internal/wire"
)

// As runs do with the rights over files that user has.
type As func(user string, do func() error) error

// An operation works on name, which is inside root.
type operation func(call *wire.Call, root *os.Root, name string, mode fs.FileMode) error

// Handlers serve the file operations. Owners is nil where the kernel keeps them.
func Handlers(as As, owners Owners, given *account.Given) wire.Handlers {
	handlers := wire.Handlers{wire.OpChanges: func(_ context.Context, call *wire.Call) error {
		return as(wire.Root, func() error { return changes(call, owners, given) })
	}, wire.OpMakeDir: wire.Unary(func(_ context.Context, file wire.File) (struct{}, error) {
		return struct{}{}, as.makeDir(file, owners)
	}), wire.OpMove: wire.Unary(as.move), wire.OpWatch: as.watch}
	for op, do := range map[wire.Op]operation{
		wire.OpRead: read, wire.OpWrite: write, wire.OpStat: stat, wire.OpList: list,
		wire.OpRemove: remove, wire.OpPack: pack, wire.OpUnpack: unpack,
	} {
		handlers[op] = func(_ context.Context, call *wire.Call) error {
			var file wire.File
			if err := call.Receive(&file); err != nil {
				return err
			}
			return as.in(file, op != wire.OpStat && op != wire.OpRemove, func(root *os.Root, name string) error {
				if op == wire.OpWrite || op == wire.OpUnpack {
					return acknowledge(call, claim(owners, file, name, func() error { return do(call, root, name, file.Mode.Perm()) }))
				}
				return do(call, root, name, file.Mode.Perm())
			})
		}
	}
	return handlers
}

// open returns a request's root, and its path relative to that.
func open(file wire.File, follow bool) (*os.Root, string, error) {
	name := file.Path
	if file.Root == "/" {
		// Nothing is outside, but an os.Root would refuse every absolute link.
		name = resolve(path.Join("/", name), follow)
	}
	if path.IsAbs(name) {
		var inside bool
		if name, inside = strings.CutPrefix(path.Clean(name)+"/", strings.TrimSuffix(file.Root, "/")+"/"); !inside {
			return nil, "", wire.ErrOutside
		}
		name = strings.TrimSuffix(name, "/")
	}
	if name == "" {
		name = "."
	}
	if rootsLeak() && !strings.HasPrefix(resolve(path.Join(file.Root, name), follow)+"/", strings.TrimSuffix(resolve(file.Root, true), "/")+"/") {
		return nil, "", wire.ErrOutside
	}
	root, err := os.OpenRoot(file.Root)
	if err == nil && file.Exact && !isExactly(root, file.Root) {
		root.Close()
		return nil, "", wire.ErrOutside
	}
	return root, name, err
}

// rootsLeak reports whether the kernel follows a link to a folder when told not
// to, as older releases of gVisor do. An os.Root then confines nothing.
var rootsLeak = sync.OnceValue(func() bool {
	link, err := os.OpenFile("/dev/fd", syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	link.Close()
	return err == nil
})

// isExactly reports whether root is the folder that name is, rather than one that it links to.
func isExactly(root *os.Root, name string) bool {
	opened, err := root.Stat(".")
	named, err2 := os.Lstat(name)
	return err == nil && err2 == nil && os.SameFile(opened, named)
}

// resolve follows the links in as much of name as exists, and in its last part only if asked to.
func resolve(name string, last bool) string {
	if resolved, err := filepath.EvalSymlinks(name); name == "/" || last && err == nil {
		return resolved
	}
	return path.Join(resolve(path.Dir(name), true), path.Base(name))
}

// explain gives an error the cause that the host can test for, without the
// path, which the host knows.
func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, archive.ErrEscapes), strings.Contains(err.Error(), "path escapes from parent"): // os does not export its error
		return wire.ErrOutside
	case errors.Is(err, syscall.EROFS):
		return wire.ErrReadOnly
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, fs.ErrPermission) {
		return inner.Err
	}
	return err
}

func read(call *wire.Call, root *os.Root, name string, _ fs.FileMode) error {
	file, err := archive.OpenRegular(root, name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := call.Send(describe(root, name, info)); err != nil {
		return err
	}
	return call.SendData(func(w io.Writer) error {
		_, err := io.Copy(w, struct{ io.Reader }{file})
		return err
	})
}

func write(call *wire.Call, root *os.Root, name string, mode fs.FileMode) error {
	if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
		return err
	}
	return archive.Overwrite(root, name, call.Reader(), mode)
}

func stat(call *wire.Call, root *os.Root, name string, _ fs.FileMode) error {
	info, err := root.Lstat(name)
	if err != nil {
		return err
	}
	return call.Send(describe(root, name, info))
}

func list(call *wire.Call, root *os.Root, name string, _ fs.FileMode) error {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		entries, err := dir.Readdir(1024)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		batch := make([]wire.FileInfo, len(entries))
		for i, entry := range entries {
			batch[i] = describe(root, path.Join(name, entry.Name()), entry)
		}
		if err := call.Send(batch); err != nil || len(batch) == 0 {
			return err
		}
	}
}

func remove(call *wire.Call, root *os.Root, name string, _ fs.FileMode) error {
	if path.Clean(name) == "." {
		return fmt.Errorf("the folder itself cannot be removed: %w", fs.ErrInvalid)
	}
	return acknowledge(call, root.RemoveAll(name))
}

func pack(call *wire.Call, root *os.Root, name string, _ fs.FileMode) error {
	return call.SendData(func(w io.Writer) error { return archive.Pack(w, root, name) })
}

func unpack(call *wire.Call, root *os.Root, name string, _ fs.FileMode) error {
	if err := root.MkdirAll(name, 0o755); err != nil {
		return err
	}
	dir, err := root.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	content := call.Reader()
	if err = archive.Unpack(dir, content); err == nil {
		_, err = io.Copy(io.Discard, content) // an archive may be padded
	}
	return err
}

func acknowledge(call *wire.Call, err error) error {
	if err != nil {
		return err
	}
	return call.Send(struct{}{})
}

func describe(root *os.Root, name string, info fs.FileInfo) wire.FileInfo {
	var link string
	if info.Mode()&fs.ModeSymlink != 0 {
		link, _ = root.Readlink(name)
	}
	return wire.FileInfo{Name: info.Name(), Size: info.Size(), Mode: info.Mode(), Modified: info.ModTime(), Link: link}
}
