// Package imagestore declares what a pool needs of the store of images, and
// imports none of it. A program that only joins leases, as package client does,
// therefore links neither apt nor a registry's client.
package imagestore

import (
	"context"
	"io"
)

// Open returns the store in dir. Report may be nil. Package imagebuilder sets
// Open as the program starts; in a program without that package it is nil.
var Open func(dir string, report func(Step)) Store

// A Store builds and keeps images. Package image has the methods' contracts.
type Store interface {
	// Build returns the layers and the variables of the image that a recipe describes.
	Build(ctx context.Context, recipe Recipe, borrow Borrow) (layers []Layer, env []string, err error)
	// Docker returns the layer with Docker's programs, which fits on any image.
	Docker(ctx context.Context, borrow Borrow) (Layer, error)
	Open(ctx context.Context, digest string) (Layer, error)
	Packages(layers []Layer) (map[string]string, error)
	Keep(id string, layers []Layer) error
	Forget(id string) error
	Close()
}

// A Layer is an OCI layer in a Store. Read it with layer.Open.
type Layer struct {
	Digest string // "sha256:" and the hash of the uncompressed archive
	Path   string
}

// A Recipe describes an image. The zero value is the built-in one.
type Recipe struct {
	Base     string  // the built-in image's name, or any OCI reference
	On       []Layer // if not nil, what to build on in the place of Base
	Desktop  bool
	Packages []string
}

// A Sandbox runs the steps of a build. It has no network.
type Sandbox interface {
	// Run runs a script with sh, as root. Any exit status but 0 is an error,
	// which ends with what the script last wrote to its standard error.
	Run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer) error
	// Changes writes what changed in the file system while during ran, as an OCI layer.
	Changes(ctx context.Context, w io.Writer, during func() error) error
}

// Borrow lends work a Sandbox on layers.
type Borrow func(ctx context.Context, layers []Layer, work func(Sandbox) error) error

// A Step is one piece of slow work, and how far it has come.
type Step struct {
	Step        string
	Done, Total int64
	Finished    bool
}
