package devcontainer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/mattn/go-shellwords"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

const (
	maxServices     = 64
	maxComposeDepth = 10 // of include and extends
	// maxReferences bounds the variables in a value or a line, since the time to expand them grows faster than their number.
	maxReferences = 100
)

// A composition is a project's Compose files, merged. The host reads them, since
// Compose's own loader would follow their paths anywhere.
type composition struct {
	config *Config
	root   *node
	// main is the sandbox itself, and others are the services to start in it.
	main   *node
	others []*node
	dotEnv map[string]string
	// envFiles holds the variables of each file that has been read, by its path on the host.
	envFiles map[string]map[string]string
	// forwarded has the ports of the other services that the sandbox is to have on its own loopback.
	forwarded map[string][]int
}

func (c *Config) loadCompose() {
	p := &composition{config: c, envFiles: map[string]map[string]string{}, forwarded: map[string][]int{}}
	p.root = p.readFiles(c.root.get("dockerComposeFile").items(), 0)
	name := c.root.get("service")
	if p.main = p.service(name.text()); !p.main.given() {
		name.fail("must name a service of the Compose files")
	}
	if len(p.root.get("services").members()) > maxServices {
		p.root.get("services").fail("has more than the limit of %d services", maxServices)
	}
	if c.failure != nil {
		return
	}
	p.chooseServices()
	c.compose = p
	switch build := p.main.get("build"); {
	case build.given():
		context := build.get("context").or(build).hostPath(build.get("context").text())
		if inline := build.get("dockerfile_inline"); inline.given() {
			c.setRecipe(p.withArgs(build), inline, inline.doc.name+" dockerfile_inline", []byte(inline.text()), context)
			break
		}
		file := cmp.Or(build.get("dockerfile").text(), "Dockerfile")
		if !filepath.IsAbs(file) {
			file = filepath.Join(context, file)
		}
		c.loadRecipe(p.withArgs(build), build, file, context)
	case p.main.get("image").text() != "":
		c.image = p.main.get("image")
	default:
		p.main.fail(`has neither "image" nor "build"`)
	}
}

func (p *composition) service(name string) *node { return p.root.get("services").get(name) }

// readFiles merges the files that paths name. Their own paths start in the folder of the first.
func (p *composition) readFiles(paths []*node, depth int) *node {
	merged, dir := p.config.root.object(), ""
	for i, at := range paths {
		name := at.hostPath(at.text())
		if i == 0 {
			dir = filepath.Dir(name)
		}
		if i == 0 && depth == 0 {
			p.dotEnv = p.readEnv(at, filepath.Join(dir, ".env"), false)
		}
		file := p.readFile(at, name, dir, depth)
		for _, include := range file.get("include").items() {
			if !isScalar(include) {
				include = include.get("path")
			}
			merged = merge(merged, p.readFiles(include.items(), depth+1))
		}
		var services []*node
		for _, service := range file.get("services").members() {
			services = append(services, p.extend(file, service, depth))
		}
		merged = merge(merged, merge(file.without("include", "services"), file.object(file.get("services").object(services...))))
	}
	return merged
}

func (p *composition) readFile(at *node, name, dir string, depth int) *node {
	c := p.config
	if depth > maxComposeDepth {
		at.fail("goes more than the limit of %d files deep", maxComposeDepth)
	}
	if c.failure != nil {
		return at.object()
	}
	text, err := c.folder.read(name)
	if err != nil {
		at.report(err)
		return at.object()
	}
	root, err := (&document{name: c.folder.show(name), dir: dir, expand: p.expand, failure: &c.failure}).parseYAML(text)
	if err != nil {
		c.failure = err
		return at.object()
	}
	root.writeTo(c.digest)
	return root
}

// extend returns a service of file in its long form, merged over the one that it extends.
func (p *composition) extend(file, service *node, depth int) *node {
	extends := service.get("extends")
	if !extends.given() || p.config.failure != nil {
		return longForm(service)
	}
	if depth >= maxComposeDepth {
		extends.fail("goes in a circle, or more than the limit of %d deep", maxComposeDepth)
	}
	name := extends
	if !isScalar(extends) {
		name = extends.get("service")
		if other := extends.get("file"); other.given() {
			path := other.hostPath(other.text())
			file = p.readFile(other, path, filepath.Dir(path), depth+1)
		}
	}
	base := file.get("services").get(name.text())
	if !base.given() {
		name.fail("names no service")
	}
	return merge(p.extend(file, base, depth+1), longForm(service.without("extends")))
}

