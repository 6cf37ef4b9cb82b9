// Package imagebuilder links the code that builds and pulls images, which every
// agentbox.Pool needs. The packages under provider/ import it. A provider of
// your own that uses none of them does so itself:
//
//	import _ "github.com/agentbox/agentbox/imagebuilder"
//
// It is a package apart so that a program that only uses package client stays small.
package imagebuilder

import (
	"context"

	"github.com/agentbox/agentbox/internal/image"
	"github.com/agentbox/agentbox/internal/image/imagestore"
)

func init() { imagestore.Open = open }

func open(dir string, report func(imagestore.Step)) imagestore.Store {
	var progress image.Progress
	if report != nil {
		progress = image.Sequence(report)
	}
	return store{image.NewStore(dir, progress)}
}

type store struct{ *image.Store }

func (s store) Build(ctx context.Context, recipe imagestore.Recipe, borrow imagestore.Borrow) ([]imagestore.Layer, []string, error) {
	built, err := s.Resolve(ctx, recipe, borrow)
	return built.Layers, built.Config.Env, err
}
