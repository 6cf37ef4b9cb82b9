package localstate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentbox/agentbox/internal/backend/owners"
)

func (d Dir) sizeCache() string { return filepath.Join(string(d), "size") }

// ForgetSize is for each boot of a kept sandbox. It alone creates the cache, so
// that measuring never adds a file to a folder that is being removed.
func (d Dir) ForgetSize() { _ = os.WriteFile(d.sizeCache(), nil, 0o600) } // without it, Size is only slower

// Size returns the bytes that the sandbox's files take, or 0 if there are none.
// Those of a stopped sandbox are measured once.
func (d Dir) Size(ctx context.Context, program string) (bytes int64, err error) {
	var stopped int64 // when the record was stored, which every boot and stop does
	if record, err := os.Stat(d.record()); err == nil && !d.Running() {
		stopped = record.ModTime().UnixNano()
	}
	cached, _ := os.ReadFile(d.sizeCache())
	var cachedAt int64
	if _, err := fmt.Sscanf(string(cached), "%d %d;", &cachedAt, &bytes); err == nil && cachedAt == stopped {
		return bytes, nil
	}
	if bytes, err = owners.Size(ctx, d.Helper(program), d.Files()); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil || stopped == 0 {
		return bytes, err
	}
	if cache, err := os.OpenFile(d.sizeCache(), os.O_WRONLY|os.O_TRUNC, 0); err == nil {
		fmt.Fprintf(cache, "%d %d;", stopped, bytes)
		cache.Close()
	}
	return bytes, nil
}
