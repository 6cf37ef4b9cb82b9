package apt

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"pault.ag/go/debian/version"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Package is one version of a binary package.
type Package struct {
	Name string

	stanza
	source *Source
}

// Filename is where the package's .deb lies in its archive.
func (p *Package) Filename() string { return p.get("Filename") }

func (p *Package) file() file {
	size, _ := strconv.ParseInt(p.get("Size"), 10, 64) // without one, the checksum fails
	return file{strings.TrimPrefix(p.Filename(), "./"), p.get("SHA256"), size}
}

func (p *Package) newer(than *Package) bool {
	a, _ := version.Parse(p.get("Version"))
	b, _ := version.Parse(than.get("Version"))
	return version.Compare(a, b) > 0
}

// needs returns the package's dependencies, each as the names of its alternatives.
func (p *Package) needs() [][]string {
	return relations(p.get("Pre-Depends") + "," + p.get("Depends"))
}

func relations(field string) (all [][]string) {
	for relation := range strings.SplitSeq(field, ",") {
		var names []string
		for name := range strings.SplitSeq(relation, "|") {
			name = strings.TrimSpace(name)
			if end := strings.IndexAny(name, " \t\n(:"); end >= 0 {
				name = name[:end]
			}
			if name != "" {
				names = append(names, name)
			}
		}
		if names != nil {
			all = append(all, names)
		}
	}
	return all
}

func parsePackages(text string, source *Source) (packages []*Package) {
	for _, s := range stanzas(text) {
		packages = append(packages, &Package{s.get("Package"), s, source})
	}
	return packages
}

// An Index holds the newest version of each package in a system's archives.
type Index struct {
	packages  map[string]*Package
	providers map[string][]*Package
	system    *System
	releases  []*release
}

func newIndex(packages []*Package) *Index {
	x := &Index{packages: make(map[string]*Package, len(packages)), providers: map[string][]*Package{}}
	for _, p := range packages {
		if known := x.packages[p.Name]; known == nil || p.newer(known) {
			x.packages[p.Name] = p
		}
	}
	for _, p := range packages {
		if x.packages[p.Name] == p {
			for _, provided := range relations(p.get("Provides")) {
				x.providers[provided[0]] = append(x.providers[provided[0]], p)
			}
		}
	}
	return x
}

// Get returns the package with exactly this name, or nil.
func (x *Index) Get(name string) *Package { return x.packages[name] }

// providing returns the package called name, followed by those that provide the name.
func (x *Index) providing(name string) []*Package {
	if p := x.packages[name]; p != nil {
		return append([]*Package{p}, x.providers[name]...)
	}
	return x.providers[name]
}

// Check fails unless a package has or provides each name.
func (x *Index) Check(names []string) error {
	for _, name := range names {
		if len(x.providing(name)) == 0 {
			return fault.Hint(fault.Inputf("%s %s has no package %q", x.system.ID, x.system.Codename, name),
				"names differ between releases: look for it with `apt-cache search` in a sandbox")
		}
	}
	return nil
}

// Essential returns the names of the packages that every other package assumes to be
// installed.
func (x *Index) Essential() (names []string) {
	for name, p := range x.packages {
		if p.get("Essential") == "yes" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Closure returns the named packages and their dependencies, each after its own dependencies
// unless a cycle prevents that. Among alternatives it picks one that is named or already
// picked, or else the first. That is enough for the few packages that must be installed before
// apt can run.
func (x *Index) Closure(names []string) ([]*Package, error) {
	if err := x.Check(names); err != nil {
		return nil, err
	}
	var (
		ordered []*Package
		seen    = map[*Package]bool{}
		take    func(*Package) error
	)
	wanted := func(p *Package) bool { return seen[p] || slices.Contains(names, p.Name) }
	take = func(p *Package) error {
		if seen[p] {
			return nil
		}
		seen[p] = true
		for _, alternatives := range p.needs() {
			var choices []*Package
			for _, name := range alternatives {
				choices = append(choices, x.providing(name)...)
			}
			if len(choices) == 0 {
				return fmt.Errorf("%s needs %s, which the archive lacks", p.Name, alternatives[0])
			}
			if err := take(choices[max(slices.IndexFunc(choices, wanted), 0)]); err != nil {
				return err
			}
		}
		ordered = append(ordered, p)
		return nil
	}
	for _, name := range names {
		if err := take(x.providing(name)[0]); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

// Candidates returns a package list with all that apt could choose to satisfy
// names. Apt reads it in a fraction of the time it takes for the whole archive's.
func (x *Index) Candidates(names []string) []byte {
	reached, asked := map[string]*Package{}, map[string]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		if asked[queue[0]] {
			continue
		}
		asked[queue[0]] = true
		for _, p := range x.providing(queue[0]) {
			reached[p.Name] = p
			queue = append(queue, slices.Concat(p.needs()...)...)
		}
	}
	var list bytes.Buffer
	for _, name := range slices.Sorted(maps.Keys(reached)) {
		list.WriteString(strings.TrimSpace(string(reached[name].stanza)) + "\n\n")
	}
	return list.Bytes()
}
