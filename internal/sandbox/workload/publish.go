package workload

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
)

// A Report describes a kit as its descriptor is written: it holds no value that was given.
type Report struct {
	Kit
	Kind        kit.Kind        `json:"kind"`
	Schema      int             `json:"schema"`
	Title       string          `json:"title,omitempty"`
	Description string          `json:"description,omitempty"`
	Version     string          `json:"version,omitempty"`
	Kits        []string        `json:"kits,omitempty"` // of a set
	Server      *kit.Server     `json:"mcp_server,omitempty"`
	Provides    []string        `json:"provides,omitempty"`
	Requires    []string        `json:"requires,omitempty"`
	Conflicts   []string        `json:"conflicts,omitempty"`
	Args        []kit.Arg       `json:"args,omitempty"`
	Grants      []consent.Grant `json:"grants,omitempty"`
	Install     []kit.Hook      `json:"install,omitempty"`
	Startup     []kit.Hook      `json:"startup,omitempty"`
	Sessions    *kit.Sessions   `json:"sessions,omitempty"`
	Skipped     []kit.Skipped   `json:"skipped,omitempty"`
}

// Report describes the first kit that was chosen.
func (s *Selection) Report() (Report, error) {
	m := *s.lead
	defaults, _ := kit.Assign([]*kit.Descriptor{m.Descriptor}, nil)
	k, err := m.Expand(kit.Inputs{Args: defaults[0]})
	if err != nil { // a default may be fit only for being replaced
		if k, err = m.Expand(kit.Inputs{}); err != nil {
			return Report{}, err
		}
	}
	m.kit = k
	s.placeShares(&m)
	r := Report{
		Kit: s.pins()[0], Kind: k.Kind, Schema: k.Schema, Title: k.Title, Description: k.Description, Version: k.Version,
		Server: k.Server, Conflicts: k.Conflicts, Args: m.Args, Grants: m.grants(),
		Install: k.Setup.Install, Startup: k.Setup.Startup, Sessions: k.Setup.Sessions, Skipped: k.Setup.Skipped,
	}
	for _, listed := range k.Listed {
		r.Kits = append(r.Kits, listed.Ref)
	}
	for _, p := range k.Provides {
		r.Provides = append(r.Provides, p.String())
	}
	for _, needed := range k.Requires {
		r.Requires = append(r.Requires, needed.String())
	}
	return r, nil
}

// Fetch pulls and builds all that the kits need, so that a sandbox can be made from
// them offline. It returns the first one's pin, or else its reference.
func (s *Selection) Fetch(ctx context.Context, pool *agentbox.Pool, network agentbox.Network) (string, error) {
	for _, m := range s.members {
		if _, err := s.builder(pool, network).content(ctx, m); err != nil {
			return "", err
		}
	}
	return cmp.Or(s.lead.Pin, s.lead.Ref), nil
}

// Push builds the first kit that was chosen, publishes it as ref and returns its pin.
func (s *Selection) Push(ctx context.Context, pool *agentbox.Pool, network agentbox.Network, ref string) (string, error) {
	m, b := s.lead, s.builder(pool, network)
	switch {
	case m.IsSet():
		return "", fault.Hint(fault.Inputf("%s is a set, which agentbox runs but does not publish", m.Name), "share its folder or its git URL")
	case m.Image:
		return "", fault.Hint(fault.Inputf("%s is already published", m.Ref), "push a kit from its folder or its repository")
	case m.Schema < 3:
		return s.loader.PushArtifact(ctx, ref, m.Descriptor, m.kit)
	}
	for _, arg := range m.Args {
		if _, given := m.values[arg.Name]; arg.BuildArg != "" && !given {
			return "", fault.Hint(fault.Inputf("the build arg %s is required and has no value", arg.Name), "give it with --kit-arg")
		}
	}
	content, err := b.content(ctx, m)
	if err != nil {
		return "", err
	}
	var files map[string][]byte
	if content.Annotations, files, err = m.Publish(m.values); err != nil {
		return "", err
	}
	staged, err := b.contentLayer(ctx, func(w layerWriter) error {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if err := w.write(name, 0o644, int64(len(files[name])), bytes.NewReader(files[name])); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	content.Layers = append(slices.Clip(content.Layers), staged)
	return s.loader.PushImage(ctx, ref, content)
}
