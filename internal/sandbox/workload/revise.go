package workload

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/source"
)

// Reselect loads the kits of p again, with the mixins and args of add and without
// the mixins that withdraw names. Fetched kits keep their versions, and args their
// values, unless add names them.
func (p *Bundle) Reselect(ctx context.Context, host Host, add Choice, withdraw []string) (*Selection, error) {
	mixins := slices.Clone(p.Kits[1:])
	for _, name := range withdraw {
		folder, _ := filepath.Abs(name)
		named := func(k Kit) bool { return k.Name == name || k.Ref == name || k.Ref == folder }
		if named(p.Kits[0]) {
			return nil, fault.Hint(fault.Inputf("%s is the sandbox's workload, which it cannot be without", name), "make another sandbox")
		} else if !slices.ContainsFunc(p.Kits, named) {
			return nil, fault.Inputf("the sandbox has no kit %.200q", name)
		}
		if i := slices.IndexFunc(p.Kits, named); p.Kits[i].Set != "" {
			return nil, fault.Inputf("%s is part of the set %s, which goes only as a whole", name, p.Kits[i].Set)
		}
		mixins = slices.DeleteFunc(mixins, named)
	}
	s := &Selection{host: host, choice: add, before: p, pinned: map[string]string{}}
	s.choice.Workload, s.choice.Kits, s.choice.Servers, s.choice.Personal = p.Kits[0].Ref, nil, nil, true
	for i, k := range append([]Kit{p.Kits[0]}, mixins...) {
		if k.Set != "" {
			continue // its set lists it again
		}
		if k.Server {
			s.choice.Servers = append(s.choice.Servers, k.Ref)
		} else if i > 0 {
			s.choice.Kits = append(s.choice.Kits, k.Ref)
		}
		if k.Pin != "" && !strings.HasPrefix(k.Pin, folderPin) && !slices.Contains(slices.Concat(add.Kits, add.Servers), k.Ref) {
			s.pinned[k.Ref] = k.Pin
		}
	}
	s.choice.Kits, s.choice.Servers = append(s.choice.Kits, add.Kits...), append(s.choice.Servers, add.Servers...)
	return s.selectKits(ctx, false)
}

// Rebuild is Build for a selection that Reselect made. Only the kits that are new
// or have changed are left to install. If nothing differs, it returns the old bundle.
func (s *Selection) Rebuild(ctx context.Context, pool *agentbox.Pool, request agentbox.Request) (*Bundle, error) {
	before := s.before
	if s.Differs(before) == "" {
		return s.withSecretArgs(before, nil), nil // a value that was spent in vain can be given again
	}
	p, err := s.Build(ctx, pool, request)
	if err != nil {
		return nil, err
	}
	p.Installed, p.Spent, p.Hidden = before.Installed, before.Spent, before.Hidden
	p.Setup.Secrets = slices.DeleteFunc(slices.Clone(p.Setup.Secrets), func(secret kit.SecretArg) bool {
		return secret.SpentWhen != "" && secret.Value == ""
	})
	for _, k := range p.Kits {
		same := slices.Contains(before.Kits, k)
		if !same && s.had(k.Name) {
			s.host.Notify(fault.Printable("The kit " + k.Ref + " has changed since the sandbox got it, and is installed again."))
		}
		if !same || before.needsInstall(k.Name) || !maps.Equal(p.argsOf(k.Name), before.argsOf(k.Name)) {
			p.Pending = append(p.Pending, k.Name)
		}
	}
	return p, nil
}

// layersToKeep returns the layers below the mixins of the sandbox that is being changed,
// or nil if there is none or its workload has changed. Its own files, such as dpkg's
// database, go with those layers, and a build of today may differ. Built is how many
// that build has, which is taken for an older bundle that does not say.
func (s *Selection) layersToKeep(built int) []agentbox.Layer {
	if s.before == nil {
		return nil
	}
	now := &Bundle{Args: s.givenArgs()}
	for _, k := range s.pins() {
		if !slices.ContainsFunc(s.members[:s.roots], func(m *member) bool { return m.Name == k.Name }) {
			continue
		}
		if !slices.Contains(s.before.Kits, k) || !maps.Equal(now.argsOf(k.Name), s.before.argsOf(k.Name)) {
			return nil
		}
	}
	layers := s.before.Image.Layers
	return slices.Clone(layers[:min(cmp.Or(s.before.BaseLayers, built), len(layers))])
}

// Hiding returns p with more files that the sandbox must not see, or p itself if it hides them all.
func (p *Bundle) Hiding(files []string) *Bundle {
	hidden := slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Hidden, files))))
	if !slices.ContainsFunc(files, func(file string) bool { return !slices.Contains(p.Hidden, file) }) {
		return p
	}
	next := *p
	next.Hidden = hidden
	return &next
}

// WithoutPorts returns p without the kits' requests to publish these ports.
func (p *Bundle) WithoutPorts(ports []uint16) *Bundle {
	if len(ports) == 0 {
		return p
	}
	next := *p
	next.Setup.Ports = slices.DeleteFunc(slices.Clone(p.Setup.Ports), func(port kit.Port) bool { return slices.Contains(ports, uint16(port.Port)) })
	return &next
}

func (p *Bundle) argsOf(kit string) map[string]string {
	args := maps.Clone(p.Args)
	maps.DeleteFunc(args, func(name, _ string) bool { return name[:strings.LastIndexByte(name, '.')] != kit })
	return args
}

// had reports whether the sandbox that is being changed has the named kit already.
func (s *Selection) had(name string) bool {
	return s.before != nil && slices.ContainsFunc(s.before.Kits, func(k Kit) bool { return k.Name == name })
}

// loadKit loads a kit, at the version that the sandbox has if that is to stay.
func (s *Selection) loadKit(ctx context.Context, ref string) (*source.Source, error) {
	pin := s.pinned[ref]
	found, err := s.loader.Load(ctx, cmp.Or(pin, ref))
	if err == nil && pin != "" {
		found.Ref = ref
	}
	return found, err
}

// earlierArgs returns the values that the sandbox's kits have for the args that were not given again.
func (s *Selection) earlierArgs() (earlier []kit.Assignment) {
	if s.before == nil {
		return nil
	}
	for _, m := range s.members {
		for _, arg := range m.Args {
			value, known := s.before.Args[m.Name+"."+arg.Name]
			for _, secret := range s.before.Setup.Secrets {
				if secret.Kit == m.Name && secret.Env == arg.Env {
					value, known = secret.Value, true
				}
			}
			again := slices.ContainsFunc(s.given, func(a kit.Assignment) bool { return a.Name == arg.Name && cmp.Or(a.Kit, m.Name) == m.Name })
			if known && !again {
				earlier = append(earlier, kit.Assignment{Kit: m.Name, Name: arg.Name, Value: value, From: "the sandbox's record"})
			}
		}
	}
	return earlier
}

// withSpent returns the values of a kit's args. If the sandbox has the kit already,
// the secret args that it has used up count as given.
func (s *Selection) withSpent(m *member) map[string]string {
	values := maps.Clone(m.values)
	for _, arg := range m.Args {
		if _, given := values[arg.Name]; !given && s.had(m.Name) && m.isSecret(arg) {
			values[arg.Name] = ""
		}
	}
	return values
}
