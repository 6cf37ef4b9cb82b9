package kit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
)

// Order checks that kits can share a sandbox, and returns their indexes with
// each provider before its users and otherwise as given. Requirements of
// packages are left to CheckPackages.
func Order(kits []*Kit) ([]int, error) {
	type provider struct {
		Provide
		kit int
	}
	var problems []error
	providers := map[string]provider{}
	for i, k := range kits {
		if slices.ContainsFunc(kits[:i], func(other *Kit) bool { return other.Name == k.Name }) {
			return nil, fault.Inputf("two of the kits are named %s", k.Name)
		}
		for _, p := range k.Provides {
			if other, taken := providers[p.Name]; taken && other.kit != i {
				problems = append(problems, fmt.Errorf("the kits %s and %s both provide %s", kits[other.kit].Name, k.Name, p.Name))
			}
			providers[p.Name] = provider{p, i}
		}
	}
	needs := make([][]int, len(kits))
	for i, k := range kits {
		for j, r := range slices.Concat(k.Requires, k.Integrates) {
			switch p, provided := providers[r.Name]; {
			case !provided && j < len(k.Requires) && !isPackage(r.Name):
				problems = append(problems, fmt.Errorf("%s: no kit in this sandbox provides %s; add one with --kit", r.origin.place(), r.Name))
			case provided && !r.metBy(p.Version):
				problems = append(problems, fmt.Errorf("%s: needs %s, but the kit %s provides %s", r.origin.place(), r, kits[p.kit].Name, p.Provide))
			case provided && p.kit != i:
				needs[i] = append(needs[i], p.kit)
			}
		}
		for _, name := range k.Conflicts {
			if p, provided := providers[name]; provided && p.kit != i {
				problems = append(problems, fmt.Errorf("the kit %s conflicts with %s, which the kit %s provides", k.Name, name, kits[p.kit].Name))
			}
		}
	}
	if problems != nil {
		return nil, fault.Input(errors.Join(problems...))
	}
	return sortByNeeds(kits, needs)
}

func sortByNeeds(kits []*Kit, needs [][]int) ([]int, error) {
	var order, trail []int
	var visit func(i int) error
	visit = func(i int) error {
		if start := slices.Index(trail, i); start >= 0 {
			var names []string
			for _, j := range append(trail[start:], i) {
				names = append(names, kits[j].Name)
			}
			return fault.Inputf("the kits need each other in a circle: %s", strings.Join(names, " needs "))
		}
		if slices.Contains(order, i) {
			return nil
		}
		trail = append(trail, i)
		for _, needed := range needs[i] {
			if err := visit(needed); err != nil {
				return err
			}
		}
		trail, order = trail[:len(trail)-1], append(order, i)
		return nil
	}
	for i := range kits {
		if err := visit(i); err != nil {
			return nil, err
		}
	}
	return order, nil
}

// CheckPackages checks the requirements of deb/ and apk/ names that no kit
// provides. It calls installed, for the image's Debian packages and their
// versions, only if there are any.
func CheckPackages(kits []*Kit, installed func() (map[string]string, error)) error {
	var problems []error
	for _, k := range kits {
		for _, r := range k.Requires {
			provides := func(k *Kit) bool {
				return slices.ContainsFunc(k.Provides, func(p Provide) bool { return p.Name == r.Name })
			}
			if !isPackage(r.Name) || slices.ContainsFunc(kits, provides) {
				continue
			}
			packages, err := installed()
			if err != nil {
				return err
			}
			version, present := packages[strings.TrimPrefix(r.Name, "deb/")]
			upstream := version[strings.IndexByte(version, ':')+1:]
			if end := strings.IndexAny(upstream, "-+~"); end >= 0 {
				upstream = upstream[:end]
			}
			if !present || !r.metBy(upstream) {
				problems = append(problems, fmt.Errorf("%s: needs %s, but the image has %s", r.origin.place(), r, cmp.Or(version, "no such package")))
			}
		}
	}
	return fault.Hint(fault.Input(errors.Join(problems...)), "--package adds a Debian package")
}

// Compose joins the setups of kits that are in order.
func Compose(kits []*Kit) (Setup, error) {
	var whole Setup
	var problems []error
	schemas, writers := map[string]int{}, map[string]File{}
	for _, k := range kits {
		schemas[k.Name] = k.Schema
		for _, file := range k.Setup.Files {
			if first, taken := writers[file.Path]; taken && k.Schema == 3 && schemas[first.Kit] == 3 {
				problems = append(problems, fmt.Errorf("%s: the kit %s also writes %s", file.origin.place(), first.Kit, file.origin.written()))
			}
			writers[file.Path] = file
		}
		// One credential has one owner. Schemas 1 and 2 let the later kit take it over.
		for _, c := range k.Setup.Credentials {
			whole.Credentials = slices.DeleteFunc(whole.Credentials, func(first Credential) bool {
				clash := first.Service == c.Service && slices.ContainsFunc(first.Phases, func(p Phase) bool { return slices.Contains(c.Phases, p) })
				if clash && k.Schema == 3 && schemas[first.Kit] == 3 {
					problems = append(problems, fmt.Errorf("the kits %s and %s both ask for the credential %s", first.Kit, k.Name, c.Service))
				}
				return clash
			})
		}
		if k.Schema == 3 && k.Setup.Interactive != nil && whole.Interactive != nil {
			problems = append(problems, fmt.Errorf("the kit %s gives interactive arguments, as an earlier kit does", k.Name))
		}
		if whole.contradicts(k.Setup) {
			problems = append(problems, fmt.Errorf("the kit %s describes the agent's sessions in another way than an earlier kit", k.Name))
		}
		whole.add(k.Setup)
	}
	problems = append(problems, whole.checkSessions(), whole.checkStorage())
	whole.SkillFolders = slices.Compact(slices.Sorted(slices.Values(whole.SkillFolders)))
	for _, hooks := range [][]Hook{whole.Install, whole.Startup} {
		slices.SortStableFunc(hooks, func(a, b Hook) int { return cmp.Compare(a.order, b.order) })
	}
	return whole, fault.Input(errors.Join(problems...))
}
