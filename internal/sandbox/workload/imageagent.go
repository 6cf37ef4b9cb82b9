package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/builtin"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/wire"
)

// portableDir is where [builtin.PortableScript] puts an agent and its tools.
const portableDir = "/opt/agentbox"

// onOwnImage returns the built-in workload on the user's image.
func (b builder) onOwnImage(ctx context.Context, own image.Image) (image.Image, error) {
	files, err := dockerfile.List(own)
	if err != nil {
		return own, err
	}
	if b.setup.Agent {
		return b.addAgent(ctx, own, files)
	}
	own.Config.Entrypoint, own.Config.Cmd = nil, []string{"sh"}
	if files.HasProgram("bash") {
		own.Config.Cmd = []string{"bash"}
	}
	return own, nil
}

// addAgent puts the agent on an image, without running anything of that image.
func (b builder) addAgent(ctx context.Context, own image.Image, files dockerfile.Listing) (image.Image, error) {
	if !files.Has("/bin/sh") {
		return own, fault.Hint(fault.Inputf("the image has no /bin/sh, which %s needs", b.main().Name), "use an image with a shell, such as the stage that builds this one: --target STAGE")
	}
	agent, err := b.portableAgent(ctx)
	if err != nil {
		return own, err
	}
	path := dockerfile.SearchPath(own.Config.Env) + ":" + portableDir + "/bin"
	// A login shell, in which some agents run their commands, may have its PATH replaced by /etc/profile.
	profile := fmt.Sprintf("case :$PATH: in *:%s/bin:*) ;; *) export PATH='%s' ;; esac", portableDir, strings.ReplaceAll(path, "'", `'\''`))
	if strings.ContainsAny(path, "\r\n") {
		return own, fault.Inputf("the image's PATH has a line break")
	}
	steps := "FROM own\nCOPY --from=settings /et[c] /etc/\nCOPY <<'END' /etc/profile.d/00-agentbox-path.sh\n" + profile + "\nEND\n"
	if !files.Has("/bin/bash") {
		steps += "COPY --from=tools " + portableDir + "/spare/bin /bin/\n"
	}
	if !slices.ContainsFunc([]string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted", "/var/lib/ca-certificates"}, files.Has) {
		steps += "COPY --from=tools " + portableDir + "/spare/etc /etc/\n"
	}
	own.Config.OnBuild = nil
	built, err := b.buildOn(ctx, steps, map[string]image.Image{"own": own, "settings": agent.settings, "tools": {Layers: agent.layers[:1]}})
	if err != nil {
		return own, err
	}
	// The image's own layers keep their places, by which a change of the sandbox finds them.
	own.Layers = fromPool(stack(toPool(own.Layers), toPool(slices.Concat(built.Delta().Layers, agent.layers))))
	own.Config.Env = slices.Clone(own.Config.Env)
	for _, variable := range append(agent.settings.Config.Env, "PATH="+path) {
		own.Config.Env = dockerfile.Setenv(own.Config.Env, variable)
	}
	own.Config.Entrypoint, own.Config.Cmd = agent.command, nil
	return own, nil
}

// A portableAgent is a built-in agent that needs nothing of an image but a shell and the usual commands.
type portableAgent struct {
	layers   []image.Layer // the tools that all agents share, and then this one
	settings image.Image   // what its kit adds to the stock image, of which /etc and the variables count
	command  []string
}

func (b builder) portableAgent(ctx context.Context) (agent portableAgent, _ error) {
	m := b.main()
	stock, err := b.recipe(ctx, m)
	if err != nil {
		return agent, fmt.Errorf("build the kit %s: %w", m.Name, err)
	}
	node, err := b.from(ctx, builtin.NodeImage)
	if err != nil {
		return agent, err
	}
	program := stock.Config.Entrypoint[0]
	for _, part := range []struct {
		on   []image.Layer
		args string
	}{{node.Layers, "tools"}, {stock.Layers, "agent " + program}} {
		steps := fmt.Sprintf("FROM lower\nRUN --network=none <<'SCRIPT'\n# copy the programs and libraries that it needs\nset -- %s\n%sSCRIPT\n", part.args, builtin.PortableScript)
		built, err := b.buildOn(ctx, steps, map[string]image.Image{"lower": {Layers: slices.Concat(part.on, agent.layers)}})
		if err != nil {
			return agent, err
		}
		agent.layers = append(agent.layers, built.Delta().Layers...)
	}
	agent.settings = stock.Delta()
	agent.command = append([]string{portableDir + "/agent/" + program}, stock.Config.Entrypoint[1:]...)
	return agent, nil
}

// buildOn builds a Dockerfile of agentbox's own, which names only the given images.
func (b builder) buildOn(ctx context.Context, text string, images map[string]image.Image) (dockerfile.Result, error) {
	name := b.main().Name + " for any image"
	file, err := dockerfile.Parse(name, 0, []byte(text))
	if err != nil {
		return dockerfile.Result{}, err
	}
	files := b.dockerfiles(name)
	files.From = func(_ context.Context, ref string) (image.Image, error) { return images[ref], nil }
	return files.Build(ctx, file, dockerfile.Inputs{})
}

// portableHookEnv gives the hooks of a built-in agent on the user's image the agent's own Node.js and home.
func (p *Bundle) portableHookEnv(hook kit.Hook) []string {
	if p.Own == nil || !p.Setup.Agent || hook.Kit != p.Kits[0].Name {
		return nil
	}
	return []string{"PATH=" + portableDir + "/libexec:" + dockerfile.StockPath, "HOME=" + wire.AgentHome}
}
