package hide

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/private"
	"github.com/agentbox/agentbox/internal/sandbox/workspace"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/fspath"
	"github.com/agentbox/agentbox/internal/sys/removeall"
	"github.com/agentbox/agentbox/internal/wire"
)

// longAgo is an empty stand-in's time, so that make takes it for out of date.
var longAgo = time.Date(1980, time.January, 2, 0, 0, 0, 0, time.UTC)

// StandIns are the private files and folders that one sandbox sees in the place of the
// host's. They last from boot to boot. The methods are safe for concurrent use.
type StandIns struct {
	files, records string // folders; a stand-in has the same name in both
	access         agentbox.Access
	mu             sync.Mutex
}

// A record is what the host knows of one stand-in.
type record struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	// ID names the lasting copy of what was written.
	ID   string `json:"id"`
	Copy bool   `json:"copy,omitempty"`
	// Start is its content as it was made, and Told as the user last heard of it.
	Start content `json:"start,omitempty"`
	Told  content `json:"told,omitempty"`
}

// OpenStandIns returns those that are kept in dir, which it makes if need be.
func OpenStandIns(dir string, readOnly bool) (*StandIns, error) {
	s := &StandIns{files: filepath.Join(dir, "files"), records: filepath.Join(dir, "records"), access: agentbox.ReadWrite}
	if readOnly {
		s.access = agentbox.ReadOnly
	}
	for _, dir := range []string{s.files, s.records} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("make the folder for stand-ins: %w", err)
		}
	}
	return s, nil
}

// Mount returns what Cover needs mounted from the start. It is read-only, so that the
// sandbox cannot put a link in a stand-in's place.
func (s *StandIns) Mount() agentbox.Mount {
	return agentbox.Mount{Source: s.files, Target: wire.StandIns + "/" + shortHash(s.files), Access: agentbox.ReadOnly}
}

func shortHash(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }

// Empty returns a mount that covers path with a file or a folder, which is empty until the sandbox writes to it.
// The error matches [fs.ErrNotExist] if the path has gone.
func (s *StandIns) Empty(path string) (agentbox.Mount, error) { return s.mount(path, false) }

// Copy returns a mount that covers the folder path with a copy of it, which is empty if there is no such folder.
// The copy is made again unless the sandbox has changed it, so the sandbox must not be running.
func (s *StandIns) Copy(path string) (agentbox.Mount, error) { return s.mount(path, true) }

func (s *StandIns) mount(path string, copied bool) (agentbox.Mount, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, err := s.prepare(path, copied)
	if err == nil {
		// In a container the agent has the ids of the folder's owner.
		err = giveTo(filepath.Join(s.files, name), filepath.Dir(path))
	}
	if err != nil {
		return agentbox.Mount{}, fmt.Errorf("make a stand-in for %s: %w", printableName(path), err)
	}
	return agentbox.Mount{Source: filepath.Join(s.files, name), Target: workspace.Target(path), Access: s.access}, nil
}

// Cover puts path's stand-in on the targets, where the running sandbox sees that path: its copy if it has one, and else an
// empty one. A path that has gone or is a link needs none. The error matches [errors.ErrUnsupported] where the guest cannot mount.
func (s *StandIns) Cover(ctx context.Context, lease *agentbox.Lease, path string, targets ...string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind, name := fspath.Kind(path), nameOf(path, "copy")
	if kind == fs.ModeIrregular || kind == fs.ModeSymlink {
		return nil
	}
	if !kind.IsDir() || !exists(filepath.Join(s.files, name)) {
		if name, err = s.prepare(path, false); isGone(err) {
			return nil
		}
	}
	if err == nil {
		// The guest reaches it through Mount, where only that folder's owner is the sandbox's user.
		err = giveTo(filepath.Join(s.files, name), s.files)
	}
	for _, target := range targets {
		if err == nil {
			err = private.Of(lease).Cover(ctx, wire.Cover{Folder: shortHash(s.files), Name: name, Target: target, ReadOnly: s.access == agentbox.ReadOnly})
		}
	}
	if err != nil {
		return fmt.Errorf("hide %s in the running sandbox: %w", printableName(path), err)
	}
	return nil
}

func nameOf(path, kind string) string { return shortHash(path) + "-" + kind }

