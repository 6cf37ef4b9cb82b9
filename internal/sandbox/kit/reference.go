package kit

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

const maxReferences = 1000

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
func parseTree(text []byte) (*yamlfile.Node, error) {
	if bytes.Contains(text, []byte("${{")) {
		text = reference().ReplaceAll(text, []byte(maskOpen+"kit.$1.$2"+maskClose))
	}
	root, err := yamlfile.Parse(text)
	if err != nil {
		return nil, err
	}
	if unmask(root) > maxReferences {
		return nil, fmt.Errorf("has more than %d references, with its aliases written out", maxReferences)
	}
	return root, nil
}

// Private-use characters stand for a reference's braces while the text is parsed.
const maskOpen, maskClose = "\uE000\uE001", "\uE001\uE000"

// unmask restores the references at and below n, and counts them.
func unmask(n *yamlfile.Node) (count int) {
	if strings.Contains(n.Text, maskOpen) {
		n.Text = strings.ReplaceAll(strings.ReplaceAll(n.Text, maskOpen, "${{ "), maskClose, " }}")
	}
	count = strings.Count(n.Text, "${{ kit.")
	for _, child := range n.Children {
		if child.Key != nil {
			count += unmask(child.Key)
		}
		count += unmask(child)
	}
	return count
}

// checkReferences fails every reference below v that can never be filled in.
func (v value) checkReferences() {
	switch {
	case v.is(yamlfile.Map):
		for key, val := range v.pairs() {
			key.checkReferences()
			val.checkReferences()
		}
	case v.is(yamlfile.List):
		for _, item := range v.node.Children {
			value{v.r, item}.checkReferences()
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