// longForm gives the fields that have two spellings the one that can be merged by key.
func longForm(service *node) *node {
	var members []*node
	for _, m := range service.members() {
		switch {
		case m.key == "build" && isScalar(m):
			m = m.object(m.named("context"))
		case m.key == "build":
			m = longForm(m)
		case m.key == "env_file" && isScalar(m):
			list := m.object(m)
			list.kind, m = yamlfile.List, list
		case m.kind == yamlfile.List && slices.Contains([]string{"environment", "args", "labels", "extra_hosts", "depends_on", "networks"}, m.key):
			var pairs []*node
			for _, item := range m.children {
				item.expect(yamlfile.Scalar, "a string")
				separator := "="
				if m.key == "extra_hosts" && !strings.Contains(item.written, "=") {
					separator = ":"
				}
				key, value, hasValue := strings.Cut(item.written, separator)
				pair := item.named(key)
				if pair.written = value; !hasValue {
					pair.kind = yamlfile.Empty
				}
				pairs = append(pairs, pair)
			}
			m = merge(m.object(), m.object(pairs...))
		}
		members = append(members, m)
	}
	return service.object(members...)
}

// merge lays over on base as Compose does: objects by key, lists by appending, and commands whole.
func merge(base, over *node) *node {
	if base.kind != over.kind || base.kind < yamlfile.List || slices.Contains([]string{"command", "entrypoint", "test"}, over.key) && over.kind == yamlfile.List {
		if !over.given() && base.kind == yamlfile.Map {
			return base
		}
		return over
	}
	merged := *over
	merged.children = slices.Clone(base.children)
	identity := func(n *node) string {
		if over.kind == yamlfile.Map {
			return n.key
		}
		var text strings.Builder
		n.writeTo(&text)
		return text.String()
	}
	index := map[string]int{}
	for i, child := range merged.children {
		index[identity(child)] = i
	}
	for _, child := range over.children {
		if i, ok := index[identity(child)]; ok {
			merged.children[i] = merge(merged.children[i], child)
		} else {
			index[identity(child)], merged.children = len(merged.children), append(merged.children, child)
		}
	}
	return &merged
}

// lookUp finds a variable where Compose does: in the host's environment, and then in .env.
func (p *composition) lookUp(name string) (string, bool) {
	if value, set := p.config.hostVariable(name); set {
		return value, true
	}
	value, set := p.dotEnv[name]
	return value, set
}

func (p *composition) expand(text string) (string, error) {
	if len(text) > maxValue || strings.Count(text, "${") > maxReferences {
		return "", fmt.Errorf("has more than the limit of %d bytes or %d variables", maxValue, maxReferences)
	}
	expanded, err := template.SubstituteWithOptions(text, p.lookUp, template.WithoutLogging)
	if len(expanded) > maxValue {
		return "", fmt.Errorf("is longer than the limit of %d bytes", maxValue)
	}
	return expanded, err
}

// readEnv reads a file of variables, once.
func (p *composition) readEnv(at *node, name string, required bool) map[string]string {
	if values, known := p.envFiles[name]; known {
		return values
	}
	text, err := p.config.folder.read(name)
	if !required && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	at.report(err)
	values, err := parseEnv(text, p.lookUp)
	if err != nil {
		at.fail("%s: %w", p.config.folder.show(name), err)
	}
	p.config.digest.Write(text)
	p.envFiles[name] = values
	return values
}

