package kit

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func (k *Kit) readV3(v value) {
	top := v.object("schemaVersion", "kind", "displayName", "author", "description", "sourceUrl", "licenses", "iconUrl", "version",
		"provides", "requires", "integrates", "conflicts", "args", "capabilities", "build", "dockerfile", "kits")
	switch kind := top.get("kind").required(); kind.text() {
	case "sandbox":
		k.Kind = Workload
	case string(Set):
		kind.want(v.r.Folder != nil, "workload or mixin once it is published")
	default:
		k.Kind = Kind(kind.oneOf(string(Workload), string(Mixin), string(Set)))
	}
	if v.r.IsSet() {
		k.Kind, k.ListedKind = Set, k.Kind
	}
	k.Title, k.Description = top.get("displayName").written(), top.get("description").written()
	top.get("licenses").texts()
	top.get("iconUrl").want(strings.HasPrefix(top.get("iconUrl").text(), "https://"), "an https URL")
	k.Version = top.get("version").text()
	top.get("version").want(isVersion(k.Version), "a version, such as 1.2.0, without a leading v")

	fallback := k.Version
	if tag := strings.TrimPrefix(v.r.Tag, "v"); isVersion(tag) && len(tag) < 40 { // not a commit
		fallback = tag
	}
	for _, item := range top.get("provides").list() {
		provide := readProvide(item)
		provide.Version = cmp.Or(provide.Version, fallback)
		k.Provides = append(k.Provides, provide)
	}
	k.Requires, k.Integrates = readRequirements(top.get("requires")), readRequirements(top.get("integrates"))
	for _, item := range top.get("conflicts").list() {
		k.Conflicts = append(k.Conflicts, featureName(item, item.text()))
	}

	if v.r.Folder != nil {
		k.readRecipe(top)
	}
	k.readCapabilities(top.get("capabilities"))
	for _, arg := range v.r.Descriptor.Args {
		value, known := v.r.Inputs.Args[arg.Name]
		secret := slices.ContainsFunc(k.Setup.Secrets, func(s SecretArg) bool { return s.Env == arg.Env })
		switch {
		case !known || arg.unset && value == "":
		case arg.Env != "" && !secret:
			k.Setup.Env = append(k.Setup.Env, arg.Env+"="+value)
		case arg.BuildArg != "" && k.Recipe != nil:
			k.Recipe.Args[arg.BuildArg] = value
		}
	}
}

func (k *Kit) readRecipe(top object) {
	r := top.r
	stem := strings.TrimSuffix(path.Base(r.File), path.Ext(r.File))
	recipe := &Recipe{File: r.File, Args: map[string]string{}}
	switch given := top.either("dockerfile", "build", "kits"); {
	case r.dockerfile:
		given.want(false, "left out, since this file is itself the Dockerfile")
		recipe.Text = r.text
	case k.Kind == Set:
		k.readSet(top.get("kits"))
		return
	case top.get("build").present():
		// Args reach a build as ARG values only, so they stay out of its commands.
		recipe.Text, recipe.Line = []byte(given.written()), given.node.TextLine()-1
	case given.present():
		recipe.File, recipe.Text = r.beside(given.written()), given.companion()
	default:
		name := stem + ".dockerfile"
		if _, err := fs.Stat(r.Folder, name); err != nil {
			if k.Kind == Workload {
				given.fail("a workload needs content: add %s beside the descriptor", name)
			}
			return
		}
		given.node = top.node.Absent("dockerfile")
		given.node.Kind, given.node.Text = yamlfile.Scalar, name
		recipe.File, recipe.Text = r.beside(name), given.companion()
	}
	k.Recipe = recipe
}