// prepare makes a path's stand-in unless the sandbox has written to the one that there is, and returns its name.
func (s *StandIns) prepare(path string, copied bool) (name string, err error) {
	kind, mode := "file", fs.FileMode(0o600)
	info, err := os.Lstat(path)
	switch {
	case err == nil && info.Mode().Type() == fs.ModeSymlink:
		return "", errors.New("it is a link")
	case err == nil && copied && !info.IsDir():
		return "", errors.New("it is not a folder")
	case err != nil && (!copied || !isGone(err)):
		return "", err
	case copied:
		kind, mode = "copy", 0o755
	case info.IsDir():
		kind = "folder"
	}
	if err == nil {
		mode = info.Mode().Perm()
	}
	name = nameOf(path, kind)
	place := filepath.Join(s.files, name)
	r, err := s.load(name)
	if err != nil {
		return "", err
	}
	if exists(place) {
		if !copied {
			return name, nil
		}
		if now, err := s.read(name); err != nil || !maps.Equal(now, r.Start) {
			return name, err
		}
	}
	r = record{Version: 1, Path: path, ID: newID(), Copy: copied}
	// A stand-in that exists is whole: it is made under another name.
	draft := place + ".new"
	if err := removeall.Tree(draft); err != nil {
		return "", err
	}
	if err := makeEmpty(draft, kind != "file", mode); err != nil {
		return "", err
	}
	if copied && info != nil {
		if r.Start, err = s.fill(name+".new", path); err != nil {
			return "", err
		}
		r.Told = r.Start
	}
	if err := removeall.Tree(place); err != nil {
		return "", err
	}
	if err := s.store(name, r); err != nil {
		return "", err
	}
	return name, os.Rename(draft, place)
}

func newID() string { return strings.ToLower(rand.Text()[:10]) }

func makeEmpty(path string, isDir bool, mode fs.FileMode) (err error) {
	if isDir {
		err, mode = os.Mkdir(path, 0o700), mode|0o700
	} else {
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return err
	}
	if err := os.Chmod(path, mode); err != nil {
		return err
	}
	return os.Chtimes(path, longAgo, longAgo)
}

// fill copies the host's folder at path into a stand-in, and returns what that then holds.
func (s *StandIns) fill(name, path string) (content, error) {
	from, err := openExactly(path)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	to, err := os.OpenRoot(filepath.Join(s.files, name))
	if err != nil {
		return nil, err
	}
	defer to.Close()
	budget := int64(maxKeptBytes)
	err = walk(from, ".", func(file string, info fs.FileInfo) error {
		if info.IsDir() {
			return to.MkdirAll(file, 0o755)
		}
		return copyFile(from, file, to, file, info.Mode().Perm(), &budget)
	})
	if err != nil {
		return nil, err
	}
	return s.read(name)
}

// openExactly opens a folder whose path has no link in it.
func openExactly(dir string) (*os.Root, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	resolved, _ := filepath.EvalSymlinks(dir)
	if named, _ := os.Lstat(dir); err != nil || resolved != dir || !os.SameFile(opened, named) {
		root.Close()
		return nil, errors.New("it is behind a link")
	}
	return root, nil
}

// giveTo gives a stand-in to the owner of like, or of the nearest folder above that exists. Only root has to.
func giveTo(standIn, like string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	for !exists(like) {
		like = filepath.Dir(like)
	}
	want, err := os.Lstat(like)
	if err != nil {
		return err
	}
	has, err := os.Lstat(standIn)
	if err != nil {
		return err
	}
	owner, old := want.Sys().(*syscall.Stat_t), has.Sys().(*syscall.Stat_t)
	if owner.Uid == old.Uid && owner.Gid == old.Gid {
		return nil
	}
	if !has.IsDir() {
		return os.Lchown(standIn, int(owner.Uid), int(owner.Gid))
	}
	root, err := os.OpenRoot(standIn)
	if err != nil {
		return err
	}
	defer root.Close()
	err = walk(root, ".", func(name string, _ fs.FileInfo) error { return root.Lchown(name, int(owner.Uid), int(owner.Gid)) })
	if errors.Is(err, errTooMuch) {
		return nil
	}
	return err
}

// load returns a stand-in's record, which is zero if a power cut has taken it.
func (s *StandIns) load(name string) (r record, _ error) {
	data, err := os.ReadFile(filepath.Join(s.records, name+".json"))
	if err != nil && !isGone(err) {
		return r, err
	}
	if err := json.Unmarshal(data, &r); r.Version > 1 {
		return r, fmt.Errorf("read the record of a stand-in: %w", fault.ErrNewer)
	} else if err != nil {
		return record{Version: 1, Path: name, ID: newID()}, nil //nolint:nilerr // then all that it holds counts as written
	}
	return r, nil
}

func (s *StandIns) store(name string, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfile.WriteUnsynced(filepath.Join(s.records, name+".json"), data, 0o600)
}
