package queue

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/service/task"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// A Section is the tasks' part of the server's config file. The zero value starts none.
type Section struct {
	Repositories []Repository `yaml:"repositories"`
	Tasks        Bounds       `yaml:"tasks"`
	Mesh         *Mesh        `yaml:"mesh"`
}

// A Repository is what the operator permits those that match its name.
type Repository struct {
	// Name is OWNER/REPO, in which * stands for any part of a name.
	Name string `yaml:"name"`
	// Forge may be left out if there is only one.
	Forge    string `yaml:"forge"`
	task.Cap `yaml:",inline"`
	Secrets  []string `yaml:"secrets"`
	Protect  []string `yaml:"protect"`
	// Start says who may start a task besides Users: writers, anyone or nobody.
	Start string   `yaml:"start"`
	Users []string `yaml:"users"`
}

// Bounds keep the queue's use of the machine and the database finite.
type Bounds struct {
	Running    int           `yaml:"running"`    // on each replica
	Queued     int           `yaml:"queued"`     // tasks that are not over
	Deliveries int           `yaml:"deliveries"` // that wait, and that are remembered besides
	Attempts   int           `yaml:"attempts"`
	History    int           `yaml:"history"`
	Timeout    time.Duration `yaml:"timeout"` // of one attempt
	Retry      time.Duration `yaml:"retry"`   // the first wait, which then doubles
}

func (b Bounds) orDefaults() Bounds {
	return Bounds{cmp.Or(b.Running, 4), cmp.Or(b.Queued, 100), cmp.Or(b.Deliveries, 10_000), cmp.Or(b.Attempts, 3),
		cmp.Or(b.History, 1000), cmp.Or(b.Timeout, 30*time.Minute), cmp.Or(b.Retry, 5*time.Second)}
}

// due returns when to try again after a number of attempts, as it is stored.
func (b Bounds) due(attempts int) int64 {
	return time.Now().Add(min(b.Retry<<min(attempts-1, 10), 10*time.Minute)).UnixMilli()
}

// Check says what is wrong with the config, and where, given the forges' names.
func (c *Section) Check(forges []string) error {
	for i, r := range c.Repositories {
		if err := r.check(forges); err != nil {
			return yamlfile.At(err, "repositories", i)
		}
	}
	if b := c.Tasks; min(b.Running, b.Queued, b.Deliveries, b.Attempts, b.History) < 0 || min(b.Timeout, b.Retry) < 0 || b.Running > 1024 {
		return yamlfile.At(errors.New("no bound may be negative, and running is at most 1024"), "tasks")
	}
	if c.Mesh == nil {
		return nil
	}
	return yamlfile.At(c.Mesh.check(), "mesh")
}

func (r *Repository) check(forges []string) error {
	_, err := path.Match(r.Name, "")
	switch {
	case err != nil || !strings.Contains(r.Name, "/") || strings.Contains(r.Name, ":"):
		return yamlfile.At(fmt.Errorf("expected OWNER/REPO or OWNER/*, not %.80q", r.Name), "name")
	case !slices.Contains(forges, r.Forge) && (r.Forge != "" || len(forges) != 1):
		return yamlfile.At(fmt.Errorf("expected the name of one of the forges, which are %q", forges), "forge")
	case !slices.Contains([]string{"", "writers", "anyone", "nobody"}, r.Start):
		return yamlfile.At(fmt.Errorf("%.40q is none of writers, anyone and nobody", r.Start), "start")
	}
	return r.Check()
}

// repository returns the first entry that matches, or nil.
func (c *Section) repository(forge, name string) *Repository {
	for i, r := range c.Repositories {
		if matches, _ := path.Match(strings.ToLower(r.Name), strings.ToLower(name)); matches && cmp.Or(r.Forge, forge) == forge {
			return &c.Repositories[i]
		}
	}
	return nil
}

// Mesh has the sandboxes of tasks join an agent mesh.
type Mesh struct {
	ControlPlane string `yaml:"control_plane"`
	// TokenFile holds an admin token.
	TokenFile string      `yaml:"token_file"`
	Role      string      `yaml:"role"`
	Labels    mesh.Labels `yaml:"labels"`
	// Address is where sandboxes find the control plane, if its name leads to a private one or none.
	Address string `yaml:"address"`
	// Admin is where the server itself finds it, if not at ControlPlane.
	Admin string `yaml:"admin"`
}

func (m *Mesh) check() error {
	if m.Role == "" {
		return errors.New("role is missing")
	}
	client, _, err := m.dial() // this only reads the settings
	if err != nil {
		return err
	}
	client.Close()
	if err := m.Labels.Check(); err != nil {
		return yamlfile.At(err, "labels")
	}
	return yamlfile.At(agentbox.Network{Hosts: m.hosts()}.Check(), "address")
}

func (m *Mesh) hosts() []string {
	if m.Address == "" {
		return nil
	}
	address, _ := mesh.ParseAddress(m.ControlPlane) // check reports it
	name, _, _ := strings.Cut(address, ":")
	return []string{name + "=" + m.Address}
}
