package e2b

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/http"
	"path"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
)

const (
	maxEntries = 100_000 // of a listing, and of an upload
	maxUpload  = 16 << 30
)

func (c *call) download() error {
	name := c.abs(c.r.URL.Query().Get("path"))
	file, err := c.runner().Open(c.ctx(), name)
	if err != nil {
		return err
	}
	defer file.Close()
	// A sandbox's file must never be a page of the server's origin.
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	if _, err := io.Copy(c.w, file); err != nil {
		panic(http.ErrAbortHandler) // cut the connection, so that the caller sees that the file is incomplete
	}
	return nil
}

func (c *call) upload() (err error) {
	body, named := c.r.Body, c.r.URL.Query().Get("path")
	if c.r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return fault.Inputf("read the upload: %w", err)
		}
	}
	body = http.MaxBytesReader(c.w, body, maxUpload)
	written := []object{}
	write := func(name string, content io.Reader) error {
		if name == "" || len(written) == maxEntries {
			return fault.Inputf("upload: want a path for each file, and at most %d files", maxEntries)
		}
		name = c.abs(name)
		written = append(written, object{"name": path.Base(name), "type": "file", "path": name})
		return c.runner().Write(c.ctx(), name, content, 0o644)
	}
	if kind, params, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind != "multipart/form-data" {
		err = write(named, body)
	} else {
		err = eachFile(multipart.NewReader(body, params["boundary"]), func(name string, content io.Reader) error {
			return write(cmp.Or(named, name), content)
		})
	}
	if err != nil {
		return err
	}
	return answer(c.w, http.StatusOK, written)
}

func eachFile(form *multipart.Reader, use func(name string, content io.Reader) error) error {
	for {
		part, err := form.NextPart()
		if err == io.EOF { // a form that was cut short wraps it
			return nil
		} else if err != nil {
			return fault.Inputf("read the upload: %w", err)
		}
		// Part.FileName would drop the folders.
		if _, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition")); params["name"] == "file" {
			if err := use(params["filename"], part); err != nil {
				return err
			}
		}
	}
}

// A fileRequest is any request of the filesystem service.
type fileRequest struct {
	Path, Source, Destination, WatcherID string
	Depth                                uint32
	Recursive                            bool
}

func entry(name string, info agentbox.FileInfo) object {
	e := object{
		"name": path.Base(name), "path": name, "type": "FILE_TYPE_FILE", "size": info.Size,
		"mode": uint32(info.Mode.Perm()), "permissions": info.Mode.String(), "modifiedTime": info.Modified.UTC(),
	}
	if info.Mode.IsDir() {
		e["type"] = "FILE_TYPE_DIRECTORY"
	} else if info.Mode&fs.ModeSymlink != 0 {
		e["type"], e["symlinkTarget"] = "FILE_TYPE_SYMLINK", info.Link
	}
	return e
}

func (c *call) stat(request fileRequest) (object, error) {
	name := c.abs(request.Path)
	info, err := c.runner().Stat(c.ctx(), name)
	return object{"entry": entry(name, info)}, err
}

func (c *call) makeDir(request fileRequest) (object, error) {
	if err := c.runner().MakeDir(c.ctx(), c.abs(request.Path)); err != nil {
		return nil, err
	}
	return c.stat(request)
}

func (c *call) move(request fileRequest) (object, error) {
	from, to := c.abs(request.Source), c.abs(request.Destination)
	err := c.runner().Move(c.ctx(), from, to)
	if errors.Is(err, errors.ErrUnsupported) {
		_, err = c.runner().Output(c.ctx(), "mv", "-T", from, to)
	}
	if err != nil {
		return nil, err
	}
	return c.stat(fileRequest{Path: to})
}

func (c *call) remove(request fileRequest) (object, error) {
	if request.Path == "" {
		return nil, fault.Inputf("remove: the path is empty")
	}
	return object{}, c.runner().Remove(c.ctx(), c.abs(request.Path))
}

func (c *call) listDir(request fileRequest) (object, error) {
	entries, size := []object{}, 0
	var walk func(dir string, depth uint32) error
	walk = func(dir string, depth uint32) error {
		infos, err := c.runner().List(c.ctx(), dir)
		for _, info := range infos {
			name := path.Join(dir, info.Name)
			if size += len(name) + len(info.Link); len(entries) == maxEntries || size > maxEntries*256 {
				return fault.Inputf("list: it is over the limit of %d entries: ask for less depth", maxEntries)
			}
			if entries = append(entries, entry(name, info)); depth > 1 && info.Mode.IsDir() {
				if err := walk(name, depth-1); err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
					return err
				}
			}
		}
		return err
	}
	err := walk(c.abs(request.Path), request.Depth)
	return object{"entries": entries}, err
}
