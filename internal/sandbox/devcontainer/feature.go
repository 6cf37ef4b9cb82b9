package devcontainer

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

const (
	maxFeatures     = 64
	featureManifest = "devcontainer-feature.json"
	featureScript   = "install.sh"
)

// featureFields are those of a feature that are merged with the configuration's.
var featureFields = slices.Concat(lifeCycle, []string{"entrypoint", "mounts", "privileged", "capAdd", "securityOpt", "customizations"})

// A feature is one use of a feature, with its options.
type feature struct {
	at *node // where it was first named
	// ref is as it was named. For a folder, dir is that relative to the project's.
	ref, dir string
	given    map[string]string
	// docker says that the sandbox's own Docker takes its place.
	docker bool
	needs  []*feature

	// These are nil until it has been read.
	files    []file
	metadata *node
}

// id returns a feature's reference without its version.
func id(ref string) string {
	switch {
	case isFolder(ref):
		return "./" + path.Clean(ref)
	case strings.Contains(ref, "://"):
		return ref
	}
	ref, _, _ = strings.Cut(strings.ToLower(ref), "@")
	dir, base := path.Split(ref)
	base, _, _ = strings.Cut(base, ":")
	return dir + base
}

func isFolder(ref string) bool { return strings.HasPrefix(ref, "./") || strings.HasPrefix(ref, "../") }

func isDockerFeature(ref string) bool {
	return !isFolder(ref) && slices.Contains([]string{"docker-in-docker", "docker-outside-of-docker", "docker-from-docker"}, path.Base(id(ref)))
}

// addFeatures adds those that an object names, and reads the ones that are folders. User is the feature that depends on them, if any.
func (c *Config) addFeatures(object *node, user *feature) {
	for _, m := range object.members() {
		if m.written == "false" {
			continue
		}
		f := &feature{at: m, ref: m.key, given: map[string]string{}, docker: isDockerFeature(m.key)}
		if !isScalar(m) {
			for _, option := range m.members() {
				f.given[option.key] = option.text()
			}
		} else if m.written != "true" {
			f.given["version"] = m.text()
		}
		known := slices.IndexFunc(c.features, func(other *feature) bool { return other.ref == f.ref && maps.Equal(other.given, f.given) })
		if known >= 0 {
			f = c.features[known]
		}
		if user != nil {
			user.needs = append(user.needs, f)
		}
		if known < 0 && c.failure == nil {
			c.addFeature(f, user)
		}
	}
}

func (c *Config) addFeature(f, user *feature) {
	c.features = append(c.features, f)
	switch {
	case len(c.features) > maxFeatures:
		f.at.fail("makes more than the limit of %d features", maxFeatures)
	case f.docker:
	case isFolder(f.ref) && user != nil && user.dir == "":
		f.at.fail("a feature that was fetched cannot depend on a folder of the project")
	case isFolder(f.ref):
		f.at.report(c.readLocalFeature(f))
	case strings.Contains(f.ref, "://") && !strings.HasPrefix(f.ref, "https://"), !strings.Contains(f.ref, "/"), path.IsAbs(f.ref):
		f.at.report(fault.Hint(fmt.Errorf("is not a feature's reference"), "write REGISTRY/NAME:VERSION, https://HOST/FILE.tgz or ./FOLDER"))
	}
}

func (c *Config) readLocalFeature(f *feature) (err error) {
	if f.dir, err = c.folder.subfolder(f.at.hostPath(f.ref)); err != nil {
		return err
	}
	if f.files, err = readFolder(c.folder.root, f.dir); err != nil {
		return err
	}
	fmt.Fprintln(c.digest, digestOf(f.files))
	return c.readManifest(f, path.Join(f.dir, featureManifest))
}

