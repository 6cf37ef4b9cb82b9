package apt

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"
	"golang.org/x/sync/errgroup"
)

const maxIndex = 512 << 20

// Update fetches and verifies the lists of the packages that system's
// distribution offers for arch, such as "amd64".
func (c *Client) Update(ctx context.Context, system *System, arch string) (*Index, error) {
	releases, err := c.releases(ctx, system)
	if err != nil {
		return nil, err
	}
	lists := make([][]*Package, len(releases))
	group, ctx := errgroup.WithContext(ctx)
	for i, r := range releases {
		group.Go(func() error {
			for _, component := range r.source.Components {
				text, err := c.list(ctx, r, component+"/binary-"+arch+"/Packages")
				if err != nil {
					return err
				}
				lists[i] = append(lists[i], parsePackages(text, &r.source)...)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	index := newIndex(slices.Concat(lists...))
	index.system, index.releases = system, releases
	return index, nil
}

// ErrNotOffered reports a mirror that lacks a release, or keys that do not know its signature.
var ErrNotOffered = errors.New("the release is not offered")

// Reach fetches and verifies only the Release files of system's sources.
func (c *Client) Reach(ctx context.Context, system *System) error {
	_, err := c.releases(ctx, system)
	status, _ := errors.AsType[statusError](err)
	if status == http.StatusNotFound || status == http.StatusForbidden || errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return fmt.Errorf("%w: %w", ErrNotOffered, err)
	}
	return err
}

// releases fetches the Release files of the distribution's own sources. It leaves out third
// parties' sources, so a broken one does no harm.
func (c *Client) releases(ctx context.Context, system *System) ([]*release, error) {
	all, errs := make([]*release, len(system.Sources)), make([]error, len(system.Sources))
	var wg sync.WaitGroup
	for i, source := range system.Sources {
		wg.Go(func() { all[i], errs[i] = c.release(ctx, system, source) })
	}
	wg.Wait()
	var own, others []*release
	for i, r := range all {
		switch {
		case errs[i] != nil && system.isSurelyOwn(system.Sources[i]):
			return nil, errs[i]
		case errs[i] != nil:
		case strings.EqualFold(r.get("Origin"), system.ID):
			own = append(own, r)
		default:
			others = append(others, r)
		}
	}
	if len(own) > 0 {
		return own, nil
	}
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	return others, nil // a company's mirror may put its own name in Origin
}

// list returns a list's text, or "" if the release has none by that name.
func (c *Client) list(ctx context.Context, r *release, name string) (string, error) {
	var failed error
	for _, suffix := range []string{".gz", ".xz", ""} { // gzip is larger, but several times as quick to read
		f, ok := r.lookup(name + suffix)
		if !ok {
			continue
		}
		cached, err := c.fetch(ctx, r.source.URL, f)
		if err != nil && r.get("Acquire-By-Hash") == "yes" { // the mirror may be in the middle of an update
			f.name = path.Join(path.Dir(f.name), "by-hash/SHA256", f.sha256)
			if _, again := c.fetch(ctx, r.source.URL, f); again == nil {
				err = nil
			}
		}
		if err == nil {
			plain, _ := r.lookup(name)
			return readList(cached, plain.size)
		}
		failed = cmp.Or(failed, err)
	}
	return "", failed
}

func readList(path string, sizeHint int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	plain, err := decompress(f)
	if err != nil {
		return "", fmt.Errorf("read package list: %w", err)
	}
	defer plain.Close()
	var text strings.Builder
	text.Grow(int(min(max(sizeHint, 0), maxIndex)))
	if n, err := io.Copy(&text, io.LimitReader(plain, maxIndex+1)); err != nil {
		return "", fmt.Errorf("read package list: %w", err)
	} else if n > maxIndex {
		return "", fmt.Errorf("read package list: larger than %d MiB", maxIndex>>20)
	}
	return text.String(), nil
}

// decompress detects the format of r from its first bytes.
func decompress(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(r, 64<<10)
	magic, err := buffered.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		return gzip.NewReader(buffered)
	case bytes.Equal(magic, []byte("\xfd7zX")):
		plain, err := xz.NewReader(buffered, 0)
		return io.NopCloser(plain), err
	case bytes.Equal(magic, []byte("\x28\xb5\x2f\xfd")):
		plain, err := zstd.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return io.NopCloser(buffered), nil
}
