package node

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/protocol"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// A File is a node's configuration file.
type File struct {
	Version  string      `yaml:"version"`
	Labels   mesh.Labels `yaml:"labels"`
	Services []Service   `yaml:"services"`
}

// A Service is something beside the node that it publishes.
type Service struct {
	Type           string            `yaml:"type"`
	Name           string            `yaml:"name"`
	Description    string            `yaml:"description"`
	Command        []string          `yaml:"command"`
	Env            map[string]string `yaml:"env"`
	PassEnv        []string          `yaml:"pass_env"` // variables of the node's that Command also gets
	TargetURL      string            `yaml:"target_url"`
	TargetAuthPath string            `yaml:"target_auth_path"` // a file with a bearer token for TargetURL
	RequireLabels  mesh.Labels       `yaml:"require_labels"`
}

// ReadFile reads and checks a configuration file, in YAML or JSON.
func ReadFile(path string) (File, error) {
	var f File
	if err := yamlfile.Read(path, &f); err != nil {
		return File{}, fmt.Errorf("read node config: %w", err)
	}
	return f, nil
}

// Check refuses a file with a malformed or repeated part.
func (f *File) Check() error {
	if f.Version != "" && f.Version != "1" && f.Version != "v1alpha1" { // the last is Agent Mesh's
		return yamlfile.At(fmt.Errorf("this release reads version 1, not %.40q", f.Version), "version")
	}
	if err := f.Labels.Check(); err != nil {
		return yamlfile.At(err, "labels")
	}
	if len(f.Services) > protocol.MaxServices {
		return yamlfile.At(fmt.Errorf("there are more than %d", protocol.MaxServices), "services")
	}
	seen := map[mesh.Target]bool{}
	for i, s := range f.Services {
		if err := s.check(); err != nil {
			return yamlfile.At(err, "services", i)
		}
		name := s.published().Target()
		if seen[name] {
			return yamlfile.At(fmt.Errorf("%s is listed twice", name), "services", i, "name")
		}
		seen[name] = true
	}
	return nil
}

func (s Service) check() error {
	if err := mesh.CheckType(s.Type); err != nil {
		return yamlfile.At(err, "type")
	}
	if err := mesh.CheckName("service name", s.Name); err != nil {
		return yamlfile.At(err, "name")
	}
	if err := s.RequireLabels.Check(); err != nil {
		return yamlfile.At(err, "require_labels")
	}
	switch stdio := len(s.Command) > 0; {
	case stdio == (s.TargetURL != ""):
		return errors.New("give either command or target_url")
	case stdio && s.Type != mesh.MCP:
		return yamlfile.At(errors.New("only an mcp service can be a command"), "command")
	case stdio && s.TargetAuthPath != "":
		return yamlfile.At(errors.New("this goes with target_url"), "target_auth_path")
	case !stdio && s.Env != nil:
		return yamlfile.At(errors.New("this goes with command"), "env")
	case !stdio && s.PassEnv != nil:
		return yamlfile.At(errors.New("this goes with command"), "pass_env")
	case !stdio:
		// The URL is not quoted back, as it may hold a password.
		u, err := url.Parse(s.TargetURL)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
			return yamlfile.At(errors.New("expected an http:// or https:// URL with no user or password"), "target_url")
		}
	}
	return s.checkEnvironment()
}

func (s Service) published() protocol.Service {
	return protocol.Service{Type: s.Type, Name: s.Name, Description: strings.TrimSpace(s.Description), RequireLabels: s.RequireLabels}
}
