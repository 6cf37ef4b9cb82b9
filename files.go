package agentbox

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox/internal/wire"
)

const (
	maxReadFile = 256 << 20
	maxListing  = 1_000_000
	maxNames    = 64 << 20 // bytes in a listing's names and links
)

// FileInfo describes a file, or a symbolic link itself. Its name comes from the
// sandbox and may hold any character but a slash.
type FileInfo struct {
	Name     string      `json:"name"`
	Size     int64       `json:"size"`
	Mode     fs.FileMode `json:"mode"`
	Modified time.Time   `json:"modified"`
	Link     string      `json:"link,omitempty"` // where a symbolic link leads
}

// Open returns the content of a regular file as a stream, which the caller must close.
func (r *Runner) Open(ctx context.Context, name string) (io.ReadCloser, error) {
	call, err := r.session().Open(ctx, wire.OpRead, r.file(name))
	if err != nil {
		return nil, pathError("read", name, err)
	}
	if err := call.Receive(nil); err != nil {
		call.Close()
		return nil, pathError("read", name, err)
	}
	return struct {
		io.Reader
		io.Closer
	}{call.Reader(), call}, nil
}

// ReadFile returns the content of a regular file of at most 256 MiB.
func (r *Runner) ReadFile(ctx context.Context, name string) ([]byte, error) {
	file, err := r.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxReadFile+1))
	if len(data) > maxReadFile {
		return nil, pathError("read", name, fmt.Errorf("over the limit of %d MiB: use Open", maxReadFile>>20))
	}
	return data, pathError("read", name, err)
}

// Write stores content in a file, making the folders above it. A new file gets perm,
// and an old one keeps its mode and owner. If the write fails or is interrupted, the
// old content stays.
func (r *Runner) Write(ctx context.Context, name string, content io.Reader, perm fs.FileMode) error {
	file := r.file(name)
	file.Mode = perm
	return pathError("write", name, r.upload(ctx, wire.OpWrite, file, content))
}

// WriteFile is Write of data.
func (r *Runner) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode) error {
	return r.Write(ctx, name, bytes.NewReader(data), perm)
}

// Stat describes a file, without following it if it is a link.
func (r *Runner) Stat(ctx context.Context, name string) (FileInfo, error) {
	var info wire.FileInfo
	err := r.session().Do(ctx, wire.OpStat, r.file(name), &info)
	return FileInfo(info), pathError("stat", name, err)
}

// List describes the entries of a folder, sorted by name.
func (r *Runner) List(ctx context.Context, name string) ([]FileInfo, error) {
	call, err := r.session().Open(ctx, wire.OpList, r.file(name))
	if err != nil {
		return nil, pathError("list", name, err)
	}
	defer call.Close()
	var entries []FileInfo
	for names := 0; len(entries) <= maxListing && names <= maxNames; {
		var batch []wire.FileInfo
		if err := call.Receive(&batch); err != nil {
			return nil, pathError("list", name, err)
		}
		if slices.ContainsFunc(batch, misnamed) {
			return nil, pathError("list", name, fs.ErrInvalid)
		}
		if len(batch) == 0 {
			slices.SortFunc(entries, func(a, b FileInfo) int { return strings.Compare(a.Name, b.Name) })
			return entries, nil
		}
		for _, entry := range batch {
			entries = append(entries, FileInfo(entry))
			names += len(entry.Name) + len(entry.Link)
		}
	}
	return nil, pathError("list", name, fmt.Errorf("over the limit of %d entries or %d MiB of names", maxListing, maxNames>>20))
}

func misnamed(f wire.FileInfo) bool {
	return f.Name == "" || f.Name == "." || f.Name == ".." || len(f.Name) > 1024 || strings.Contains(f.Name, "/")
}

// MakeDir makes a folder and those above it. If the name is taken, the error is [fs.ErrExist].
func (r *Runner) MakeDir(ctx context.Context, name string) error {
	return pathError("make folder", name, r.session().Do(ctx, wire.OpMakeDir, r.file(name), nil))
}

// Move renames a file or a folder in one step, making the folders above its new
// name. Between file systems, the error is [errors.ErrUnsupported].
func (r *Runner) Move(ctx context.Context, from, to string) error {
	return pathError("move", from, r.session().Do(ctx, wire.OpMove, wire.Move{From: r.file(from), To: r.file(to)}, nil))
}

// Remove deletes a file, or a folder and all that it holds. It is no error if
// there is none.
func (r *Runner) Remove(ctx context.Context, name string) error {
	return pathError("remove", name, r.session().Do(ctx, wire.OpRemove, r.file(name), nil))
}

// Pack writes a tar archive to w: of what a folder holds, or of one file under
// its base name. The archive comes from the sandbox, so unpack it with suspicion.
func (r *Runner) Pack(ctx context.Context, name string, w io.Writer) error {
	call, err := r.session().Open(ctx, wire.OpPack, r.file(name))
	if err == nil {
		defer call.Close()
		_, err = io.Copy(w, call.Reader())
	}
	return pathError("pack", name, err)
}

// Unpack extracts a tar archive's files, folders and links into a folder, which
// it makes if need be. If that fails, each file has either its old content or its new.
func (r *Runner) Unpack(ctx context.Context, dir string, archive io.Reader) error {
	return pathError("unpack into", dir, r.upload(ctx, wire.OpUnpack, r.file(dir), archive))
}

func (r *Runner) upload(ctx context.Context, op wire.Op, file wire.File, content io.Reader) error {
	call, err := r.session().Open(ctx, op, file)
	if err != nil {
		return err
	}
	defer call.Close()
	return call.Upload(content)
}

func (r *Runner) file(name string) wire.File {
	return wire.File{Root: r.dir, Exact: r.exact, Path: name, User: string(r.user)}
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
