package kit

import "slices"

// sentinel is what kits written for Docker Sandboxes send in place of a key.
const sentinel = "proxy-managed"

func (k *Kit) readV1(v value) {
	top := v.object("schemaVersion", "kind", "name", "version", "displayName", "description", "sourceURL", "licenses", "locked", "security",
		"args", "agent", "sandbox", "extends", "mixins", "requires", "memory", "agentContext", "network", "publishedPorts",
		"credentials", "environment", "oauth", "commands", "volumes", "tmpfs", "settings", "kitDir")
	block := top.either("agent", "sandbox")
	k.readLegacy(top, top.get("kind").required().oneOf("agent", "sandbox", "mixin"), block)

	agent := block.object("image", "aiFilename", "entrypoint", "resources", "persistence")
	entrypoint := agent.get("entrypoint").object("run", "args", "ttyArgs", "pipeMode")
	k.Entrypoint, k.Cmd, k.Setup.Interactive = entrypoint.get("run").texts(), entrypoint.get("args").texts(), entrypoint.get("ttyArgs").texts()
	k.Setup.readResources(agent.get("resources").object("cpu", "memoryMB", "gpu"))
	k.readLegacyContext(agent.get("aiFilename"), top.either("memory", "agentContext"))

	network := top.get("network").object("allowedDomains", "deniedDomains", "serviceDomains", "serviceAuth", "publishedPorts")
	k.Setup.readLegacyRules(network.get("allowedDomains"), network.get("deniedDomains"))
	k.Setup.readLegacyPorts(network.get("publishedPorts"))
	k.Setup.readLegacyPorts(top.get("publishedPorts"))
	k.Setup.readVolumeMap(top.get("tmpfs"), true)
	k.Setup.readLegacySetup(top.get("commands").object("install", "startup", "initFiles"), "initFiles")
	k.readV1Credentials(top, network)

	environment := top.get("environment").object("variables", "proxyManaged")
	k.Setup.readVariables(environment.get("variables"))
	for _, name := range environment.get("proxyManaged").list() {
		if !slices.ContainsFunc(k.Setup.Credentials, func(c Credential) bool { return c.Env == name.text() }) {
			k.Setup.Env = append(k.Setup.Env, name.variable()+"="+sentinel)
		}
	}
}

// readV1Credentials gathers each service from the four places where schema 1 speaks of it.
func (k *Kit) readV1Credentials(top, network object) {
	service := func(name value) *Credential {
		i := slices.IndexFunc(k.Setup.Credentials, func(c Credential) bool { return c.Service == name.text() })
		if i < 0 {
			i = len(k.Setup.Credentials)
			k.Setup.Credentials = append(k.Setup.Credentials, Credential{Kit: k.Name, Service: readService(name), Optional: true, Phases: []Phase{Install, Runtime}})
		}
		return &k.Setup.Credentials[i]
	}
	headers := network.get("serviceAuth").object()
	for domain, name := range network.get("serviceDomains").pairs() {
		if auth := headers.get(name.required().text()).object("headerName", "valueFormat"); auth.present() {
			c := service(name)
			c.Inject = append(c.Inject, Inject{Domain: readHost(domain), Header: readHeader(auth.get("headerName").required()), Format: readFormat(auth.get("valueFormat"))})
		}
	}
	// A source also names variables and files of the host's, which no kit gets to read.
	for name, source := range top.get("credentials").object("sources").get("sources").pairs() {
		o, c := source.object("env", "file", "priority", "required"), service(name)
		c.Optional = !o.get("required").boolean()
		if names := o.get("env").list(); len(names) > 0 {
			c.Env = names[0].variable()
		}
	}
	if oauth := top.get("oauth"); oauth.present() {
		service(oauth.object().get("service").required()).readOAuth(oauth)
	}
}

// readVolumeMap reads early schema 1's map from paths to mount options.
func (s *Setup) readVolumeMap(volumes value, temporary bool) {
	for path := range volumes.pairs() {
		s.Volumes = append(s.Volumes, Volume{Kit: path.r.Name, Path: path.absolute(), Mode: 0o755, Temporary: temporary})
	}
}
