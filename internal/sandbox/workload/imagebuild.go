package workload

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agentbox/agentbox"
	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/sandbox/devcontainer"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/consent"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
)

// ownImage returns the user's image and its record, or a nil record if there is none.
// A sandbox that is being changed keeps the one that it has.
func (b builder) ownImage(ctx context.Context) (own image.Image, _ *OwnImage, err error) {
	if b.before != nil && b.before.Own != nil {
		had := b.before.Own
		return image.Image{Layers: b.before.Layers()[:had.Layers], Config: had.Config}, had, nil
	}
	if b.image == nil {
		return own, nil, nil
	}
	if b.image.devContainer != nil {
		return b.buildDevContainer(ctx)
	}
	if b.image.ref != "" {
		if own, err = b.from(ctx, b.image.ref); err != nil && fileExists(b.image.ref) {
			err = fault.Hint(err, "for the file or folder here, write ./"+b.image.ref)
		}
	} else {
		own, err = b.buildImage(ctx, b.image.build)
	}
	if err != nil {
		return own, nil, err
	}
	own.Config.OnBuild = nil
	if own, err = b.dockerfiles("the image").WithVolumes(ctx, own); err != nil {
		return own, nil, err
	}
	own.Layers = dockerfile.Distinct(own.Layers)
	return own, &OwnImage{Name: b.image.name, Digest: b.image.digest, Layers: len(own.Layers), Config: own.Config}, nil
}

func (b builder) buildImage(ctx context.Context, build *imageBuild) (image.Image, error) {
	shown, err := b.openContext(ctx, build.Context)
	if err != nil {
		return image.Image{}, err
	}
	defer shown.Close()
	in := dockerfile.Inputs{Folder: shown, Path: build.inContext, Args: build.Args, Owner: b.image.request().Source}
	files := b.ownDockerfiles("the image")
	files.Approve = b.approveStep
	built, err := files.Build(ctx, build.file, in)
	if err != nil {
		return image.Image{}, fmt.Errorf("build the image: %w", err)
	}
	return built.Image, nil
}

// ownDockerfiles is dockerfiles for an image of the user's.
func (b builder) ownDockerfiles(name string) dockerfile.Builder {
	files := b.dockerfiles(name)
	files.Run = stepRunner{builder: b, subject: name, ownAccounts: true, npmCache: true}.run
	return files
}

// approveStep asks before a step that is not cached gets both the network and files of the
// context, unless the user has just been asked. The Dockerfile is the one that was approved,
// but a sandbox may have changed a script that it copies and runs.
func (b builder) approveStep(ctx context.Context, key string, copied bool) error {
	if !copied || slices.Contains(b.justApproved, b.image.request().Source) {
		return nil
	}
	return b.ask(ctx, []consent.Request{b.image.request(consent.Grant{Kind: consent.Build, Target: "again, with what it copies now (" + key[:32] + ")"})})
}

// adoptUser has the workload run as its image's USER, which is spec. Only root and the agent can
// write to the user's folders, so any other account gets the agent's uid, as in a dev container.
func (b builder) adoptUser(ctx context.Context, p *Bundle, spec string) error {
	user, known := kit.User(spec)
	if p.User = agentbox.User(user); known || spec == "" {
		return nil
	}
	files, err := dockerfile.List(image.Image{Layers: fromPool(p.Image.Layers)})
	if err != nil || !files.Has("/bin/sh") { // nothing can change its accounts, so the agent runs it
		return err
	}
	if lacks, err := dockerfile.LacksUser(fromPool(p.Image.Layers), spec); err != nil || lacks && p.Own == nil {
		return err
	}
	name, _, _ := strings.Cut(spec, ":")
	account := &devcontainer.Container{Account: name}
	if b.before != nil && b.before.User == agentbox.Agent && account.User() != string(agentbox.Agent) {
		return nil // the sandbox's own files, its accounts and home among them, are the agent's
	}
	last, err := account.Finish(ctx, b.dockerfiles("the image"), fromPool(p.Image.Layers))
	if err != nil {
		return err
	}
	p.Image.Layers, p.User = stack(p.Image.Layers, toPool([]image.Layer{last})), agentbox.User(account.User())
	return nil
}
