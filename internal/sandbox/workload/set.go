package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
)

// loadSets puts the kits that each set lists before it, so that its own declarations come
// last. The workload of a set that is given as the workload becomes the sandbox's.
func (s *Selection) loadSets(ctx context.Context) error {
	for _, set := range slices.Clone(s.members) {
		if !set.IsSet() {
			continue
		}
		k, err := set.Expand(kit.Inputs{Args: set.values})
		if err != nil {
			return err
		}
		kind := kit.Mixin
		for _, listed := range k.Listed {
			m, err := s.loadListed(ctx, set, listed)
			if err != nil {
				return err
			}
			if m.kit.Kind == kit.Workload && kind == kit.Workload {
				return fault.Inputf("%s: is a second workload, and a set has only one", listed.Place)
			}
			if m.kit.Kind == kit.Workload {
				if kind = kit.Workload; set == s.lead {
					s.members = slices.Insert(slices.DeleteFunc(s.members, func(other *member) bool { return other == m }), 0, m)
				}
			}
		}
		if k.ListedKind != "" && k.ListedKind != kind {
			return fault.Inputf("%s: kind is %s, but its kits make a %s", set.File, k.ListedKind, kind)
		}
	}
	if len(s.members) > maxKits+maxExtends+1 {
		return fault.Inputf("more than %d kits, with those of the sets", maxKits)
	}
	return nil
}

// loadListed adds one of a set's kits, with the args that the set gives it.
func (s *Selection) loadListed(ctx context.Context, set *member, listed kit.Listed) (*member, error) {
	if listed.Open {
		return nil, cmp.Or(set.Missing(set.values), fault.Inputf("%s: cannot refer to kit.env", listed.Place)) // Independent
	}
	ref, pin := listed.Ref, ""
	if listed.Digest != "" {
		ref, _, _ = strings.Cut(ref, "@")
		pin = ref + "@" + listed.Digest
	} else if s.before != nil {
		if i := slices.IndexFunc(s.before.Kits, func(k Kit) bool { return k.Set == set.Name && k.Ref == listed.Ref }); i >= 0 {
			pin = s.before.Kits[i].Pin
		}
	}
	found, err := s.loader.Load(ctx, "oci://"+cmp.Or(pin, ref)) // never a folder that is spelled alike
	if err != nil {
		return nil, fmt.Errorf("%s: %w", listed.Place, err)
	}
	found.Ref = listed.Ref
	m := &member{Source: found, set: set}
	s.members = slices.Insert(s.members, slices.Index(s.members, set), m)
	if found.Plain || found.Schema != 3 {
		return nil, fault.Inputf("%s: is no kit of schema 3", listed.Place)
	}
	values, err := kit.Assign([]*kit.Descriptor{m.Descriptor}, listed.Args)
	if err != nil {
		return nil, err
	}
	m.values = values[0]
	if err := m.Missing(m.values); err != nil && set.Missing(set.values) == nil {
		return nil, fault.Inputf("%s: args: %v", listed.Place, err)
	}
	m.kit, err = m.Expand(kit.Inputs{Args: m.values})
	return m, err
}
