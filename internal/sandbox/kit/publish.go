package kit

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
)

// stagingDir is where a published kit's layers hold its own texts, under its name.
const stagingDir = "/usr/share/sandbox/kit"

// AnnotationPrefix starts the names of a published kit's annotations.
const AnnotationPrefix = "vnd.docker.sandbox.kit."

// Text returns the descriptor's file.
func (d *Descriptor) Text() []byte { return d.text }

// Publish returns the annotations of a v3 kit's image, and the files to add to
// it, by absolute path. Of args, only the values of build args are published.
func (d *Descriptor) Publish(args map[string]string) (annotations map[string]string, files map[string][]byte, err error) {
	fixed := map[string]string{}
	for _, arg := range d.Args {
		if arg.BuildArg != "" {
			fixed[arg.Name] = args[arg.Name]
		}
	}
	r := &reader{Descriptor: d, Inputs: Inputs{Args: fixed}}
	top := r.top().object()
	tree := r.top().plain().(map[string]any)
	delete(tree, "build")
	delete(tree, "dockerfile")
	tree["schemaVersion"] = "3"
	if top.get("version").present() {
		tree["version"] = top.get("version").text()
	}
	for name, value := range fixed {
		declaration := tree["args"].(map[string]any)[name].(map[string]any)
		declaration["default"] = value
		delete(declaration, "required")
	}

	home := path.Join(stagingDir, d.Name)
	files = map[string][]byte{path.Join(home, "kit.yaml"): d.text}
	var types []string
	var stage func(list value, published any)
	stage = func(list value, published any) {
		for i, item := range list.list() {
			o, entry := item.object(), published.([]any)[i].(map[string]any)
			if group := o.get("group"); group.present() {
				stage(group.object().get("capabilities"), entry["group"].(map[string]any)["capabilities"])
				continue
			}
			if types = append(types, o.get("type").text()); o.get("type").text() != docker+"agent-context@1" {
				continue
			}
			if file := o.get("config").object().get("contentFile"); file.present() {
				staged := path.Join(home, file.text())
				files[staged], entry["config"].(map[string]any)["contentFile"] = file.companion(), staged
			}
		}
	}
	stage(top.get("capabilities"), tree["capabilities"])
	slices.Sort(types)

	descriptor, err := json.Marshal(tree)
	if err != nil {
		return nil, nil, err
	}
	annotations = map[string]string{}
	for name, value := range map[string]string{
		AnnotationPrefix + "descriptor":        string(descriptor),
		AnnotationPrefix + "schema-version":    "3",
		AnnotationPrefix + "capabilities":      strings.Join(slices.Compact(types), ","),
		"org.opencontainers.image.title":       top.get("displayName").text(),
		"org.opencontainers.image.description": top.get("description").text(),
		"org.opencontainers.image.authors":     top.get("author").text(),
		"org.opencontainers.image.source":      top.get("sourceUrl").text(),
		"org.opencontainers.image.licenses":    strings.Join(top.get("licenses").texts(), " AND "),
		"org.opencontainers.image.version":     top.get("version").text(),
	} {
		if value != "" {
			annotations[name] = value
		}
	}
	return annotations, files, r.err()
}
