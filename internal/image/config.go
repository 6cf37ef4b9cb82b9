package image

import (
	"maps"
	"slices"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Config is the part of an OCI image's configuration that agentbox uses or passes on.
type Config struct {
	Env        []string          `json:"env,omitempty"`
	Entrypoint []string          `json:"entrypoint,omitempty"`
	Cmd        []string          `json:"cmd,omitempty"`
	User       string            `json:"user,omitempty"`
	WorkingDir string            `json:"working_dir,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`

	Ports       []string     `json:"ports,omitempty"` // sorted, each such as 80/tcp
	Volumes     []string     `json:"volumes,omitempty"`
	Healthcheck *Healthcheck `json:"healthcheck,omitempty"`
	StopSignal  string       `json:"stop_signal,omitempty"`
	// Shell and OnBuild are for a Dockerfile that builds on the image.
	Shell   []string `json:"shell,omitempty"`
	OnBuild []string `json:"on_build,omitempty"`
}

// A Healthcheck is Docker's. Test starts with NONE, CMD or CMD-SHELL.
type Healthcheck struct {
	Test        []string      `json:"test,omitempty"`
	Interval    time.Duration `json:"interval,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	StartPeriod time.Duration `json:"start_period,omitempty"`
	Retries     int           `json:"retries,omitempty"`
}

func configOf(c v1.Config) Config {
	return Config{
		Env: c.Env, Entrypoint: c.Entrypoint, Cmd: c.Cmd, User: c.User, WorkingDir: c.WorkingDir, Labels: c.Labels,
		Ports: slices.Sorted(maps.Keys(c.ExposedPorts)), Volumes: slices.Sorted(maps.Keys(c.Volumes)),
		Healthcheck: (*Healthcheck)(c.Healthcheck), StopSignal: c.StopSignal, Shell: c.Shell, OnBuild: c.OnBuild,
	}
}

// OCI returns the configuration as a registry stores it.
func (c Config) OCI() v1.Config {
	set := func(names []string) map[string]struct{} {
		all := map[string]struct{}{}
		for _, name := range names {
			all[name] = struct{}{}
		}
		return all
	}
	return v1.Config{
		Env: c.Env, Entrypoint: c.Entrypoint, Cmd: c.Cmd, User: c.User, WorkingDir: c.WorkingDir, Labels: c.Labels,
		ExposedPorts: set(c.Ports), Volumes: set(c.Volumes),
		Healthcheck: (*v1.HealthConfig)(c.Healthcheck), StopSignal: c.StopSignal, Shell: c.Shell, OnBuild: c.OnBuild,
	}
}
