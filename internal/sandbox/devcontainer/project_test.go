package devcontainer

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
)

const configFile = ".devcontainer/devcontainer.json"

// A project is a folder named shop, with a builder that runs nothing.
type project struct {
	testing.TB
	Project
	host   map[string]string
	hidden []string
	base   image.Config // of every image that is pulled
	store  *image.Store

	// refuse is a part of the grant that the user does not agree to.
	refuse string
	asked  []string
	pulled []string
	steps  []dockerfile.Step
}

// newProject takes pairs of a name and a text. A text that starts with "-> " makes a link.
func newProject(t testing.TB, files ...string) *project {
	top := must(filepath.EvalSymlinks(t.TempDir()))
	p := &project{TB: t, host: map[string]string{}, store: image.NewStore(filepath.Join(top, "images"), nil)}
	t.Cleanup(p.store.Close)
	p.Project = Project{
		Folder: filepath.Join(top, "shop"), Target: "/src/shop", File: Default,
		LookupEnv: func(name string) (string, bool) { value, set := p.host[name]; return value, set },
		Hidden:    func(context.Context) ([]string, error) { return p.hidden, nil },
		Mirrors:   func(context.Context) []string { return []string{"mirror.test"} },
	}
	p.write(files...)
	return p
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p *project) write(files ...string) {
	for pair := range slices.Chunk(files, 2) {
		name := filepath.Join(p.Folder, pair[0])
		err := os.MkdirAll(filepath.Dir(name), 0o755)
		if target, isLink := strings.CutPrefix(pair[1], "-> "); err == nil && isLink {
			err = os.Symlink(target, name)
		} else if err == nil {
			err = os.WriteFile(name, []byte(pair[1]), 0o644)
		}
		if err != nil {
			p.Fatal(err)
		}
	}
}

var errRefused = errors.New("refused")

func (p *project) try() (*Container, error) {
	config, err := Load(p.Project)
	if err != nil {
		return nil, err
	}
	defer config.Close()
	tools := Tools{Context: func(dir string) (fs.FS, error) { return os.DirFS(dir), nil }}
	tools.Approve = func(_ context.Context, grants []consent.Grant) error {
		p.asked = nil
		for _, g := range grants {
			p.asked = append(p.asked, strings.TrimSpace(fmt.Sprint(g.Kind, " ", g.Target)))
		}
		if p.refuse != "" && strings.Contains(strings.Join(p.asked, "\n"), p.refuse) {
			return errRefused
		}
		return nil
	}
	tools.Store = p.store
	tools.From = func(_ context.Context, ref string) (image.Image, error) {
		p.pulled = append(p.pulled, ref)
		return image.Image{Config: p.base}, nil
	}
	tools.Run = func(_ context.Context, _ []image.Layer, step dockerfile.Step, w io.Writer) error {
		p.steps = append(p.steps, step)
		out := tar.NewWriter(w)
		return errors.Join(out.WriteHeader(&tar.Header{Name: fmt.Sprint("step", len(p.steps))}), out.Close())
	}
	_, container, err := config.Build(p.Context(), tools)
	return container, err
}

func (p *project) build() *Container {
	p.Helper()
	container, err := p.try()
	if err != nil {
		p.Fatal(err)
	}
	return container
}

func (p *project) fails(want string) {
	p.Helper()
	if _, err := p.try(); err == nil || !strings.Contains(err.Error(), want) {
		p.Errorf("got the error %v, want one with %q", err, want)
	}
}

func (p *project) digest() string {
	config := must(Load(p.Project))
	defer config.Close()
	return config.Digest()
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func includes(t testing.TB, what string, got []string, want ...string) {
	t.Helper()
	for _, one := range want {
		if !slices.Contains(got, one) {
			t.Errorf("%s lacks %q: %q", what, one, got)
		}
	}
}
