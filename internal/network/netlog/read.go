package netlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"
)

// A Reader follows one sandbox's log.
type Reader struct {
	path   string
	file   fs.FileInfo // the file that offset refers to
	offset int64
}

// Reader returns a reader that starts with the oldest entry.
func (d Dir) Reader(sandbox string) *Reader { return &Reader{path: d.path(sandbox)} }

// SkipBefore skips the whole log if nothing has been written to it since that time.
func (r *Reader) SkipBefore(since time.Time) {
	// A file's time lags the clock by up to a tick.
	if info, err := os.Stat(r.path); err == nil && since.Sub(info.ModTime()) > 20*time.Millisecond {
		r.file, r.offset = info, info.Size()
	}
}

// Next returns the entries that were written since the last call.
func (r *Reader) Next() ([]Entry, error) {
	var entries []Entry
	paths := []string{r.path + older, r.path}
	if info, err := os.Stat(r.path); err == nil && os.SameFile(info, r.file) {
		if paths = paths[1:]; info.Size() == r.offset {
			return nil, nil
		}
	}
	for _, path := range paths {
		text, err := r.readNew(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range bytes.Lines(text) {
			if e := (Entry{}); json.Unmarshal(line, &e) == nil && e.Version == version {
				entries = append(entries, e)
			}
		}
	}
	return entries, nil
}

// readNew returns the complete lines of a file that the reader has not seen yet.
func (r *Reader) readNew(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !os.SameFile(info, r.file) {
		r.file, r.offset = info, 0
	}
	text, err := io.ReadAll(io.NewSectionReader(f, r.offset, 2*maxFile))
	text = text[:bytes.LastIndexByte(text, '\n')+1]
	r.offset += int64(len(text))
	return text, err
}
