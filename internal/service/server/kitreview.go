package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/network/gateway"
	"github.com/agentbox/agentbox/internal/network/secret"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/source"
	"github.com/agentbox/agentbox/internal/service/server/api"
)

// maxExtends is more than a workload may extend, which [sandbox.Prepare] enforces.
const maxExtends = 8

// A kitReview compares an order's kits as the operator listed them, with their
// default args, and as the caller asks for them.
type kitReview struct {
	listed, asked []*kit.Kit
	usesEnv       bool
	// hasSecret reports whether a secret is stored, and the token may use it.
	hasSecret func(name string) bool
}

// reviewKits loads an order's kits, and refuses what can be judged before anything is built.
func (s *Server) reviewKits(ctx context.Context, token *Token, order Order) (*kitReview, error) {
	loader := source.Loader{Store: image.NewStore(s.Dirs.Images, nil), Dir: filepath.Join(s.Dirs.Images, "kits")}
	defer loader.Store.Close()
	sources, err := loadKits(ctx, loader, order)
	var descriptors []*kit.Descriptor
	for _, found := range sources {
		defer found.Close()
		if descriptors = append(descriptors, found.Descriptor); err == nil && found.IsSet() {
			// Its kits would not be reviewed, and its args could choose others.
			err = fault.Hint(fault.Inputf("%s is a set, which a server takes only as published", found.Name), "name its kits one by one")
		}
	}
	if err != nil {
		return nil, err
	}
	values, err := assignArgs(descriptors, order.KitArgs)
	if err != nil {
		return nil, err
	}
	r := &kitReview{hasSecret: func(name string) bool {
		_, err := secret.StoreIn(s.Dirs.Config).Get(name)
		return err == nil && token.mayUseSecret(name)
	}}
	for i, d := range descriptors {
		if err := r.add(d, values[i]); err != nil {
			return nil, err
		}
	}
	return r, r.permit(token)
}

// loadKits returns the workload, those that it extends, and the mixins. The caller
// closes them, also if there is an error.
func loadKits(ctx context.Context, loader source.Loader, order Order) (all []*source.Source, _ error) {
	for ref := cmp.Or(order.Workload, shell); ref != ""; {
		found, err := loader.Load(ctx, ref)
		if err != nil {
			return all, err
		}
		all, ref = append(all, found), found.Extends()
		if len(all) > maxExtends || ref != "" && found.Pin != "" && source.IsLocal(ref) {
			return all, fault.Inputf("%s: extends: goes too deep, or from a fetched kit to the server's files", found.File)
		}
	}
	for _, ref := range order.Kits {
		found, err := loader.Load(ctx, ref)
		if err != nil {
			return all, err
		}
		all = append(all, found)
	}
	return all, nil
}

func assignArgs(descriptors []*kit.Descriptor, args []string) (_ []map[string]string, err error) {
	given := make([]kit.Assignment, len(args))
	for i, text := range args {
		if given[i], err = kit.ParseAssignment(text, fmt.Sprintf("kit_args[%d]", i)); err != nil {
			return nil, err
		}
	}
	return kit.Assign(descriptors, given)
}

func (r *kitReview) add(d *kit.Descriptor, values map[string]string) error {
	asked, err := d.Expand(kit.Inputs{Args: values, Bound: r.hasSecret})
	if err != nil {
		return err
	}
	// An arg that is left out stays a reference, which equals no value of a caller's.
	defaults := map[string]string{}
	for _, arg := range d.Args {
		if !arg.Required && (arg.Default != "" || values[arg.Name] == "") {
			defaults[arg.Name] = arg.Default
		}
	}
	listed, err := d.Expand(kit.Inputs{Args: defaults, Bound: r.hasSecret})
	if err != nil {
		return err
	}
	r.listed, r.asked, r.usesEnv = append(r.listed, listed), append(r.asked, asked), r.usesEnv || d.UsesEnv()
	return nil
}

