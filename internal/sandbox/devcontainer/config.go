// Package devcontainer turns a project's devcontainer.json into an image, and into
// what its sandbox needs at each start.
//
// Load reads only the project's folder. Build has all that the configuration asks for
// approved before it fetches, builds or passes on any of it. A sandbox may have written the
// files, so no path in them is followed out of the folder, and nothing in them runs on the host.
package devcontainer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sandbox/kit"
	"github.com/agentbox/agentbox/internal/sandbox/kit/dockerfile"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// Name stands for the dev container wherever a kit's name would.
const Name = kit.DevContainer

// A Project is the folder whose dev container is wanted.
type Project struct {
	// Folder is absolute and has no links. Target is where the sandbox has it.
	Folder, Target string
	// File is the configuration, the folder that holds it, or [Default].
	File string
	// LookupEnv reads the host's environment.
	LookupEnv func(string) (string, bool)
	// Hidden returns the absolute paths in Folder that the sandbox must not see.
	Hidden func(context.Context) ([]string, error)
	// Mirrors returns the hosts that this machine gets its packages from.
	Mirrors func(context.Context) []string
}

// A Config is a dev container's files, read and checked. Close it when done.
type Config struct {
	project Project
	folder  *folder
	file    string // absolute
	root    *node
	digest  hash.Hash
	failure error

	// The image is one of these two.
	image  *node
	recipe *recipe
	// compose is nil unless the dev container is a service of Compose.
	compose  *composition
	features []*feature

	// mirrors are the project's, once they have been needed.
	mirrors []string
	// workspace is the path that the dev container expects to work in.
	workspace string
	// env is what ${containerEnv:NAME} reads.
	env []string
	// passed holds the host's variables that were used.
	passed      map[string]string
	onlyLooking bool
}

// A recipe is a Dockerfile with all that it is built from.
type recipe struct {
	name    string // relative to the project's folder, if it is a file
	file    *dockerfile.File
	context string // relative to the project's folder
	args    map[string]string
	digest  string
}

// Load reads a project's dev container.
func Load(project Project) (_ *Config, err error) {
	c := &Config{project: project, folder: &folder{path: project.Folder}, digest: sha256.New(), passed: map[string]string{}}
	if c.file, err = project.find(); err != nil {
		return nil, err
	}
	if c.folder.root, err = os.OpenRoot(project.Folder); err != nil {
		return nil, fault.Input(err)
	}
	if err := c.load(); err != nil {
		c.Close()
		return nil, c.redactor().Error(err)
	}
	return c, nil
}

// Close lets go of the project's folder.
func (c *Config) Close() { c.folder.root.Close() }

// File returns the absolute path of the configuration.
func (c *Config) File() string { return c.file }

// Digest stands for what the configuration says, with its Dockerfile, Compose files and local
// features. Comments, an editor's settings and the values of the host's variables do not count.
func (c *Config) Digest() string { return fmt.Sprintf("%x", c.digest.Sum(nil)) }

// parseJSON reads a JSON text in which the specification's variables are filled in.
func (c *Config) parseJSON(name string, text []byte) (*node, error) {
	expand := func(text string) (string, error) { return substitute(text, c.variable) }
	return (&document{name: name, dir: filepath.Dir(c.file), expand: expand, failure: &c.failure}).parseJSON(text)
}

func (c *Config) load() error {
	text, err := c.folder.read(c.file)
	if err != nil {
		return err
	}
	if c.root, err = c.parseJSON(c.folder.show(c.file), text); err != nil {
		return err
	}
	c.root.without("name", "customizations").writeTo(c.digest)
	c.workspace = c.defaultMount()
	if named := c.root.get("workspaceFolder"); named.given() {
		c.workspace = absolute(named, named.text())
	}
	switch build := c.root.get("build"); {
	case !c.root.get("dockerComposeFile").blank():
		c.loadCompose()
	case build.get("dockerfile").or(c.root.get("dockerFile")).given():
		file, context := build.get("dockerfile").or(c.root.get("dockerFile")), build.get("context").or(c.root.get("context"))
		name := file.hostPath(file.text())
		c.loadRecipe(build, file, name, context.hostPath(cmp.Or(context.text(), filepath.Dir(name))))
	case c.root.get("image").text() != "":
		c.image = c.root.get("image")
	default:
		c.root.fail(`has none of "image", "build.dockerfile" and "dockerComposeFile"`)
	}
	c.addFeatures(c.root.get("features"), nil)
	c.settle(nil) // finds the other mistakes before anything is asked or built
	return c.failure
}

// defaultMount returns where the reference tools put a project.
func (c *Config) defaultMount() string {
	return path.Join("/workspaces", filepath.Base(c.project.Folder))
}

// loadRecipe reads a Dockerfile from the host's path name, which at has named, and the args and target in build.
func (c *Config) loadRecipe(build, at *node, name, context string) {
	text, err := c.folder.read(name)
	at.report(err)
	c.setRecipe(build, at, c.folder.show(name), text, context)
}

func (c *Config) setRecipe(build, at *node, name string, text []byte, context string) {
	if c.failure != nil {
		return
	}
	r, target := &recipe{name: name, args: map[string]string{}}, build.get("target")
	var err error
	r.context, err = c.folder.subfolder(context)
	build.get("context").or(at).report(err)
	for _, arg := range build.get("args").members() {
		if arg.given() {
			r.args[arg.key] = arg.text()
		}
	}
	if r.file, err = dockerfile.Parse(name, 0, text); err == nil {
		r.file, err = r.file.UpTo(target.text())
		target.report(err)
	} else if c.failure == nil {
		c.failure = err
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %q\n", text, r.context, target.text())
	build.get("args").writeTo(digest)
	c.recipe, r.digest = r, fmt.Sprintf("%.8x", digest.Sum(nil))
	c.digest.Write(digest.Sum(nil))
}

// absolute cleans a path of the sandbox that n has given.
func absolute(n *node, name string) string {
	if !path.IsAbs(name) {
		n.fail("needs an absolute path")
	}
	return path.Join("/", name)
}

// unusedKeys returns the names of the members of an object that ask for something, and are not among those used.
func unusedKeys(object *node, used ...string) (keys []string) {
	for _, m := range object.members() {
		if !m.blank() && !slices.Contains(used, m.key) && !strings.HasPrefix(m.key, "x-") && !strings.HasPrefix(m.key, "//") {
			keys = append(keys, m.key)
		}
	}
	return keys
}

func isScalar(n *node) bool { return n.kind == yamlfile.Scalar }