// readManifest reads a feature's own description from its files, and adds what it depends on.
func (c *Config) readManifest(f *feature, name string) error {
	find := func(name string) int {
		return slices.IndexFunc(f.files, func(one file) bool { return one.name == name && !one.mode.IsDir() })
	}
	i := find(featureManifest)
	if i < 0 || find(featureScript) < 0 {
		return fault.Inputf("a feature needs %s and %s", featureManifest, featureScript)
	}
	text, err := textfile.ReadAll(strings.NewReader(f.files[i].content), name, maxFile)
	if err != nil {
		return err
	}
	if f.metadata, err = c.parseJSON(name, text); err != nil {
		return err
	}
	f.options() // any variable of the host that a default uses has to be approved too
	c.addFeatures(f.metadata.get("dependsOn"), f)
	return nil
}

// fetched reports whether a document came with an image or a feature from elsewhere, and is not one of the project's files.
func (c *Config) fetched(doc *document) bool {
	return doc.name == metadataLabel || slices.ContainsFunc(c.features, func(f *feature) bool { return f.dir == "" && f.metadata != nil && f.metadata.doc == doc })
}

// options returns the variables that the feature's script gets, in order.
func (f *feature) options() (env []string) {
	values := map[string]string{}
	for _, option := range f.metadata.get("options").members() {
		if _, given := f.given[option.key]; !given && option.get("default").given() {
			values[option.key] = option.get("default").text()
		}
	}
	maps.Copy(values, f.given)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, optionVariable(name)+"="+values[name])
	}
	return env
}

func optionVariable(option string) string {
	name := regexp.MustCompile(`\W`).ReplaceAllString(option, "_")
	if rest := strings.TrimLeft(name, "0123456789_"); rest != name || name == "" {
		name = "_" + rest
	}
	return strings.ToUpper(name)
}

// is reports whether ref names the feature, in any version and by any name that it has had.
func (f *feature) is(ref string) bool {
	own, wanted := id(f.ref), id(ref)
	if own == wanted || f.metadata == nil {
		return own == wanted
	}
	return slices.ContainsFunc(f.metadata.get("legacyIds").texts(), func(old string) bool { return path.Join(path.Dir(own), old) == wanted })
}

// installOrder sorts features in rounds. A round takes those whose dependencies are
// installed and that come first in preferred, in the order of their names.
func installOrder(features []*feature, preferred []string) (ordered []*feature, err error) {
	rank, after := map[*feature]int{}, map[*feature][]*feature{}
	for _, f := range features {
		if rank[f] = slices.IndexFunc(preferred, f.is); rank[f] < 0 {
			rank[f] = len(preferred)
		}
		after[f] = slices.Clone(f.needs)
		if f.metadata == nil {
			continue
		}
		earlier := f.metadata.get("installsAfter").texts()
		for _, other := range features {
			if id(other.ref) != id(f.ref) && slices.ContainsFunc(earlier, other.is) {
				after[f] = append(after[f], other)
			}
		}
	}
	for waiting := slices.Clone(features); len(waiting) > 0; {
		round := slices.DeleteFunc(slices.Clone(waiting), func(f *feature) bool {
			return slices.ContainsFunc(after[f], func(other *feature) bool { return slices.Contains(waiting, other) })
		})
		if len(round) == 0 {
			var names []string
			for _, f := range waiting {
				names = append(names, f.ref)
			}
			return nil, fault.Inputf("these features wait for each other in a circle: %s", strings.Join(names, ", "))
		}
		slices.SortStableFunc(round, func(a, b *feature) int {
			return cmp.Or(cmp.Compare(rank[a], rank[b]), cmp.Compare(id(a.ref), id(b.ref)), cmp.Compare(a.ref, b.ref), cmp.Compare(len(b.given), len(a.given)))
		})
		first := rank[round[0]]
		ordered = append(ordered, slices.DeleteFunc(round, func(f *feature) bool { return rank[f] != first })...)
		waiting = slices.DeleteFunc(waiting, func(f *feature) bool { return slices.Contains(ordered, f) })
	}
	return ordered, nil
}