// parseEnv bounds what the lines of a file can grow to by referring to each other, and quotes none of them in an error.
func parseEnv(text []byte, lookUp func(string) (string, bool)) (map[string]string, error) {
	values := map[string]string{}
	var pending []byte // the start of a value in quotes that goes over several lines
	number, start, total := 0, 1, 0
	for line := range bytes.Lines(text) {
		number++
		if pending = append(pending, line...); len(pending) > maxValue || bytes.Count(pending, []byte("${")) > maxReferences {
			return nil, fmt.Errorf("line %d has more than the limit of %d bytes or %d variables", start, maxValue, maxReferences)
		}
		if len(pending) > len(line) && !bytes.ContainsAny(line, `"'`) {
			continue
		}
		read, err := dotenv.UnmarshalBytesWithLookup(pending, func(name string) (string, bool) {
			value, set := lookUp(name)
			if !set {
				value, set = values[name]
			}
			if total += len(value); total > maxFile {
				return "", false
			}
			return value, set
		})
		switch {
		case total > maxFile:
			return nil, fmt.Errorf("line %d: the file's variables expand to more than the limit of %d bytes", start, maxFile)
		case err == nil:
			maps.Copy(values, read)
			pending, start = nil, number+1
		case !strings.Contains(err.Error(), "unterminated quoted value"):
			return nil, fmt.Errorf("line %d is not NAME=value, or needs a variable that is not set", start)
		}
	}
	if pending != nil {
		return nil, fmt.Errorf("line %d has a quote that is never closed", start)
	}
	return values, nil
}

// environment returns a service's variables as an object, those of its files included.
func (p *composition) environment(service *node) *node {
	env := service.get("environment").object()
	for _, item := range service.get("env_file").items() {
		required := true
		if !isScalar(item) {
			required, item = !item.get("required").given() || item.get("required").boolean(), item.get("path")
		}
		values := p.readEnv(item, item.hostPath(item.text()), required)
		var members []*node
		for _, name := range slices.Sorted(maps.Keys(values)) {
			members = append(members, item.literal(name, values[name]))
		}
		env = merge(env, env.object(members...))
	}
	return merge(env, p.inherit(service.get("environment")))
}

// inherit gives each member that has no value that of the variable of its name, or else drops it.
func (p *composition) inherit(object *node) *node {
	var members []*node
	for _, m := range object.members() {
		if m.given() {
			members = append(members, m)
		} else if value, set := p.lookUp(m.key); set {
			members = append(members, m.literal(m.key, value))
		}
	}
	return object.object(members...)
}

func (p *composition) withArgs(build *node) *node {
	return build.object(append(build.without("args").children, p.inherit(build.get("args")))...)
}

// mounts returns a service's volumes. Of two with one target, the later counts.
func (p *composition) mounts(service *node) (all []mount) {
	for _, item := range service.get("volumes").items() {
		m := mount{at: item, kind: "volume"}
		if !isScalar(item) {
			m.kind, m.source, m.target = item.get("type").text(), p.config.look(item.get("source")), item.get("target").text()
			m.readOnly = item.get("read_only").boolean()
		} else if parts := splitVolume(item); len(parts) == 1 {
			m.target = parts[0].text()
		} else {
			m.source, m.target = p.config.look(parts[0]), parts[1].text()
			m.readOnly = len(parts) > 2 && slices.Contains(strings.Split(parts[2].text(), ","), "ro")
			if m.source == "" || strings.ContainsAny(m.source[:1], "./~") {
				m.kind = "bind"
			}
		}
		if m.target = absolute(item, m.target); m.kind == "bind" && m.source != "" && m.source[0] != '~' {
			m.source = item.hostPath(m.source)
		}
		all = append(slices.DeleteFunc(all, func(earlier mount) bool { return earlier.target == m.target }), m)
	}
	return all
}

// splitVolume cuts SOURCE:TARGET:OPTIONS at the colons that are not inside a variable's braces.
func splitVolume(item *node) (parts []*node) {
	depth, start := 0, 0
	for i, c := range item.written + ":" {
		switch {
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == ':' && depth <= 0, i == len(item.written):
			part := *item
			part.written, start = item.written[start:i], i+1
			parts = append(parts, &part)
		}
	}
	return parts
}

// words returns a command of Compose, which splits a string as a shell would and runs none.
func words(command *node) []string {
	if !isScalar(command) {
		return command.texts()
	}
	args, err := shellwords.Parse(command.text())
	command.report(err)
	return args
}
