package kit

import (
	"bytes"
	"fmt"
	"io/fs"
	"strconv"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

const maxDescriptor = 512 << 10

// An Origin says where a descriptor was found.
type Origin struct {
	// Name is the kit's handle, unless a v1 or v2 descriptor names itself.
	Name string
	// File names the descriptor in messages.
	File string
	// Folder holds the files beside it. It is nil for a v3 kit from a registry,
	// whose content is already built.
	Folder fs.FS
	// Tag is the tag or git ref that it was asked for by, if any.
	Tag string
}

// A Descriptor is a parsed kit whose args are not filled in yet.
type Descriptor struct {
	Origin
	Schema int
	Args   []Arg

	root       *yamlfile.Node
	text       []byte
	dockerfile bool // text is a Dockerfile with the descriptor in its comments
}

// Inputs are what a descriptor is expanded with. A reference to something that
// is missing from them stays as it is written, and its field is not judged.
type Inputs struct {
	Args map[string]string
	// Env is the sandbox's environment, or nil while its image is not built.
	Env map[string]string
	// Bound reports whether the host has a secret for a service. Nil means yes.
	Bound func(service string) bool
	// Lacks says why the sandbox cannot have a type of capability, or returns "". Nil means that it can.
	Lacks func(typ string) string
}

// Parse reads a descriptor as far as is possible without the values of its args.
func Parse(origin Origin, raw []byte) (*Descriptor, error) {
	if len(raw) > maxDescriptor {
		return nil, fault.Inputf("%s is larger than the limit of %d bytes", origin.File, maxDescriptor)
	}
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%s %w", origin.File, err)
	}
	d := &Descriptor{Origin: origin, text: text}
	if isDockerfile(origin.File) {
		text, d.dockerfile = commentBlock(text), true
	}
	if d.root, err = parseTree(text); err != nil {
		return nil, fault.Inputf("%s %w", origin.File, err)
	}
	r := &reader{Descriptor: d}
	top := r.top().object()
	if d.Schema, _ = strconv.Atoi(top.get("schemaVersion").required().oneOf("1", "2", "3")); r.problems != nil {
		return nil, r.err()
	}
	if d.Schema < 3 {
		name := top.get("name").required()
		name.want(isLabel(name.text()), "lower-case letters, digits and hyphens")
		d.Name = name.text()
	}
	for name, declaration := range top.get("args").pairs() {
		d.Args = append(d.Args, readArg(name, declaration))
	}
	if r.problems != nil {
		return nil, r.err()
	}
	return d, nil
}

// Expand fills in the descriptor and checks all of it. It reports every problem
// that it finds, each with its file, line and field.
func (d *Descriptor) Expand(in Inputs) (*Kit, error) {
	r := &reader{Descriptor: d, Inputs: in}
	k := &Kit{Name: d.Name, Schema: d.Schema}
	r.top().checkReferences()
	switch d.Schema {
	case 1:
		k.readV1(r.top())
	case 2:
		k.readV2(r.top())
	default:
		k.readV3(r.top())
	}
	k.Setup.checkFiles()
	if d.Schema > 1 {
		k.Setup.withholdKeys()
	}
	if r.problems != nil {
		return nil, r.err()
	}
	return k, nil
}

// UsesEnv reports whether the descriptor may expand differently once Inputs.Env is known.
func (d *Descriptor) UsesEnv() bool { return bytes.Contains(d.text, []byte("kit.env.")) }

// commentBlock returns the YAML under a Dockerfile's "# kit:" line, on the lines that it has there.
func commentBlock(dockerfile []byte) []byte {
	var block []byte
	inside := false
	for line := range bytes.Lines(dockerfile) {
		body, comment := bytes.CutPrefix(line, []byte("#"))
		switch trimmed := bytes.TrimSpace(body); {
		case !inside:
			inside = comment && string(trimmed) == "kit:"
			block = append(block, '\n')
		case comment && (len(trimmed) == 0 || bytes.HasPrefix(body, []byte("  "))):
			block = append(block, body...)
		default:
			return block
		}
	}
	return block
}

// Extends returns the reference of the workload that a v1 or v2 workload builds on, if any.
func (d *Descriptor) Extends() string {
	top := (&reader{Descriptor: d}).top().object()
	if d.Schema == 3 || top.get("kind").text() == string(Mixin) {
		return ""
	}
	return top.get("extends").text()
}
