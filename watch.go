package agentbox

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/agentbox/agentbox/internal/wire"
)

// A FileEvent is one change in a watched folder.
type FileEvent struct {
	// Name is relative to that folder, and comes from the sandbox.
	Name string `json:"name"`
	// Kind is create, write, remove, rename or chmod. A move is a rename of the
	// old name and a create of the new one.
	Kind string `json:"kind"`
}

// A Watcher reports the changes in a folder.
type Watcher struct {
	call *wire.Call
	name string
}

// Watch reports the changes in a folder from now on, and if recursive in all
// those below it. It ends with ctx, or when the caller closes it.
func (r *Runner) Watch(ctx context.Context, name string, recursive bool) (*Watcher, error) {
	call, err := r.session().Open(ctx, wire.OpWatch, wire.Watch{Folder: r.file(name), Recursive: recursive})
	if err != nil {
		return nil, pathError("watch", name, err)
	}
	if err := call.Receive(nil); err != nil {
		call.Close()
		return nil, pathError("watch", name, err)
	}
	return &Watcher{call, name}, nil
}

// Next waits for the next change. What a new folder already holds when it is
// noticed may be reported twice.
// If changes were lost, it returns an error.
func (w *Watcher) Next() (FileEvent, error) {
	var event wire.FileEvent
	err := w.call.Receive(&event)
	if err == nil && (len(event.Name) > 8192 || !filepath.IsLocal(event.Name) ||
		!slices.Contains([]string{"create", "write", "remove", "rename", "chmod"}, event.Kind)) {
		return FileEvent{}, pathError("watch", w.name, fs.ErrInvalid)
	}
	return FileEvent(event), pathError("watch", w.name, err)
}

// Close ends the watch.
func (w *Watcher) Close() error { return w.call.Close() }
