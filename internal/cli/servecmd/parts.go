package servecmd

import (
	"context"

	"github.com/agentbox/agentbox/internal/service/e2b"
	"github.com/agentbox/agentbox/internal/service/forge/config"
	"github.com/agentbox/agentbox/internal/service/server"
	"github.com/agentbox/agentbox/internal/service/task/queue"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// A file is the config file: the server's own settings, and a section for each
// part that is mounted on it.
type file struct {
	server.Config `yaml:",inline"`
	Forges        config.Config `yaml:"forges"`
	queue.Section `yaml:",inline"`
	E2B           e2b.Config `yaml:"e2b"`
}

// Check implements yamlfile.Document.
func (f *file) Check() error {
	if err := f.Config.Check(); err != nil {
		return err
	}
	if err := checkProviders(f.Providers); err != nil {
		return err
	}
	if err := f.checkTasks(); err != nil {
		return err
	}
	return f.E2B.Check()
}

func (f *file) checkTasks() error {
	if err := f.Forges.Check(); err != nil {
		return yamlfile.At(err, "forges")
	}
	var names []string
	for _, entry := range f.Forges {
		names = append(names, entry.Name)
	}
	return f.Section.Check(names)
}

// mount adds the parts' routes and workers to a server that is not serving yet.
func (f *file) mount(ctx context.Context, s *server.Server) error {
	if err := e2b.Mount(ctx, s, f.E2B); err != nil {
		return err
	}
	return queue.Mount(ctx, s, f.Section, f.Forges.Open())
}