// permit refuses args that change a build, since builds pull with the server's
// credentials and reach more than the token may. It also refuses a kit that cannot
// do without a secret that the token may not use.
func (r *kitReview) permit(token *Token) error {
	for i, asked := range r.asked {
		if err := token.permitDocker(asked.Setup.Docker); err != nil { // before anything is built for it
			return err
		}
		if !token.Can(Host) && !sameBuild(r.listed[i], asked) {
			return fault.Hint(fmt.Errorf("%w: the args change how the kit %s is built, which takes the scope host", api.ErrForbidden, asked.Name),
				"the server's operator can list a copy of the kit that has those values as its defaults")
		}
		for _, c := range asked.Setup.Credentials {
			if c.Required() && !token.mayUseSecret(c.Service) {
				return token.refuse(fmt.Sprintf("the secret %.80q, which the kit %s requires", c.Service, asked.Name), "secrets")
			}
		}
	}
	return nil
}

func sameBuild(a, b *kit.Kit) bool {
	x, y := cmp.Or(a.Recipe, &kit.Recipe{}), cmp.Or(b.Recipe, &kit.Recipe{})
	return a.Image == b.Image && slices.Equal(x.Text, y.Text) && maps.Equal(x.Args, y.Args)
}

// secrets names those that the kits ask for and can be given.
func (r *kitReview) secrets() (names []string) {
	for _, k := range r.asked {
		for _, c := range k.Setup.Credentials {
			if r.hasSecret(c.Service) {
				names = append(names, c.Service)
			}
		}
	}
	return names
}

// A kitRule is one rule of one phase.
type kitRule struct {
	text          string
	install, deny bool
}

func kitRules(setup kit.Setup) map[kitRule]bool {
	all := map[kitRule]bool{}
	for _, rule := range setup.Rules {
		for _, text := range rule.Texts() {
			all[kitRule{text, rule.Phase == kit.Install, rule.Deny}] = true
		}
	}
	return all
}

func (r *kitReview) listedRules() map[kitRule]bool {
	all := map[kitRule]bool{}
	for _, k := range r.listed {
		maps.Copy(all, kitRules(k.Setup))
	}
	return all
}

// network returns the order's network with the kits' grants. An allow rule that
// comes from the caller's args or variables counts as the caller's own: it must be
// within the token's rules, and the ceiling on private addresses holds for it.
func (r *kitReview) network(token *Token, order Order, grants []gateway.Grant) (agentbox.Network, error) {
	n, listed, denied := order.Network, r.listedRules(), map[kitRule]bool{}
	for _, grant := range grants {
		var agreed, chosen []string
		for _, text := range grant.Allow {
			if listed[kitRule{text: text, install: grant.Install}] {
				agreed = append(agreed, text)
			} else {
				chosen = append(chosen, text)
			}
		}
		if err := token.permitRules(chosen); err != nil {
			return n, fmt.Errorf("kit %s, with these args and variables: %w", grant.Kit, err)
		}
		if n.Mode != agentbox.NetworkNone {
			n.Allow = slices.Concat(n.Allow, chosen)
		}
		for _, text := range grant.Deny {
			denied[kitRule{text, grant.Install, true}] = true
		}
		grant.Allow = agreed
		n.Grants = append(n.Grants, grant)
	}
	for rule := range listed {
		if rule.deny && !denied[rule] && isLifted(rule.text, order.Env) {
			return n, fmt.Errorf("%w: the args or variables lift a kit's denial of %s, which takes the scope host", api.ErrForbidden, rule.text)
		}
	}
	return n, nil
}

// isLifted reports whether the caller has replaced a listed rule that the sandbox
// lacks, rather than filled in one that has no default.
func isLifted(rule string, env []string) bool {
	return !strings.Contains(rule, "${{") || slices.ContainsFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.Contains(rule, "kit.env."+name+" ")
	})
}

// networkFromArgs reports whether the kits' rules or credentials may hold the values of the caller's args or variables.
func (r *kitReview) networkFromArgs(built kit.Setup, env []string) bool {
	for i, asked := range r.asked {
		if !reflect.DeepEqual(asked.Setup.Credentials, r.listed[i].Setup.Credentials) {
			return true
		}
	}
	return r.usesEnv && len(env) > 0 || !maps.Equal(kitRules(built), r.listedRules())
}
