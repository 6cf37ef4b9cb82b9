package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// The limits of a tree, counted with every alias written out.
const (
	maxValues = 200_000
	maxText   = 8 << 20
	maxDepth  = 64
)

// Parse returns the tree of a file that holds one document. Its errors count as
// bad input, and are worded to follow the file's name.
func Parse(raw []byte) (*Node, error) {
	text, err := textfile.Decode(raw)
	if err != nil {
		return nil, err
	}
	text = bytes.TrimLeft(text, "\uFEFF") // the parser would skip a second mark without counting its column
	if json.Valid(text) {
		text = unescapeJSON(text)
	}
	src := newSource(text)
	var top *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		content := document.Content[0]
		if err := src.check(content); err != nil {
			return nil, err
		}
		switch {
		case content.Tag == "!!null":
		case top != nil:
			return nil, fault.Inputf("line %d: a second document starts here, and there may be only one", content.Line)
		default:
			top = content
		}
	}
	if top == nil {
		return nil, fault.Inputf("is empty")
	}
	root := &Node{Line: top.Line}
	if err := (&builder{source: src}).fill(root, top, 0); err != nil {
		return nil, err
	}
	return root, nil
}

// unescapeJSON writes out the two escapes of JSON that the YAML parser does not know: a slash, and a surrogate pair.
func unescapeJSON(text []byte) []byte {
	escape := regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\.`)
	return escape.ReplaceAllFunc(text, func(escaped []byte) []byte {
		var character string
		if len(escaped) == 2 && escaped[1] != '/' || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escaped), &character) != nil {
			return escaped
		}
		return []byte(character)
	})
}

// syntaxError rewords the parser's error, with a hint for each of the usual causes that text has.
func syntaxError(err error, text []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if !strings.HasPrefix(message, "line ") {
		message = "is not valid YAML: " + message
	}
	err = fault.Inputf("%s", message)
	const star = `has a *; a value that starts with one needs quotes, as in "*"`
	for _, cause := range [][2]string{
		{"\t", "has a tab; YAML is indented with spaces"},
		{"\u00a0", "has a no-break space; replace it with a plain one"},
		{"```", "has a Markdown fence; remove it"},
		{" *", star},
		{"[*", star},
	} {
		if before, _, ok := bytes.Cut(text, []byte(cause[0])); ok {
			err = fault.Hint(err, fmt.Sprintf("line %d %s", 1+bytes.Count(before, []byte("\n")), cause[1]))
		}
	}
	return err
}

// A builder turns the parser's nodes into a tree, within the limits.
type builder struct {
	source       *source
	values, size int
}

// fill gives n, which already has its place, the content of parsed.
func (b *builder) fill(n *Node, parsed *yaml.Node, depth int) error {
	if parsed.Alias != nil {
		parsed = parsed.Alias
	}
	n.parsed, n.source = parsed, b.source
	b.values++
	b.size += len(parsed.Value)
	switch {
	case depth > maxDepth:
		return fault.Inputf("line %d: nested more than %d deep", n.Line, maxDepth)
	case b.values > maxValues || b.size > maxText:
		return fault.Inputf("line %d: more than %d values or %d bytes, with its aliases written out", n.Line, maxValues, maxText)
	case parsed.Kind == yaml.MappingNode:
		n.Kind = Map
		return b.fillMap(n, depth)
	case parsed.Kind == yaml.SequenceNode:
		n.Kind = List
		for i, item := range parsed.Content {
			child := &Node{Line: item.Line, parent: n, index: i}
			if err := b.fill(child, item, depth+1); err != nil {
				return err
			}
			n.Children = append(n.Children, child)
		}
	case parsed.Tag == "!!null":
		n.Kind = Empty
	default:
		n.Kind, n.Text = Scalar, parsed.Value
	}
	return nil
}

func (b *builder) fillMap(n *Node, depth int) error {
	seen := map[string]bool{}
	var merged []*Node
	for pair := range slices.Chunk(n.parsed.Content, 2) {
		key := &Node{Line: pair[0].Line, parent: n}
		key.Key = key
		if err := b.fill(key, pair[0], depth+1); err != nil {
			return err
		}
		if key.Kind > Scalar {
			return fault.Inputf("line %d: %w", key.Line, key.Expect(Scalar))
		}
		key.Kind, key.Text = Scalar, key.parsed.Value // a key spelled "null" is that word
		if seen[key.Text] {
			return key.locate(errors.New("is given twice"))
		}
		seen[key.Text] = true
		child := &Node{Line: key.Line, Key: key, parent: n}
		if err := b.fill(child, pair[1], depth+1); err != nil {
			return err
		}
		switch {
		case pair[0].Tag != "!!merge":
			n.Children = append(n.Children, child)
		case child.Kind == List:
			merged = child.Children
		default:
			merged = []*Node{child}
		}
	}
	for _, from := range merged {
		if err := from.Expect(Map); err != nil {
			return from.locate(err)
		}
		for _, child := range from.Children {
			if !seen[child.Key.Text] {
				seen[child.Key.Text] = true
				child.parent, child.Key.parent = n, n
				n.Children = append(n.Children, child)
			}
		}
	}
	return nil
}
