package devcontainer

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

const (
	// composeFile is where the sandbox has the other services, with every variable and path filled in.
	composeFile = "/etc/agentbox/devcontainer-compose.json"
	// subnet is that of the services' one network. The sandbox is its first address.
	subnet = "172.30.254."
)

// serviceFields are those of the dev container's own service that are acted on, or that hold of every sandbox.
var serviceFields = []string{
	"image", "build", "environment", "env_file", "user", "volumes", "ports", "expose", "command", "entrypoint", "depends_on", "links",
	"network_mode", "networks", "hostname", "container_name", "working_dir", "init", "tty", "stdin_open", "restart", "profiles",
}

// networkFields say how a service is connected, which is decided anew for each.
var networkFields = []string{"network_mode", "networks", "ports", "expose", "links"}

// sharesWith returns the service whose network a service uses, or "".
func sharesWith(service *node) string {
	if other, ok := strings.CutPrefix(service.get("network_mode").text(), "service:"); ok {
		return other
	}
	return ""
}

// chooseServices finds those that runServices names, or else all without a profile, and what they need.
func (p *composition) chooseServices() {
	var choose func(at *node, name string)
	chosen := map[string]bool{}
	choose = func(at *node, name string) {
		service := p.service(name)
		if !service.given() {
			at.fail("names the service %.80q, which the Compose files do not have", name)
		}
		if chosen[name] || !service.given() {
			return
		}
		if chosen[name] = true; name != p.main.key {
			p.others = append(p.others, service)
		}
		for _, needed := range service.get("depends_on").members() {
			choose(needed, needed.key)
		}
		for _, link := range service.get("links").items() {
			name, _, _ := strings.Cut(link.text(), ":")
			choose(link, name)
		}
		if other := sharesWith(service); other != "" {
			choose(service.get("network_mode"), other)
		}
	}
	choose(p.main, p.main.key)
	named := p.config.root.get("runServices")
	for _, item := range named.items() {
		choose(item, item.text())
	}
	for _, service := range p.root.get("services").members() {
		if named.blank() && service.get("profiles").blank() {
			choose(service, service.key)
		}
	}
	p.others = slices.Clip(p.others)
}

// networkOwner follows network_mode to the service that has the network.
func (p *composition) networkOwner(name string) string {
	for range maxServices {
		other := sharesWith(p.service(name))
		if other == "" {
			break
		}
		name = other
	}
	return name
}

// isLocal reports whether a service has the sandbox's own network.
func (p *composition) isLocal(name string) bool {
	owner := p.networkOwner(name)
	return owner == p.networkOwner(p.main.key) || p.service(owner).get("network_mode").text() == "host"
}

// forward brings a port of a service to the sandbox's loopback, and reports whether it can. P may be nil.
func (p *composition) forward(name string, port int) bool {
	if p == nil || name != p.main.key && !slices.Contains(p.others, p.service(name)) {
		return false
	}
	if owner := p.networkOwner(name); !p.isLocal(name) && !slices.Contains(p.forwarded[owner], port) {
		p.forwarded[owner] = append(p.forwarded[owner], port)
	}
	return true
}

// address returns a service's, or "" if it has the sandbox's network.
func (p *composition) address(name string) string {
	if p.isLocal(name) {
		return ""
	}
	return fmt.Sprint(subnet, 2+slices.Index(p.others, p.service(p.networkOwner(name))))
}

// names returns each name that a service goes by, with the service.
func (p *composition) names() map[string]string {
	names, valid := map[string]string{}, regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	add := func(at *node, name, service string) {
		if name != "" && !valid.MatchString(name) {
			at.fail("is not a host's name")
		} else if name != "" && name != "localhost" {
			names[name] = service
		}
	}
	all := append(p.others, p.main)
	for _, service := range all {
		aliases := []*node{service.get("hostname"), service.get("container_name")}
		for _, network := range service.get("networks").members() {
			aliases = append(aliases, network.get("aliases").items()...)
		}
		for _, alias := range aliases {
			add(alias, alias.text(), service.key)
		}
		for _, link := range service.get("links").items() {
			linked, alias, _ := strings.Cut(link.text(), ":")
			add(link, alias, linked)
		}
	}
	for _, service := range all {
		add(service, service.key, service.key)
	}
	return names
}

