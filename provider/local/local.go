//go:build linux

// Package local runs sandboxes on this machine, in Linux namespaces, with no
// daemon or root. They share the host's kernel, which is weaker
// than a virtual machine.
package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/agentbox/agentbox"
	_ "github.com/agentbox/agentbox/imagebuilder" // which a pool needs
	"github.com/agentbox/agentbox/internal/backend/localstate"
	"github.com/agentbox/agentbox/internal/home"
)

type provider struct {
	dir     string   // has a localstate.Dir for each sandbox
	program string   // agentbox-guest
	user    hostUser // without the other users, who differ between sandboxes
	machine machineRange
	views   views
	report  func(agentbox.Progress)
	started sync.Map // id to *sandbox, for those whose processes are this one's children
}

// New returns the provider. Whether the kernel allows it shows in the first
// Create, which returns [agentbox.ErrUnavailable] with the remedy if not.
func New(config Config) (agentbox.Provider, error) {
	dirs, err := home.At(config.Home)
	if err != nil {
		return nil, err
	}
	program, err := home.Program("agentbox-guest")
	if err != nil {
		return nil, err
	}
	return &provider{dir: filepath.Join(dirs.State, "local"), program: program, user: chooseUser(), report: config.Progress}, nil
}

func (*provider) Name() string { return Name }

func (p *provider) Capabilities() agentbox.Capabilities {
	return agentbox.Capabilities{
		ReadOnlyMounts: true, WritableMounts: true, Keep: true, ProcessLimit: true, DiskLimit: true, Docker: true,
		CheckDocker: p.checkDocker, DiskUsage: p.diskUsage, Checkpoints: checkpoints{p},
	}
}

func (p *provider) diskUsage(ctx context.Context, id string) (int64, error) {
	dir, err := p.stateDir(id)
	if err != nil {
		return 0, err
	}
	return dir.Size(ctx, p.program)
}

func (*provider) Connect(context.Context, string) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}

func (p *provider) Stop(ctx context.Context, id string) error {
	return p.end(ctx, id, localstate.Dir.Stop)
}

func (p *provider) Destroy(ctx context.Context, id string) error {
	return p.end(ctx, id, localstate.Dir.Destroy)
}

func (p *provider) end(ctx context.Context, id string, how func(localstate.Dir, context.Context, string) error) error {
	dir, err := p.stateDir(id)
	if err != nil {
		return err
	}
	if s, ours := p.started.Load(id); ours {
		if err := s.(*sandbox).kill(ctx); err != nil {
			return err
		}
	}
	if err := how(dir, ctx, p.program); err != nil {
		return err
	}
	if s, ours := p.started.LoadAndDelete(id); ours {
		s.(*sandbox).janitor.stop()
		s.(*sandbox).memory.set(nil)
		s.(*sandbox).loans.close()
	}
	return nil
}

func (p *provider) List(_ context.Context, owner string) ([]agentbox.Listing, error) {
	entries, err := os.ReadDir(p.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var sandboxes []agentbox.Listing
	for _, entry := range entries {
		dir := localstate.Dir(filepath.Join(p.dir, entry.Name()))
		if record, err := dir.Load(); err == nil && record.Owner == owner {
			sandboxes = append(sandboxes, agentbox.Listing{ID: entry.Name(), Running: dir.Running(), Keep: record.Keep})
		}
	}
	return sandboxes, nil
}

func (p *provider) stateDir(id string) (localstate.Dir, error) {
	if id == "." || id != filepath.Base(id) || !filepath.IsLocal(id) {
		return "", &fs.PathError{Op: "find sandbox", Path: id, Err: fs.ErrInvalid}
	}
	return localstate.Dir(filepath.Join(p.dir, id)), nil
}
