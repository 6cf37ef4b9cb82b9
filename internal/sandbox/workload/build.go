package workload

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/builtin"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/sys/noproxy"
)

// A builder makes the images of a selection's kits.
type builder struct {
	*Selection
	pool    *agentbox.Pool
	network agentbox.Network // the user's own rules
	// base, if it is the stock image on some release, is what a kit gets that names no release.
	base string
	// asks is set where the build is for a sandbox, and so needs consent.
	asks bool
}

func (s *Selection) builder(pool *agentbox.Pool, network agentbox.Network) builder {
	return builder{Selection: s, pool: pool, network: network}
}

// assemble sets p.Image to the workload, then what the user adds, then the
// mixins. It returns the workload's configuration.
func (b builder) assemble(ctx context.Context, p *Bundle, extra agentbox.Image) (image.Config, error) {
	var err error
	if b.base, err = b.stockImage(extra.Base); err != nil {
		return image.Config{}, err
	}
	b.asks = true
	root, err := b.root(ctx, p)
	if err != nil {
		return image.Config{}, err
	}
	p.Image = agentbox.Image{Base: agentbox.Scratch, Layers: toPool(dockerfile.Distinct(root.Layers)), Env: slices.Clone(root.Config.Env), Desktop: extra.Desktop, Packages: extra.Packages}
	if p.Image, err = b.pool.Prepare(ctx, p.Image); err != nil {
		return image.Config{}, err
	}
	if kept := b.layersToKeep(len(p.Image.Layers)); kept != nil {
		p.Image.Layers = kept
	}
	p.BaseLayers = len(p.Image.Layers)
	installed := func() (map[string]string, error) { return b.packages(p) }
	if err := kit.CheckPackages(b.kits(), installed); err != nil {
		return image.Config{}, err
	}
	for _, i := range b.order {
		if i < b.roots {
			continue
		}
		mixin, err := b.content(ctx, b.members[i])
		if err != nil {
			return image.Config{}, err
		}
		p.Image.Layers, p.Image.Env = stack(p.Image.Layers, toPool(dockerfile.Distinct(mixin.Layers))), mergeEnv(p.Image.Env, mixin.Config.Env)
	}
	if b.setup.MeshNode {
		node, err := b.meshNode(ctx)
		if err != nil {
			return image.Config{}, err
		}
		p.Image.Layers = stack(p.Image.Layers, toPool([]image.Layer{node}))
	}
	return root.Config, nil
}

// root returns the workload's image: that of the last kit to name one, among
// those that extend each other, with the files and commands of them all.
func (b builder) root(ctx context.Context, p *Bundle) (root image.Image, err error) {
	if root, p.Own, err = b.ownImage(ctx); err != nil {
		return root, err
	} else if p.Own != nil {
		return b.onOwnImage(ctx, root)
	}
	for i, m := range b.members[:b.roots] {
		own, err := b.content(ctx, m)
		if err != nil {
			return root, err
		}
		if i == 0 || m.kit.Image != "" {
			root.Layers, root.Config = nil, own.Config
		}
		root.Layers = append(root.Layers, own.Layers...)
		if m.kit.Entrypoint != nil {
			root.Config.Entrypoint, root.Config.Cmd = m.kit.Entrypoint, nil
		}
		if m.kit.Cmd != nil {
			root.Config.Cmd = m.kit.Cmd
		}
	}
	return root, nil
}

// content returns what one kit brings: a workload's whole image, or a mixin's additions.
func (b builder) content(ctx context.Context, m *member) (content image.Image, err error) {
	switch {
	case m.Image:
		content, err = b.loader.Store.Pull(ctx, m.Pin, false)
	case m.recipe != nil:
		var built dockerfile.Result
		built, err = b.recipe(ctx, m)
		if content = built.Image; m.kit.Kind == kit.Mixin {
			content = built.Delta()
		}
	case m.kit.Image != "":
		content, err = b.from(ctx, m.kit.Image)
	}
	if err == nil && m.kit.HomeFiles != nil {
		var files image.Layer
		files, err = b.homeFiles(ctx, m)
		content.Layers = append(slices.Clip(content.Layers), files)
	}
	if err != nil {
		return content, redactor(b.givenArgs(), b.setup.Secrets).Error(fmt.Errorf("build the kit %s: %w", m.Name, err))
	}
	return content, nil
}