// hosts returns the address of each name, given the one at which the sandbox is reached.
func (p *composition) hosts(sandbox string) map[string]string {
	hosts := p.names()
	for name, service := range hosts {
		if hosts[name] = p.address(service); hosts[name] == "" {
			hosts[name] = sandbox
		}
	}
	return hosts
}

// settleServices has Docker inside run the services other than the dev container's own.
func (d *draft) settleServices() {
	p := d.config.compose
	if p == nil {
		return
	}
	for _, key := range unusedKeys(p.main, serviceFields...) {
		d.skip(p.main.key + "." + key)
	}
	for _, key := range unusedKeys(p.main.get("build"), "context", "dockerfile", "dockerfile_inline", "args", "target") {
		d.skip(p.main.key + ".build." + key)
	}
	if len(p.others) == 0 {
		return
	}
	services, volumes := map[string]any{}, map[string]any{}
	var started []string
	for _, service := range p.others {
		services[service.key], started = d.translate(service, volumes), append(started, service.key)
	}
	network := map[string]any{"ipam": map[string]any{"config": []any{map[string]any{"subnet": subnet + "0/24", "gateway": subnet + "1"}}}}
	project := map[string]any{"name": "devcontainer", "services": services, "volumes": volumes, "networks": map[string]any{"default": network}}
	for _, kind := range []string{"secrets", "configs"} {
		project[kind] = d.translateFiles(kind)
	}
	content, err := json.MarshalIndent(project, "", "  ")
	p.root.report(err)
	d.Setup.Docker = true
	d.Services = []kit.Hook{rootHook("dockerComposeFile", p.startScript(content))}
	d.grants = append(d.grants, consent.Grant{
		Kind: consent.Command, Install: true, Target: fmt.Sprintf("the services %s (%.16s)", strings.Join(started, ", "), image.Key(string(content))),
	})
	direct, _ := getenv(d.Env, "NO_PROXY")
	direct = strings.Trim(direct+","+strings.Join(slices.Sorted(maps.Keys(p.names())), ","), ",")
	d.Env = append(unsetenv(d.Env, "NO_PROXY"), "NO_PROXY="+direct)
}

// startScript names the services in the sandbox, starts them, and waits as the dev container's depends_on says.
func (p *composition) startScript(project []byte) string {
	const compose = "docker compose -f " + composeFile
	lines := []string{"set -e", "mkdir -p /etc/agentbox", "printf '%s\\n' " + quote(string(project)) + " >" + composeFile}
	hosts := p.hosts("127.0.0.1")
	for _, name := range slices.Sorted(maps.Keys(hosts)) {
		lines = append(lines, fmt.Sprintf("grep -qxF %[1]s /etc/hosts || echo %[1]s >>/etc/hosts", quote(hosts[name]+" "+name)))
	}
	lines = append(lines, compose+" --progress quiet up --detach")
	for _, needed := range p.main.get("depends_on").members() {
		switch name := quote(needed.key); needed.get("condition").text() {
		case "service_healthy":
			lines = append(lines, compose+" --progress quiet up --detach --no-deps --wait "+name)
		case "service_completed_successfully":
			lines = append(lines, fmt.Sprintf(`[ "$(docker wait "$(%s ps --all --quiet %s)")" = 0 ] || { echo %[2]s failed >&2; exit 1; }`, compose, name))
		}
	}
	return strings.Join(lines, "\n")
}

