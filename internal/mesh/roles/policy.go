// Package roles says what each role of the mesh may call, publish and claim. Whatever no rule
// grants is refused. The package keeps no state.
package roles

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// A Policy is the document that an admin applies. The zero Policy grants nothing.
type Policy struct {
	Version string `yaml:"version" json:"version,omitempty"`
	Roles   []Role `yaml:"roles" json:"roles"`
}

// A Role is what a token gives its node.
type Role struct {
	Name            string    `yaml:"name" json:"name"`
	AllowedServices []Pattern `yaml:"allowed_services" json:"allowed_services,omitempty"`
	AllowedPublish  []Pattern `yaml:"allowed_publish" json:"allowed_publish,omitempty"`
	AllowedLabels   []string  `yaml:"allowed_labels" json:"allowed_labels,omitempty"`
}

// Read reads and checks a policy file, in YAML or JSON.
func Read(path string) (Policy, error) {
	var p Policy
	if err := yamlfile.Read(path, &p); err != nil {
		return Policy{}, fmt.Errorf("read policy: %w", err)
	}
	return p, nil
}

// Check refuses a policy with a malformed or repeated part.
func (p *Policy) Check() error {
	if p.Version != "" && p.Version != "1" {
		return yamlfile.At(fmt.Errorf("this release reads version 1, not %.40q", p.Version), "version")
	}
	if p.Roles == nil {
		return yamlfile.At(errors.New("missing; write `roles: []` to grant nothing"), "roles")
	}
	seen := map[string]bool{}
	for i, role := range p.Roles {
		if err := role.check(); err != nil {
			return yamlfile.At(err, "roles", i)
		}
		if seen[role.Name] {
			return yamlfile.At(fmt.Errorf("role %s is defined twice", role.Name), "roles", i, "name")
		}
		seen[role.Name] = true
	}
	return nil
}

func (r Role) check() error {
	// Colons are for names in Agent Mesh's style, such as mesh:role:node.
	for part := range strings.SplitSeq(r.Name, ":") {
		if mesh.CheckName("", part) != nil || len(r.Name) > 128 {
			return yamlfile.At(mesh.CheckName("role name", r.Name), "name")
		}
	}
	for i, pattern := range r.AllowedServices {
		if err := pattern.check(); err != nil {
			return yamlfile.At(err, "allowed_services", i)
		}
	}
	for i, pattern := range r.AllowedPublish {
		err := pattern.check()
		if _, _, tool := pattern.split(); err == nil && tool != "*" {
			err = errors.New("a service is published whole, so the pattern cannot name a tool")
		}
		if err != nil {
			return yamlfile.At(err, "allowed_publish", i)
		}
	}
	for i, label := range r.AllowedLabels {
		key, value, ok := strings.Cut(label, "=")
		if ok {
			if err := mesh.CheckLabel(key, value); err != nil {
				return yamlfile.At(err, "allowed_labels", i)
			}
		}
		if !ok && label != "*" || value != "*" && strings.Contains(value, "*") {
			return yamlfile.At(fmt.Errorf("%.80q is not key=value, key=* or *", label), "allowed_labels", i)
		}
	}
	return nil
}

// Role returns the role with that name. One that is missing grants nothing.
func (p Policy) Role(name string) (role Role, found bool) {
	for _, role := range p.Roles {
		if role.Name == name {
			return role, true
		}
	}
	return Role{Name: name}, false
}

// MayCall reports whether r may use t. Where t names no tool, the question is
// whether r may use any part of the service.
func (r Role) MayCall(t mesh.Target) bool { return anyMatches(r.AllowedServices, t) }

// MayPublish reports whether r may provide the service t.
func (r Role) MayPublish(t mesh.Target) bool { return anyMatches(r.AllowedPublish, t) }

// Attest returns those of the labels that r permits.
func (r Role) Attest(labels mesh.Labels) mesh.Labels {
	permitted := mesh.Labels{}
	for key, value := range labels {
		if slices.ContainsFunc(r.AllowedLabels, func(rule string) bool {
			k, v, _ := strings.Cut(rule, "=")
			return rule == "*" || k == key && (v == "*" || v == value)
		}) {
			permitted[key] = value
		}
	}
	return permitted
}