// recipe builds a kit's Dockerfile.
func (b builder) recipe(ctx context.Context, m *member) (dockerfile.Result, error) {
	subject := "the kit " + m.Name
	files := b.dockerfiles(subject)
	files.Run = stepRunner{builder: b, subject: subject, ownAccounts: true}.run
	files.DefaultUser = string(agentbox.Agent)
	if b.asks && !m.recipe.Runs() { // its base's ONBUILD or a variable may still bring a step
		files.Approve = func(ctx context.Context, _ string, _ bool) error {
			return b.ask(ctx, []consent.Request{{Kit: m.Name, Source: m.ID, Grants: consent.Grants(m.kit.Setup, true)}})
		}
	}
	return files.Build(ctx, m.recipe, dockerfile.Inputs{Folder: m.Folder, Args: m.kit.Recipe.Args, Owner: m.ID})
}

func (b builder) dockerfiles(name string) dockerfile.Builder {
	notify := func(text string) { b.host.Notify(fault.Printable(text)) }
	return dockerfile.Builder{Store: b.loader.Store, From: b.from, Run: stepRunner{builder: b, subject: name}.run, Notify: notify}
}

func (b builder) from(ctx context.Context, ref string) (image.Image, error) {
	if ref == image.Base && strings.HasPrefix(b.base, image.Base+":") {
		ref = b.base
	}
	switch name, _, _ := strings.Cut(ref, ":"); {
	case ref == builtin.NodeImage:
		file, err := dockerfile.Parse(ref, 0, builtin.NodeDockerfile)
		if err != nil {
			return image.Image{}, err
		}
		built, err := b.dockerfiles(ref).Build(ctx, file, dockerfile.Inputs{})
		return built.Image, err
	case name == image.Base:
		base, err := b.pool.Prepare(ctx, agentbox.Image{Base: ref})
		return image.Image{Layers: fromPool(base.Layers), Config: image.Config{Env: base.Env, Cmd: []string{"bash"}}}, err
	}
	return b.loader.Store.Pull(ctx, ref, b.choice.Refresh)
}

// stack leaves out the layers that are there already, which an overlay would refuse.
func stack(lower, upper []agentbox.Layer) []agentbox.Layer {
	for _, l := range upper {
		if !slices.Contains(lower, l) {
			lower = append(lower, l)
		}
	}
	return lower
}

// mergeEnv sets a mixin's variables, except that its PATH only adds to the end.
func mergeEnv(env, mixin []string) []string {
	for _, variable := range mixin {
		if added, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs := filepath.SplitList(envMap(append([]string{"PATH=" + dockerfile.StockPath}, env...))["PATH"])
			for _, dir := range filepath.SplitList(added) {
				if dir != "" && !slices.Contains(dirs, dir) {
					dirs = append(dirs, dir)
				}
			}
			variable = "PATH=" + strings.Join(dirs, ":")
		}
		env = setenv(env, variable)
	}
	return env
}

// setenv sets a variable, but only adds to the hosts that are reached without a proxy.
func setenv(env []string, variable string) []string {
	if !noproxy.Is(variable) {
		return dockerfile.Setenv(env, variable)
	}
	for _, joined := range noproxy.Join(append(slices.Clip(env), variable)) {
		env = dockerfile.Setenv(env, joined)
	}
	return env
}

func toPool(layers []image.Layer) []agentbox.Layer {
	converted := make([]agentbox.Layer, len(layers))
	for i, l := range layers {
		converted[i] = agentbox.Layer(l)
	}
	return converted
}

func fromPool(layers []agentbox.Layer) []image.Layer {
	converted := make([]image.Layer, len(layers))
	for i, l := range layers {
		converted[i] = image.Layer(l)
	}
	return converted
}
