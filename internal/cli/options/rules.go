package options

import (
	"context"
	"slices"

	"github.com/agentbox/agentbox/internal/cli/console"
	"github.com/agentbox/agentbox/internal/home"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/policy"
	"github.com/agentbox/agentbox/internal/sandbox"
)

// maxCompared is how many of the rules that one command adds are compared with all the others.
const maxCompared = 100

// NotePointlessRules says which rules make no difference, now that allow and deny have
// been added: to the named sandbox or lease, or for "" to the global rules.
func NotePointlessRules(ctx context.Context, con *console.Console, name string, allow, deny []string) {
	if len(allow)+len(deny) == 0 {
		return
	}
	source := policy.Sandbox
	if name == "" {
		source = policy.Global
	}
	// The change itself has worked, so whatever fails here only costs the note.
	network, global, _ := RulesInForce(ctx, con, name)
	if name != "" { // another run's rules will not last, so they make nothing pointless
		network.Settings = network.Settings.With(gateway.Settings{Allow: allow})
	}
	all, _ := network.Settings.Rules(global, false)
	allows, _ := policy.ParseAll(policy.Allow, source, allow)
	denies, _ := policy.ParseAll(policy.Deny, source, deny)
	added := slices.Concat(allows, denies)
	told := map[string]bool{}
	tell := func(narrow, wide policy.Rule) {
		if told[narrow.Describe()] || len(told) == maxTold {
			return
		}
		told[narrow.Describe()] = true
		unless := ""
		if narrow.AddsPrivate(wide) {
			unless = ", unless the name has a private address"
		}
		con.Notef("The rule %s makes no difference%s: %s covers all of it.", narrow.Describe(), unless, wide.Describe())
	}
	for _, r := range added[:min(len(added), maxCompared)] {
		for _, other := range all {
			if other.Overrides(r) {
				tell(r, other)
			} else if other.Source == source && r.Overrides(other) {
				tell(other, r)
			}
		}
	}
}

// RulesInForce returns the network of a sandbox, or for "" of a new one, and the global rules.
func RulesInForce(ctx context.Context, con *console.Console, name string) (network sandbox.Network, global []policy.Rule, err error) {
	dirs, err := home.Find()
	if err != nil {
		return network, nil, err
	}
	if network.Settings.Inherit = true; name != "" {
		kept, err := Kept(ctx, con, name)
		if err != nil {
			return network, nil, err
		}
		if network, err = kept.Network(ctx); err != nil {
			return network, nil, err
		}
	}
	global, err = policy.FileIn(dirs.Config).Load()
	return network, global, err
}
