package devcontainer

import (
	"encoding/csv"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

// A mount is one of Docker's. Only its target has been passed to the sandbox.
type mount struct {
	at       *node
	kind     string // bind, volume or tmpfs
	source   string // a volume's name, or an absolute path of the host
	target   string
	readOnly bool
}

// readMount reads a mount of devcontainer.json: an object, or what Docker's --mount takes.
func (c *Config) readMount(n *node) mount {
	m := mount{at: n, kind: "volume"}
	if !isScalar(n) {
		if kind := n.get("type").text(); kind != "" {
			m.kind = kind
		}
		m.source, m.target = c.look(n.get("source")), absolute(n.get("target"), n.get("target").text())
		return m
	}
	reader := csv.NewReader(strings.NewReader(n.written))
	reader.LazyQuotes = true
	fields, _ := reader.Read() // an empty one lacks a target
	for _, field := range fields {
		key, written, _ := strings.Cut(strings.TrimSpace(field), "=")
		value := *n
		switch value.written = written; strings.ToLower(key) {
		case "type":
			m.kind = value.text()
		case "source", "src":
			m.source = c.look(&value)
		case "target", "destination", "dst":
			m.target = value.text()
		}
	}
	if !path.IsAbs(m.target) {
		n.fail("needs target=PATH, with an absolute path")
	}
	m.target = path.Clean(m.target)
	return m
}

// inSandbox returns where the sandbox has a path of the host, if that lies in the project.
func (c *Config) inSandbox(name string) (string, bool) {
	if name = filepath.Clean(name); !fspath.Within(c.project.Folder, name) {
		return "", false
	}
	return path.Join(c.project.Target, fspath.Relative(c.project.Folder, name)), true
}

func isDockerSocket(m mount) bool { return m.kind == "bind" && path.Base(m.source) == "docker.sock" }

// settleMounts makes a link of each mount of the project, and a folder of each volume. It mounts nothing of the host.
func (d *draft) settleMounts() {
	c := d.config
	var mounts []mount
	switch named := c.root.get("workspaceMount"); {
	case c.compose != nil:
		mounts = c.compose.mounts(c.compose.main)
	case !named.blank():
		mounts = []mount{c.readMount(named)}
	default:
		mounts = []mount{{at: c.root, kind: "bind", source: c.project.Folder, target: c.defaultMount()}}
	}
	for _, list := range d.all("mounts") {
		for _, item := range list.items() {
			m := c.readMount(item)
			mounts = append(slices.DeleteFunc(mounts, func(earlier mount) bool { return earlier.target == m.target }), m)
		}
	}
	slices.SortStableFunc(mounts, func(a, b mount) int { return len(a.target) - len(b.target) })
	var volumes []string
	for _, m := range mounts {
		switch {
		case m.kind == "volume":
			volumes = append(volumes, m.target)
		case isDockerSocket(m):
			d.Setup.Docker = true
		case m.kind != "bind" || !d.bind(m):
			d.skip("the " + m.kind + " mount at " + m.target)
		}
	}
	d.Dir = c.project.Target
	if dir := d.resolve(c.workspace); fspath.Within(c.project.Target, dir) {
		d.Dir = dir
	} else if c.workspace != "/" && !d.link(c.workspace, c.project.Target) && !fspath.Within(c.workspace, c.project.Target) {
		d.skip("workspaceFolder")
	}
	for _, target := range volumes {
		if target = d.resolve(target); !fspath.Within(target, d.Dir) && target != "/tmp" && target != "/var/lib/docker" {
			d.Setup.Volumes = append(d.Setup.Volumes, kit.Volume{Kit: Name, Path: target, Mode: 0o755})
		}
	}
}

// bind makes a mount's target lead to its source, as far as that is the project's. It reports whether it could.
func (d *draft) bind(m mount) bool {
	folder := d.config.project.Folder
	if inside, ok := d.config.inSandbox(m.source); ok {
		return d.link(m.target, inside)
	}
	// The templates mount the folder above the project, and then work in the project.
	if source := filepath.Clean(m.source); source == filepath.Dir(folder) || fspath.Within(source, folder) && fspath.Below(m.target, d.config.workspace) {
		return d.link(path.Join(m.target, fspath.Relative(source, folder)), d.config.project.Target)
	}
	return false
}

// link reports whether name can lead to a path in the project. It cannot if the link would lie in the project or above it.
func (d *draft) link(name, to string) bool {
	project := d.config.project.Target
	switch name = d.resolve(name); {
	case name == to:
		return true
	case fspath.Within(project, name), fspath.Within(name, project), fspath.Within("/tmp", name):
		return false
	case slices.ContainsFunc(d.Links, func(l Link) bool { return fspath.Within(name, l.Path) }):
		return false
	}
	d.Links = append(d.Links, Link{name, to})
	return true
}

// resolve follows the links that have been made.
func (d *draft) resolve(name string) string {
	for _, l := range d.Links {
		if fspath.Within(l.Path, name) {
			return path.Join(l.To, fspath.Relative(l.Path, name))
		}
	}
	return name
}