// translate returns one of the other services as Compose inside is to read it, and adds the volumes that it names.
func (d *draft) translate(service *node, volumes map[string]any) map[string]any {
	p := d.config.compose
	decided := append([]string{"environment", "env_file", "label_file", "volumes", "volumes_from", "depends_on", "build", "profiles", "develop"}, networkFields...)
	out, _ := plain(service.without(decided...)).(map[string]any)
	out["environment"], out["volumes"] = plain(p.environment(service)), d.translateMounts(service, volumes)
	for _, key := range []string{"label_file", "volumes_from", "develop"} {
		if !service.get(key).blank() {
			d.skip(service.key + "." + key)
		}
	}
	needs := map[string]any{}
	for _, needed := range service.get("depends_on").without(p.main.key).members() {
		if needs[needed.key] = plain(needed); !needed.given() {
			needs[needed.key] = map[string]any{"condition": "service_started"}
		}
	}
	out["depends_on"] = needs
	if build := service.get("build"); build.given() {
		context, inside := d.config.inSandbox(build.get("context").or(build).hostPath(build.get("context").text()))
		if !inside {
			build.get("context").fail("is outside the folder %s", d.config.project.Folder)
		}
		translated, _ := plain(p.withArgs(build)).(map[string]any)
		translated["context"], out["build"] = escape(context), translated
	}
	sandbox := subnet + "1"
	switch other := sharesWith(service); {
	case p.isLocal(service.key):
		out["network_mode"], sandbox = "host", "127.0.0.1"
		delete(out, "hostname")
	case other != "":
		out["network_mode"] = "service:" + other
		return out // it has the other's names too
	default:
		out["networks"] = map[string]any{"default": map[string]any{"ipv4_address": p.address(service.key)}}
		ports := []string{}
		for _, port := range p.forwarded[service.key] {
			ports = append(ports, fmt.Sprintf("127.0.0.1:%d:%[1]d", port))
		}
		if out["ports"] = ports; !service.get("ports").blank() {
			d.skip(service.key + ".ports")
		}
	}
	hosts, _ := plain(service.get("extra_hosts").object(service.get("extra_hosts").members()...)).(map[string]any)
	for name, address := range p.hosts(sandbox) {
		hosts[name] = address
	}
	out["extra_hosts"] = hosts
	return out
}

func (d *draft) translateMounts(service *node, volumes map[string]any) []any {
	p, all := d.config.compose, []any{}
	own := p.mounts(p.main)
	for _, m := range p.mounts(service) {
		shared := slices.IndexFunc(own, func(other mount) bool { return other.kind == "volume" && other.source == m.source && m.source != "" })
		inside, inProject := d.config.inSandbox(m.source)
		switch {
		case m.kind == "volume" && shared >= 0:
			m.kind, m.source = "bind", d.resolve(own[shared].target)
		case m.kind == "volume" && m.source != "":
			if !slices.ContainsFunc(p.root.get("volumes").members(), func(v *node) bool { return v.key == m.source }) {
				m.at.fail("names a volume that the Compose files do not declare")
			}
			volumes[m.source] = map[string]any{} // its driver and options could name a path
		case m.kind == "volume" || m.kind == "tmpfs":
			m.source = ""
		case isDockerSocket(m):
			m.source = "/var/run/docker.sock"
		case m.kind == "bind" && inProject:
			if m.source = inside; isScalar(m.at) { // its source reaches the sandbox after all
				m.at.text()
			} else {
				m.at.get("source").text()
			}
		default:
			d.skip("the " + m.kind + " mount at " + m.target + " of " + service.key)
			continue
		}
		translated := map[string]any{"type": m.kind, "target": escape(m.target), "read_only": m.readOnly}
		if m.source != "" {
			translated["source"] = escape(m.source)
		}
		if m.kind == "bind" {
			translated["bind"] = map[string]any{"create_host_path": true}
		}
		all = append(all, translated)
	}
	return all
}

// translateFiles returns the secrets or the configs that the other services use. Their files are read inside the sandbox.
func (d *draft) translateFiles(kind string) map[string]any {
	p, all := d.config.compose, map[string]any{}
	for _, service := range p.others {
		for _, use := range service.get(kind).items() {
			if !isScalar(use) {
				use = use.get("source")
			}
			declared := p.root.get(kind).get(use.text())
			if file := declared.get("file"); !file.given() {
				all[declared.key] = plain(declared)
			} else if inside, ok := d.config.inSandbox(file.hostPath(file.text())); ok {
				all[declared.key] = map[string]any{"file": escape(inside)}
			} else {
				file.fail("is outside the folder %s", d.config.project.Folder)
			}
		}
	}
	return all
}

// plain returns n's value with its variables filled in. Every scalar is a string, which Compose converts where it needs a number.
func plain(n *node) any {
	switch n.kind {
	case yamlfile.Map:
		object := map[string]any{}
		for _, m := range n.children {
			object[m.key] = plain(m)
		}
		return object
	case yamlfile.List:
		list := []any{}
		for _, item := range n.children {
			list = append(list, plain(item))
		}
		return list
	case yamlfile.Scalar:
		return escape(n.text())
	}
	return nil
}

// escape keeps Compose from expanding a text again.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }
