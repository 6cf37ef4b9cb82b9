// Package builtin holds the kits that come with agentbox. Each is an ordinary
// kit's folder, which can be copied and changed.
package builtin

import (
	"embed"
	"io/fs"
)

//go:embed */*
var kits embed.FS

// NodeImage is what a Dockerfile names to build on NodeDockerfile.
const NodeImage = "agentbox/node"

// NodeDockerfile builds Debian with Node.js and npm.
//
//go:embed node.dockerfile
var NodeDockerfile []byte

// PortableScript makes an agent that was built on NodeImage run on any image.
//
//go:embed portable.sh
var PortableScript string

// Open returns the folder of the kit with a name.
func Open(name string) (fs.FS, bool) {
	if _, err := fs.Stat(kits, name+"/"+name+".yaml"); err != nil {
		return nil, false
	}
	folder, err := fs.Sub(kits, name)
	return folder, err == nil
}

// Names returns the names of the kits, in order.
func Names() (names []string) {
	entries, _ := kits.ReadDir(".")
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
