package devcontainer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/wire"
)

// A Container is all that a sandbox needs of its dev container, besides the image. It is stored
// with a kept sandbox, and may hold the values of the host's variables.
type Container struct {
	// Account is the remote user's name or number. Unless that is root, it becomes the agent.
	Account string `json:"account"`
	// Dir is where commands start, and Links are the other paths that lead into the project.
	Dir   string `json:"dir"`
	Links []Link `json:"links,omitempty"`
	// Env is the whole environment, the image's included. It is stored with the image.
	Env []string `json:"-"`
	// Probe has the flags of the shell whose variables commands get, except for those that Fixed names.
	Probe string   `json:"probe,omitempty"`
	Fixed []string `json:"fixed,omitempty"`
	// Secrets are values of the host that no message may repeat.
	Secrets []string `json:"secrets,omitempty"`

	// Setup has the rules, ports, volumes and files, and no hooks.
	Setup kit.Setup `json:"setup,omitzero"`
	// Services and then Entrypoints run at every boot, Create once after them,
	// Start at the end of every boot, and Attach with every run.
	Services    []kit.Hook `json:"services,omitempty"`
	Entrypoints []kit.Hook `json:"entrypoints,omitempty"`
	Create      []kit.Hook `json:"create,omitempty"`
	Start       []kit.Hook `json:"start,omitempty"`
	Attach      []kit.Hook `json:"attach,omitempty"`
}

// A Link is a path of the sandbox that leads to another.
type Link struct {
	Path string `json:"path"`
	To   string `json:"to"`
}

// User returns who the remote user is in the sandbox.
func (c *Container) User() string { return sandboxUser(c.Account) }

// sandboxUser takes the remote user, whose number is the agent's once the image is finished.
func sandboxUser(account string) string {
	switch {
	case account == "0":
		return wire.Root
	case strings.Trim(account, "0123456789") == "":
		return wire.Agent
	}
	return account
}

// A draft is a container that is being worked out from the metadata that is known so far.
type draft struct {
	*Container
	config *Config
	// entries are the metadata of the image, the features and the configuration, in rising order of precedence.
	entries       []*node
	containerUser string
	grants        []consent.Grant
	// ownEnv has the variables that the project's files set, in a form that does not depend on the image.
	ownEnv  []string
	skipped []string
}

// settle merges the metadata by the specification's rules. Before the image is built, it is nil.
func (c *Config) settle(built *builtImage) *draft {
	if built == nil {
		built = &builtImage{}
	}
	d := &draft{Container: &Container{}, config: c}
	for _, entry := range built.metadata {
		if isDockerFeature(entry.get("id").written) {
			d.Setup.Docker = true
		} else {
			d.entries = append(d.entries, entry)
		}
	}
	for _, f := range c.features {
		if d.Setup.Docker = d.Setup.Docker || f.docker; f.metadata != nil {
			// Its variables are part of the image, and the specification lets it set no more than these.
			d.entries = append(d.entries, f.metadata.without(unusedKeys(f.metadata, featureFields...)...))
		}
	}
	d.entries = append(d.entries, c.root)
	d.settleUsers(built.Config.User)
	d.settleEnv(built.Config.Env)
	d.settleMounts()
	d.settlePorts()
	d.settleServices()
	d.settleCommands(built.Config)
	d.settleSkipped()
	d.Secrets = c.secrets()
	return d
}

// all returns the values that the entries give a field.
func (d *draft) all(field string) (values []*node) {
	for _, entry := range d.entries {
		if value := entry.get(field); value.given() {
			values = append(values, value)
		}
	}
	return values
}

// last returns the value of a field that counts, which may be absent.
func (d *draft) last(field string) *node {
	if values := d.all(field); values != nil {
		return values[len(values)-1]
	}
	return d.config.root.child(field)
}

// service returns a field of the dev container's own service, which is absent without Compose.
func (d *draft) service(field string) *node {
	if d.config.compose == nil {
		return d.config.root.child(field)
	}
	return d.config.compose.main.get(field)
}

func (d *draft) settleUsers(imageUser string) {
	name := func(user, otherwise string) string {
		if user, _, _ = strings.Cut(user, ":"); user != "" {
			return user
		}
		return otherwise
	}
	d.containerUser = name(d.last("containerUser").or(d.service("user")).text(), name(imageUser, wire.Root))
	d.Account = name(d.last("remoteUser").text(), d.containerUser)

	probes := map[string]string{"": "-lic", "loginInteractiveShell": "-lic", "loginShell": "-lc", "interactiveShell": "-ic", "none": ""}
	probe := d.last("userEnvProbe")
	flags, known := probes[probe.text()]
	if d.Probe = flags; !known {
		probe.fail("must be none, loginShell, interactiveShell or loginInteractiveShell")
	}
}

func (d *draft) settleEnv(imageEnv []string) {
	c := d.config
	c.env = withPath(imageEnv)
	// A value sees the variables of the level below, and none of its own level.
	level := func(objects ...*node) []string {
		env := c.env
		for _, object := range objects {
			for _, m := range object.members() {
				if !c.fetched(m.doc) {
					d.ownEnv = append(d.ownEnv, m.key+"="+m.written)
				}
				if m.given() {
					env = setenv(env, m, m.text())
				} else {
					env = unsetenv(env, m.key)
				}
			}
		}
		return env
	}
	if c.compose != nil {
		c.env = level(c.compose.environment(c.compose.main))
		if len(c.compose.dotEnv) > 0 {
			d.ownEnv = append(d.ownEnv, fmt.Sprint(c.compose.dotEnv))
		}
	}
	c.env = level(d.all("containerEnv")...)
	d.Env = level(d.all("remoteEnv")...)
	for _, object := range d.all("remoteEnv") {
		for _, m := range object.members() {
			d.Fixed = append(d.Fixed, m.key)
		}
	}
}

func withPath(env []string) []string {
	if _, set := getenv(env, "PATH"); set {
		return env
	}
	return append(slices.Clip(env), "PATH="+dockerfile.StockPath)
}

// usedFields are those that are acted on, or that hold of every sandbox.
var usedFields = slices.Concat(lifeCycle, []string{
	"$schema", "id", "name", "image", "build", "dockerFile", "context", "dockerComposeFile", "service", "runServices",
	"features", "overrideFeatureInstallOrder", "containerEnv", "remoteEnv", "containerUser", "remoteUser", "updateRemoteUserUID",
	"userEnvProbe", "workspaceFolder", "workspaceMount", "mounts", "forwardPorts", "appPort", "entrypoint", "overrideCommand", "init", "waitFor",
})

func (d *draft) skip(what ...string) {
	for _, one := range what {
		if !slices.Contains(d.skipped, one) {
			d.skipped = append(d.skipped, one)
		}
	}
}

func (d *draft) settleSkipped() {
	for _, entry := range slices.Backward(d.entries) {
		d.skip(unusedKeys(entry, usedFields...)...)
	}
	for _, key := range unusedKeys(d.config.root.get("build"), "dockerfile", "context", "args", "target") {
		d.skip("build." + key)
	}
	if update := d.last("updateRemoteUserUID"); update.given() && !update.boolean() {
		d.skip("updateRemoteUserUID")
	}
	if d.skipped != nil {
		d.Setup.Skipped = []kit.Skipped{{Kit: Name, What: strings.Join(d.skipped, ", "), Reason: "they do not apply to a sandbox"}}
	}
}
