package kit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// The limits of a descriptor. Nodes and text are counted with every alias written out.
const (
	maxDescriptor = 512 << 10
	maxNodes      = 100_000
	maxText       = 8 << 20
	maxDepth      = 64
	maxReferences = 1000
)

// reference matches ${{ kit.args.NAME }} and ${{ kit.env.NAME }}, and misspellings
// of them. Other ${{ }} text, such as a GitHub workflow's, is left alone.
var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\{ *kit\.(\w+)\.([\w-]+) *\}\}`)
})

// expand fills in the references in text, once, and reports whether it knew them all.
func (in Inputs) expand(text string) (expanded string, complete bool) {
	if !strings.Contains(text, "${{") {
		return text, true
	}
	complete = true
	expanded = reference().ReplaceAllStringFunc(text, func(ref string) string {
		match := reference().FindStringSubmatch(ref)
		values := in.Args
		if match[1] == "env" {
			values = in.Env
		}
		if value, ok := values[match[2]]; ok {
			return value
		}
		complete = false
		return ref
	})
	return expanded, complete
}

// parseTree parses YAML in which references may stand anywhere, even unquoted in
// a flow list, where their braces would mean something. Values are substituted
// in the tree, so none can change a descriptor's structure.
func parseTree(text []byte) (*yaml.Node, error) {
	const opening, closing = "\uE000\uE001", "\uE001\uE000" // private-use characters
	if bytes.Contains(text, []byte("${{")) {
		text = reference().ReplaceAll(text, []byte(opening+"kit.$1.$2"+closing))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("is empty")
	} else if err != nil {
		return nil, syntaxError(err, text)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != "!!null") {
		return nil, errors.New("holds more than one YAML document")
	}
	restore := strings.NewReplacer(opening, "${{ ", closing, " }}")
	var nodes, size, references int
	err := walk(document.Content[0], 0, func(node *yaml.Node, depth int) error {
		if strings.Contains(node.Value, opening) {
			node.Value = restore.Replace(node.Value)
		}
		nodes, size, references = nodes+1, size+len(node.Value), references+strings.Count(node.Value, "${{ kit.")
		switch {
		case depth > maxDepth:
			return fmt.Errorf("line %d: nested more than %d deep", node.Line, maxDepth)
		case nodes > maxNodes || size > maxText:
			return fmt.Errorf("line %d: more than %d values or %d bytes, with its aliases written out", node.Line, maxNodes, maxText)
		case references > maxReferences:
			return fmt.Errorf("line %d: more than %d references", node.Line, maxReferences)
		}
		return nil
	})
	return document.Content[0], err
}

// syntaxError gives the parser's complaint a line, and names the usual invisible causes.
func syntaxError(err error, text []byte) error {
	complaint := strings.TrimPrefix(err.Error(), "yaml: ")
	if !strings.HasPrefix(complaint, "line ") && !strings.Contains(complaint, "anchor") {
		complaint = "line 1: " + complaint
	}
	return yamlfile.Explain(errors.New(complaint), text)
}

func walk(node *yaml.Node, depth int, visit func(*yaml.Node, int) error) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if err := visit(node, depth); err != nil {
		return err
	}
	for _, child := range node.Content {
		if err := walk(child, depth+1, visit); err != nil {
			return err
		}
	}
	return nil
}

// checkReferences fails every reference below v that can never be filled in.
func (v value) checkReferences() {
	switch {
	case v.is(yaml.MappingNode):
		for key, val := range v.pairs() {
			key.checkReferences()
			val.checkReferences()
		}
	case v.is(yaml.SequenceNode):
		for _, item := range v.list() {
			item.checkReferences()
		}
	case strings.Contains(v.written(), "${{"):
		for _, match := range reference().FindAllStringSubmatch(v.written(), -1) {
			_, set := v.r.Env[match[2]]
			switch space, name := match[1], match[2]; {
			case space == "args" && v.r.Arg(name) == nil:
				v.fail("refers to the arg %q, which args does not declare", name)
			case space == "env" && v.r.Env != nil && !set:
				v.fail("refers to the variable %s, which is not set in the sandbox", name)
			case space != "args" && space != "env":
				v.fail("refers to kit.%s; there are only kit.args and kit.env", space)
			}
		}
	}
}
