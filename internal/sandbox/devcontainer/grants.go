package devcontainer

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
)

// Grants returns what the project's own files ask for. Its image and features may ask for more.
func (c *Config) Grants(ctx context.Context) ([]consent.Grant, error) {
	_, grants, err := c.grants(ctx, nil)
	return grants, c.redactor().Error(err)
}

// grants settles what is known so far. Whatever runs with the network open is named by its
// text or its digest, so that it is asked about again if a sandbox has edited it.
func (c *Config) grants(ctx context.Context, built *builtImage) (_ *draft, grants []consent.Grant, err error) {
	if c.folder.hidden == nil {
		if c.folder.hidden, err = c.project.Hidden(ctx); err != nil {
			return nil, nil, err
		}
	}
	d := c.settle(built)
	if len(d.Create)+len(d.Services) > 0 {
		if c.mirrors == nil {
			c.mirrors = c.project.Mirrors(ctx)
		}
		for _, host := range append([]string{"**"}, c.mirrors...) { // a mirror may have a private address, which only its name reaches
			d.Setup.Rules = append(d.Setup.Rules, kit.Rule{Kit: Name, Phase: kit.Install, Host: host})
		}
	}
	add := func(more ...consent.Grant) {
		for _, g := range more {
			if !slices.Contains(grants, g) {
				grants = append(grants, g)
			}
		}
	}
	addf := func(kind consent.Kind, format string, args ...any) {
		add(consent.Grant{Kind: kind, Target: fmt.Sprintf(format, args...)})
	}
	if c.image != nil {
		addf(consent.Fetch, "the image %s", c.redactor().String(c.image.text()))
	}
	for _, f := range c.features {
		if f.dir == "" && !f.docker {
			addf(consent.Fetch, "the feature %s", f.ref)
		}
	}
	if r := c.recipe; r != nil {
		addf(consent.Build, "%s (%s)", r.name, r.digest)
	}
	for _, f := range c.features {
		var options strings.Builder
		if f.at.writeTo(&options); f.dir != "" {
			addf(consent.Build, "the feature %s (%.16s)", f.dir, image.Key(options.String(), digestOf(f.files)))
		} else if !f.docker {
			addf(consent.Build, "the feature %s (%.16s)", path.Base(id(f.ref)), image.Key(options.String()))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.passed)) {
		addf(consent.Pass, "the value of your variable %s", name)
	}
	for _, name := range c.folder.files {
		if c.folder.hides(name) {
			addf(consent.Pass, "what %s says, which is otherwise hidden", name)
		}
	}
	add(d.grants...)
	if d.Setup.Rules != nil && d.ownEnv != nil { // a variable such as BASH_ENV makes any command run more
		add(consent.Grant{Kind: consent.Command, Target: fmt.Sprintf("with the variables that it sets (%.16s)", image.Key(d.ownEnv...)), Install: true})
	}
	add(consent.Grants(d.Setup, false)...)
	return d, grants, c.failure
}
