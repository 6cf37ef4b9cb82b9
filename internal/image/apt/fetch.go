package apt

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/backoff"
)

const (
	parallel    = 8
	attempts    = 3
	maxSilence  = time.Minute
	maxDownload = 4 << 30
)

// A Client fetches from archives the way the host's apt would.
type Client struct {
	settings Settings
	cache    string
	http     *http.Client
}

// NewClient returns a client that keeps what it has verified in the existing
// folder cache, which other clients may be using.
func NewClient(settings Settings, cache string) *Client {
	return &Client{settings, cache, &http.Client{Transport: &transport{settings: settings, hosts: map[string]*http.Transport{}}}}
}

// Close closes the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Download returns the path of each package's .deb. It calls progress with the number of bytes
// downloaded so far.
func (c *Client) Download(ctx context.Context, packages []*Package, progress func(done, total int64)) ([]string, error) {
	var (
		mu          sync.Mutex
		done, total int64
		paths       = make([]string, len(packages))
	)
	for _, p := range packages {
		total += p.file().size
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, p := range packages {
		group.Go(func() (err error) {
			if paths[i], err = c.fetch(ctx, p.source.URL, p.file()); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			done += p.file().size
			progress(done, total)
			return nil
		})
	}
	return paths, group.Wait()
}

// A file is a file of an archive, as a signed index describes it.
type file struct {
	name   string
	sha256 string
	size   int64
}

// fetch returns the path of f in the cache, first downloading it if need be.
func (c *Client) fetch(ctx context.Context, archive *url.URL, f file) (string, error) {
	if sum, err := hex.DecodeString(f.sha256); err != nil || len(sum) != sha256.Size || f.size > maxDownload || !fs.ValidPath(f.name) {
		return "", fmt.Errorf("download %.200q: the index gives it no valid name, size and SHA-256", f.name)
	}
	path := filepath.Join(c.cache, f.sha256)
	if cached, err := os.Open(path); err == nil {
		defer cached.Close()
		if f.copy(io.Discard, cached) == nil {
			return path, os.Chtimes(path, time.Time{}, time.Now())
		}
	}
	return path, c.get(ctx, archive.JoinPath(f.name), func(body io.Reader) error {
		partial, err := os.CreateTemp(c.cache, "partial-")
		if err != nil {
			return err
		}
		defer os.Remove(partial.Name())
		if err := errors.Join(f.copy(partial, body), partial.Close()); err != nil {
			return err
		}
		return os.Rename(partial.Name(), path)
	})
}

var errChecksum = errors.New("its SHA-256 is not the one the archive signed")

func (f file) copy(w io.Writer, r io.Reader) error {
	hash := sha256.New()
	if _, err := io.Copy(io.MultiWriter(w, hash), io.LimitReader(r, f.size+1)); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != f.sha256 {
		return errChecksum
	}
	return nil
}

type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the mirror answered %d %s", int(e), http.StatusText(int(e)))
}

// get passes the body at u to read, and tries again after a failure that may pass.
func (c *Client) get(ctx context.Context, u *url.URL, read func(io.Reader) error) error {
	pauses := backoff.New(200*time.Millisecond, time.Second)
	for attempt := 1; ; attempt++ {
		err := c.try(ctx, u, read)
		if err == nil {
			return nil
		}
		status, _ := errors.AsType[statusError](err)
		permanent := errors.Is(err, errChecksum) || status/100 == 4 && status != http.StatusTooManyRequests
		if permanent || attempt == attempts || pauses.Wait(ctx) != nil {
			return fault.Hint(fmt.Errorf("download %s: %w", withoutCredentials(u), err), c.downloadHint())
		}
	}
}

func (c *Client) downloadHint() string {
	if c.settings == nil {
		return "check that this machine can reach that address; behind a proxy, set HTTP_PROXY and HTTPS_PROXY"
	}
	return "agentbox uses apt's own proxy, login and CA settings: check that `apt-get update` works, and that you may read /etc/apt/auth.conf if the mirror needs it"
}

func (c *Client) try(ctx context.Context, u *url.URL, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(maxSilence, func() { cancel(fmt.Errorf("the mirror sent nothing for %v", maxSilence)) })
	defer silence.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return errors.Unwrap(err)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may name a user
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return statusError(response.StatusCode)
	}
	return read(timeoutReader{response.Body, silence})
}

// A timeoutReader resets a timer at each read, so that it fires only if the data stops.
type timeoutReader struct {
	io.Reader
	silence *time.Timer
}

func (w timeoutReader) Read(p []byte) (int, error) {
	w.silence.Reset(maxSilence)
	return w.Reader.Read(p)
}
