package e2b

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/sys/atomicfile"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// userHome is where E2B's users expect to start.
const userHome = "/home/user"

// desktopPackages have the programs that @e2b/desktop runs, and a terminal.
const desktopPackages = "libglib2.0-bin procps scrot x11-utils x11-xserver-utils xdg-utils xdotool xterm"

// desktopKit is the mixin that adds the commands that @e2b/desktop expects. That
// SDK starts an X server itself, so the plan must not start the desktop.
//
//go:embed desktop.yaml
var desktopKit []byte

// Config is the section e2b of the server's file. The zero value works.
type Config struct {
	// Templates add to base and desktop, or replace them.
	Templates map[string]Template `yaml:"templates"`
}

// A Template says what the sandboxes of its name are made of.
type Template struct {
	Workload string      `yaml:"workload"`
	Kits     []string    `yaml:"kits"`
	Args     []string    `yaml:"args"`
	Packages []string    `yaml:"packages"`
	Desktop  bool        `yaml:"desktop"`
	Secrets  []string    `yaml:"secrets"`
	Provider string      `yaml:"provider"`
	CPUs     float64     `yaml:"cpus"`
	Memory   server.Size `yaml:"memory"`
}

func (t Template) limits() agentbox.Limits {
	return agentbox.Limits{CPUs: t.CPUs, Memory: int64(t.Memory)}
}

// Check says what is wrong with the section, and where in the file.
func (c Config) Check() error {
	for _, name := range slices.Sorted(maps.Keys(c.Templates)) {
		if err := c.Templates[name].check(name); err != nil {
			return yamlfile.At(err, "e2b", "templates", name)
		}
	}
	return nil
}

func (t Template) check(name string) error {
	if t.Workload == "" && len(t.Kits)+len(t.Args) > 0 {
		return errors.New("kits and args need a workload, such as shell")
	}
	if err := home.CheckName(name); err != nil {
		return err
	}
	return t.limits().Check()
}

// A template is built by one attempt at a time, which goes on if its caller leaves.
type template struct {
	Template
	build func() (*sandbox.Plan, error)

	mu   sync.Mutex
	plan *sandbox.Plan // nil until it is built, and never changed after that
}

func (s *service) addTemplates(ctx context.Context, config Config) error {
	all := map[string]Template{"base": {}, "desktop": {Desktop: true}}
	maps.Copy(all, config.Templates)
	if err := s.writeDesktopKit(); err != nil {
		return fmt.Errorf("write the desktop template's kit: %w", err)
	}
	s.templates = map[string]*template{}
	for name, settings := range all {
		pool, err := s.Pool(settings.Provider)
		if err != nil {
			return fmt.Errorf("template %s: %w", name, err)
		}
		t := &template{Template: settings}
		t.build = func() (*sandbox.Plan, error) { return s.buildTemplate(ctx, pool, settings) }
		s.templates[name] = t
	}
	s.Go(func(ctx context.Context) {
		for name := range config.Templates {
			if _, err := s.template(ctx, name); err != nil && ctx.Err() == nil {
				s.Log.Error("template failed", "error", err)
			}
		}
	})
	return nil
}

func (s *service) notify(text string) { s.Log.Info("template", "note", text) }

// template returns a template once it is built.
func (s *service) template(ctx context.Context, name string) (*template, error) {
	t := s.templates[name]
	if t == nil {
		return nil, fault.Inputf("there is no template %.80q: the server has %q", name, slices.Sorted(maps.Keys(s.templates)))
	}
	built := make(chan error, 1)
	go func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		var err error
		if t.plan == nil {
			if err = context.Cause(ctx); err == nil {
				t.plan, err = t.build()
			}
		}
		built <- err
	}()
	select {
	case err := <-built:
		if err != nil {
			return nil, fmt.Errorf("build template %s: %w", name, err)
		}
		return t, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// buildTemplate returns a plan whose image is built. It is closed when ctx ends.
func (s *service) buildTemplate(ctx context.Context, pool *agentbox.Pool, t Template) (*sandbox.Plan, error) {
	spec := sandbox.Spec{
		Request: agentbox.Request{
			Dir: userHome, Limits: t.limits(), Network: agentbox.Network{Secrets: t.Secrets},
			Image: agentbox.Image{Desktop: t.Desktop, Packages: t.Packages},
		},
		// Naming a kit in the server's file is the operator's consent to it.
		Kits: workload.Choice{Workload: t.Workload, Kits: t.Kits, Args: t.Args, Yes: true},
	}
	if t.Desktop {
		spec.Request.Image.Packages = append(strings.Fields(desktopPackages), t.Packages...)
		spec.Kits.Kits = append(slices.Clip(t.Kits), s.desktopKitDir())
	}
	plan, err := sandbox.Prepare(ctx, sandbox.Host{Dirs: s.Dirs, Notify: s.notify}, pool, spec)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, plan.Close)
	if plan.Kits() == nil { // with kits, the image has been built
		if _, err := pool.Prepare(ctx, spec.Request.Image); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

func (s *service) desktopKitDir() string { return filepath.Join(s.Dir, "e2b-desktop") }

func (s *service) writeDesktopKit() error {
	if err := os.MkdirAll(s.desktopKitDir(), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(s.desktopKitDir(), "e2b-desktop.yaml"), desktopKit, 0o600)
}
