package conformance

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sys/filelock"
	"github.com/agentbox/agentbox/internal/sys/removeall"
)

const checkTimeout = 5 * time.Minute

// A site is the folder in which one run of the proofs works. It is under the
// real home, so that checkouts are on the file system that real ones are on.
type site struct {
	subject Subject
	dir     string
	lock    *os.File // beside dir, and held for as long as the run lives
	images  string
	image   agentbox.Image
	builder *agentbox.Pool // keeps the image from being pruned
}

// openSite builds the image if need be, and makes sure that a sandbox starts.
func openSite(ctx context.Context, subject Subject) (*site, error) {
	dirs, err := home.At(subject.Home)
	if err != nil {
		return nil, err
	}
	pool, err := agentbox.NewPool(agentbox.Config{Provider: subject.Provider, Home: subject.Home, Progress: subject.Progress})
	if err != nil {
		return nil, err
	}
	sites := filepath.Join(dirs.State, "proofs", subject.Provider.Name())
	s := &site{subject: subject, dir: filepath.Join(sites, rand.Text()[:8]), images: dirs.Images, builder: pool}
	if err = pool.Check(agentbox.Request{Docker: subject.Docker}); err == nil {
		s.image, err = pool.Prepare(ctx, agentbox.Image{})
	}
	if err == nil {
		err = os.MkdirAll(sites, 0o700)
	}
	if err == nil {
		clearAbandoned(subject, sites)
		s.lock, err = filelock.TryLock(s.dir + ".lock")
	}
	if err == nil {
		err = os.Mkdir(s.dir, 0o700)
	}
	if err == nil {
		err = s.attempt(ctx, check{try: startSandbox})
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *site) close() {
	if s.lock != nil {
		s.clear()
	}
	_ = s.builder.Close()
}

func startSandbox(ctx context.Context, t *trial) error {
	lease, err := t.acquire(ctx, agentbox.Request{})
	if err == nil {
		_, err = lease.Runner().Output(ctx, "true")
	}
	return err
}

// clearAbandoned deletes what the runs that were killed have left.
func clearAbandoned(subject Subject, sites string) {
	entries, _ := os.ReadDir(sites)
	for _, entry := range entries {
		if s := (site{subject: subject, dir: filepath.Join(sites, entry.Name())}); entry.IsDir() {
			if s.lock, _ = filelock.TryLock(s.dir + ".lock"); s.lock != nil {
				s.clear()
			}
		}
	}
}

// clear sweeps every home and deletes the site. If a sandbox will not stop, its
// record stays for the next run.
func (s *site) clear() {
	defer s.lock.Close()
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != homeSuffix {
			continue
		}
		pool, err := agentbox.NewPool(agentbox.Config{Provider: s.subject.Provider, Home: filepath.Join(s.dir, entry.Name())})
		if err != nil || errors.Join(pool.Sweep(ctx), pool.Close()) != nil {
			return
		}
	}
	if removeall.Tree(s.dir) == nil {
		_ = os.Remove(s.lock.Name())
	}
}

// attempt runs a check in a trial of its own.
func (s *site) attempt(ctx context.Context, c check) error {
	ctx, cancel := context.WithTimeoutCause(ctx, checkTimeout, fmt.Errorf("no outcome in %v", checkTimeout))
	defer cancel()
	t := &trial{site: s, provider: &spy{Provider: s.subject.Provider}}
	defer t.close()
	t.home = t.newHome()
	err := cmp.Or(context.Cause(ctx), t.err)
	if err == nil {
		err = c.try(ctx, t)
	}
	// What seems to hold or to fail in a trial that was cut short shows nothing.
	return cmp.Or(context.Cause(ctx), t.err, err)
}
