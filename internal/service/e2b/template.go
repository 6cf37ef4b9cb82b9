package e2b

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/sandbox"
	"github.com/agentbox/agentbox/internal/sandbox/workload"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// userHome is where E2B's users expect to start.
const userHome = "/home/user"

// desktopPackages have the programs that @e2b/desktop runs, and a terminal.
const desktopPackages = "libglib2.0-bin procps scrot x11-utils x11-xserver-utils xdg-utils xdotool xterm"

//go:embed desktop.sh
var desktopScript string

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
		t := c.Templates[name]
		err := cmp.Or(home.CheckName(name), t.limits().Check())
		if t.Workload == "" && len(t.Kits)+len(t.Args) > 0 {
			err = errors.New("kits and args need a workload, such as shell")
		}
		if err != nil {
			return yamlfile.At(err, "e2b", "templates", name)
		}
	}
	return nil
}

// A template is built by one attempt at a time, which no caller's impatience ends.
type template struct {
	Template
	build func() error

	mu    sync.Mutex
	built bool

	request agentbox.Request
	plan    *sandbox.Plan
}

func (s *service) addTemplates(ctx context.Context, config Config) error {
	all := map[string]Template{"base": {}, "desktop": {Desktop: true}}
	maps.Copy(all, config.Templates)
	s.templates = map[string]*template{}
	for name, settings := range all {
		pool, err := s.Pool(settings.Provider)
		if err != nil {
			return fmt.Errorf("template %s: %w", name, err)
		}
		t := &template{Template: settings}
		t.build = func() error { return t.prepare(ctx, pool, s.notify) }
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
		if !t.built && ctx.Err() == nil {
			err := t.build()
			t.built = err == nil
			built <- err
		} else if t.built {
			built <- nil
		}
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

func (t *template) prepare(ctx context.Context, pool *agentbox.Pool, notify func(string)) error {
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
	}
	dirs, err := home.At("")
	if err != nil {
		return err
	}
	if t.plan, err = sandbox.Prepare(ctx, sandbox.Host{Dirs: dirs, Notify: notify}, pool, spec); err != nil {
		return err
	}
	context.AfterFunc(ctx, t.plan.Close)
	if t.request, err = t.plan.Request(); err != nil {
		return err
	}
	t.request.Network.Ports = nil // the server's own machine publishes none
	_, err = pool.Prepare(ctx, t.request.Image)
	return err
}

// start makes a sandbox of the template.
func (t *template) start(ctx context.Context, env []string, acquire sandbox.Acquirer) error {
	instance, err := t.plan.WithEnv(env...).Start(ctx, acquire)
	if err != nil || !t.Desktop {
		return err
	}
	if _, err := instance.Runner().At("/", agentbox.Root).Output(ctx, "sh", "-c", desktopScript); err != nil {
		return errors.Join(err, instance.Release(context.WithoutCancel(ctx)))
	}
	return nil
}
