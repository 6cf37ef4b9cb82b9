package yamlfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agentbox/agentbox/internal/fault"
)

// A Kind is the shape of what is written at a place in a file.
type Kind int

// The kinds of node.
const (
	Absent Kind = iota // the key is not there
	Empty              // the key or the dash is there, with null or nothing after it
	Scalar
	List
	Map
)

// A Node is a place in a file, with aliases and merge keys written out.
type Node struct {
	Kind Kind
	// Line is that of the node's key, if it has one. An absent node has its map's.
	Line int
	// Text is a scalar's.
	Text string
	// Key is set for a value in a map.
	Key *Node
	// Children are a list's items or a map's values, in order. Merged values come last.
	Children []*Node

	parent *Node
	index  int // in a list
	parsed *yaml.Node
	source *source
}

// Absent returns the place of a key that the map n does not have.
func (n *Node) Absent(key string) *Node {
	return &Node{Line: n.Line, Key: &Node{Kind: Scalar, Text: key}, parent: n}
}

// follow goes down a path of keys and indexes, as far as the file has it.
func (n *Node) follow(path []any) *Node {
	for _, step := range path {
		i := slices.IndexFunc(n.Children, func(child *Node) bool { return child.step() == step })
		if i < 0 {
			break
		}
		n = n.Children[i]
	}
	return n
}

// step returns n's key or index.
func (n *Node) step() any {
	if n.Key != nil {
		return n.Key.Text
	}
	return n.index
}

// Field returns the path to n, such as "services[0].name". That of a key is its value's.
func (n *Node) Field() string {
	var path []any
	for ; n.parent != nil; n = n.parent {
		path = append(path, n.step())
	}
	slices.Reverse(path)
	return fieldName(path)
}

func fieldName(path []any) string {
	var name strings.Builder
	for _, step := range path {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&name, "[%d]", index)
		} else {
			fmt.Fprintf(&name, ".%.80s", step)
		}
	}
	return strings.TrimPrefix(name.String(), ".")
}

// Place returns n's line and field, to follow the file's name in a message.
func (n *Node) Place() string {
	return strings.TrimSuffix(fmt.Sprintf("line %d: %s", n.Line, n.Field()), ": ")
}

// locate makes err bad input at n's place. It returns nil for nil.
func (n *Node) locate(err error) error {
	if err == nil {
		return nil
	}
	return fault.Inputf("%s: %w", n.Place(), err)
}

// TextLine returns the line on which a scalar's text starts.
func (n *Node) TextLine() int {
	if n.parsed.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		return n.parsed.Line + 1
	}
	return n.parsed.Line
}

// Typed returns a scalar as the boolean or number that YAML takes it for, or else as its text.
func (n *Node) Typed() any {
	var typed any
	if n.parsed.Decode(&typed) == nil {
		switch typed.(type) {
		case bool, int, float64:
			return typed
		}
	}
	return n.Text
}

// Expect says what is wrong, without the place, unless n is a scalar, list or map as given.
func (n *Node) Expect(kind Kind) error {
	switch {
	case n.Kind == kind:
		return nil
	case n.Kind <= Empty && n.Key == nil:
		return errors.New("the item is empty")
	case n.Kind <= Empty:
		none := map[Kind]string{List: ", write [] for none", Map: ", write {} for none"}[kind]
		return fault.Hint(errors.New("has no value"), "give it one"+none+", or remove the key")
	case kind == Scalar:
		return fault.Hint(errors.New("expected a single value, not a list or keys with values"),
			`text that starts with [ or {, or has ": " in it, needs 'single quotes' around it`)
	case kind == List:
		return errors.New("expected a list")
	}
	return errors.New("expected keys with values")
}

// CheckKey says what is wrong, without the place, unless key is one of those known.
func CheckKey(key string, known []string) error {
	if slices.Contains(known, key) {
		return nil
	}
	if i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 {
		return fmt.Errorf("unknown field; it is spelled %s", known[i])
	}
	return fmt.Errorf("unknown field; the fields here are %s", strings.Join(known, ", "))
}
