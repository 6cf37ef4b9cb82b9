package devcontainer

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

// maxBrackets bounds the nesting, which the JSON parser would follow until its stack overflowed.
const maxBrackets = 10_000

// A document is a JSON or YAML text that nodes come from.
type document struct {
	name string // for messages
	dir  string // on the host; its relative paths start there
	// expand fills in variables. A value is expanded only when it is used, so that
	// what is skipped takes nothing from the host.
	expand func(string) (string, error)
	// failure is where the first mistake goes. Reading goes on after one, with empty values.
	failure *error
}

// A node is a place in a document.
type node struct {
	doc      *document
	kind     yamlfile.Kind
	line     int
	field    string // the path to it, such as build.args.VERSION
	key      string // in a map
	written  string // a scalar's text, before expansion
	children []*node
}

func (n *node) child(key string) *node {
	return &node{doc: n.doc, line: n.line, key: key, field: strings.TrimPrefix(fmt.Sprintf("%.200s.%.200s", n.field, key), ".")}
}

// parseJSON reads JSON with comments and trailing commas. Of two members with one name, the later counts.
func (d *document) parseJSON(text []byte) (*node, error) {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil, fault.Inputf("%s has more than the limit of %d opening brackets", d.name, maxBrackets)
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, fault.Inputf("%s is empty", d.name)
	}
	value, err := hujson.Parse(slices.Concat(text, []byte("\n"))) // a last comment needs its line's end
	if err != nil {
		return nil, fault.Hint(fault.Inputf("%s %.200s", d.name, strings.TrimPrefix(err.Error(), "hujson: ")),
			`the file is JSON, with straight quotes (") and plain spaces; it may have comments and trailing commas`)
	}
	line, offset := 1, 0
	lineAt := func(start int) int { // the values are visited in the order of the text
		line, offset = line+bytes.Count(text[offset:start], []byte("\n")), start
		return line
	}
	root := &node{doc: d, line: lineAt(value.StartOffset)}
	root.fillJSON(value, lineAt)
	return root, nil
}

func (n *node) fillJSON(value hujson.Value, lineAt func(int) int) {
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.kind = yamlfile.Map
		seen := map[string]*node{}
		for _, member := range v.Members {
			child := n.child(member.Name.Value.(hujson.Literal).String())
			child.line = lineAt(member.Name.StartOffset)
			child.fillJSON(member.Value, lineAt)
			if earlier := seen[child.key]; earlier != nil {
				*earlier = *child
			} else {
				seen[child.key], n.children = child, append(n.children, child)
			}
		}
	case *hujson.Array:
		n.kind = yamlfile.List
		for i, element := range v.Elements {
			child := &node{doc: n.doc, line: lineAt(element.StartOffset), field: fmt.Sprintf("%.200s[%d]", n.field, i)}
			child.fillJSON(element, lineAt)
			n.children = append(n.children, child)
		}
	case hujson.Literal:
		if n.kind = yamlfile.Empty; v.Kind() != 'n' {
			n.kind, n.written = yamlfile.Scalar, v.String()
		}
	}
}

func (d *document) parseYAML(text []byte) (*node, error) {
	root, err := yamlfile.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", d.name, err)
	}
	return d.fromYAML(root), nil
}

func (d *document) fromYAML(from *yamlfile.Node) *node {
	n := &node{doc: d, kind: from.Kind, line: from.Line, field: from.Field(), written: from.Text}
	if from.Key != nil {
		n.key = from.Key.Text
	}
	for _, child := range from.Children {
		n.children = append(n.children, d.fromYAML(child))
	}
	return n
}

func (n *node) place() string {
	return strings.TrimSuffix(fmt.Sprintf("%s line %d: %s", n.doc.name, n.line, n.field), ": ")
}

// locate puts n's place before err, and keeps its status.
func (n *node) locate(err error) error { return fmt.Errorf("%s: %w", n.place(), err) }

func (n *node) report(err error) {
	if err != nil && *n.doc.failure == nil {
		*n.doc.failure = fault.Input(n.locate(err))
	}
}

func (n *node) fail(format string, args ...any) { n.report(fmt.Errorf(format, args...)) }

// given reports whether n is there and is not null.
func (n *node) given() bool { return n.kind > yamlfile.Empty }

// blank reports whether n asks for nothing.
func (n *node) blank() bool { return len(n.children) == 0 && (n.written == "" || n.written == "false") }

func (n *node) expect(kind yamlfile.Kind, want string) bool {
	if n.given() && n.kind != kind {
		n.fail("must be %s", want)
	}
	return n.kind == kind
}

func (n *node) members() []*node {
	if !n.expect(yamlfile.Map, "an object") {
		return nil
	}
	return n.children
}

// get returns a member of an object, which may be absent.
func (n *node) get(key string) *node {
	if i := slices.IndexFunc(n.members(), func(m *node) bool { return m.key == key }); i >= 0 {
		return n.children[i]
	}
	return n.child(key)
}

// or returns other unless n is given.
func (n *node) or(other *node) *node {
	if n.given() || !other.given() {
		return n
	}
	return other
}

// items returns a list's. A single value counts as a list of one.
func (n *node) items() []*node {
	if n.kind == yamlfile.Scalar {
		return []*node{n}
	}
	if !n.expect(yamlfile.List, "a list") {
		return nil
	}
	return n.children
}

func (n *node) text() string {
	if !n.expect(yamlfile.Scalar, "a string") {
		return ""
	}
	text, err := n.doc.expand(n.written)
	if n.report(err); strings.Contains(text, "\x00") {
		n.fail("has a NUL character")
	}
	return text
}

func (n *node) texts() (all []string) {
	for _, item := range n.items() {
		all = append(all, item.text())
	}
	return all
}

func (n *node) boolean() bool {
	text := n.text()
	if n.given() && text != "true" && text != "false" {
		n.fail("must be true or false")
	}
	return text == "true"
}

// literal returns a scalar in n's place whose text needs no expansion.
func (n *node) literal(key, text string) *node {
	doc := *n.doc
	doc.expand = func(text string) (string, error) { return text, nil }
	return &node{doc: &doc, kind: yamlfile.Scalar, line: n.line, field: n.field, key: key, written: text}
}

// object returns a map in n's place.
func (n *node) object(members ...*node) *node {
	return &node{doc: n.doc, kind: yamlfile.Map, line: n.line, field: n.field, key: n.key, children: members}
}

// named returns a copy of n as a member of that name.
func (n *node) named(key string) *node {
	renamed := *n
	renamed.key = key
	return &renamed
}

// without returns a copy of an object that lacks some members.
func (n *node) without(keys ...string) *node {
	return n.object(slices.DeleteFunc(slices.Clone(n.members()), func(m *node) bool { return slices.Contains(keys, m.key) })...)
}

// writeTo writes what n says, without its layout and comments.
func (n *node) writeTo(w io.Writer) {
	fmt.Fprintf(w, "%q %d %q %d\n", n.key, n.kind, n.written, len(n.children))
	for _, child := range n.children {
		child.writeTo(w)
	}
}
