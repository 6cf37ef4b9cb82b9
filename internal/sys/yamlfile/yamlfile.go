// Package yamlfile decodes a YAML or JSON file that a person wrote, strictly,
// with errors that name the line and the field.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/textfile"
)

// MaxSize is the most bytes a file may have.
const MaxSize = 1 << 20

const (
	maxValues = 200_000 // after aliases are expanded
	maxKeys   = 256     // of one map; the decoder compares each with every other
)

// A Document is a pointer to a struct with yaml tags. Its Check says where a
// mistake is by using At.
type Document interface{ Check() error }

type misplaced struct {
	error
	path []any
}

func (m misplaced) Unwrap() error { return m.error }

func (m misplaced) Error() string {
	var field strings.Builder
	for _, step := range m.path {
		if index, ok := step.(int); ok {
			fmt.Fprintf(&field, "[%d]", index)
		} else {
			fmt.Fprintf(&field, ".%s", step)
		}
	}
	return strings.TrimPrefix(field.String(), ".") + ": " + m.error.Error()
}

// At places err under a path of keys and indexes. Calls nest. It returns nil for nil.
func At(err error, path ...any) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[misplaced](err); ok {
		return misplaced{inner.error, slices.Concat(path, inner.path)}
	}
	return misplaced{err, path}
}

// Read decodes and checks the file at path.
func Read(path string, into Document) error {
	text, err := textfile.Read(path, MaxSize)
	if err != nil {
		return err
	}
	if err := Decode(text, into); err != nil {
		return fmt.Errorf("%s %w", path, err)
	}
	return nil
}

// Decode decodes and checks text. Its errors count as bad input.
func Decode(text []byte, into Document) error {
	if json.Valid(text) { // some writers escape slashes, which the YAML parser does not know
		text = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(string(text)))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fault.Input(reword(err, text))
		}
		switch top := document.Content[0]; {
		case top.Tag == "!!null":
		case root != nil:
			return fault.Inputf("line %d: a second document starts here, and there may be only one", top.Line)
		default:
			root = top
		}
	}
	if root == nil {
		return fault.Inputf("is empty")
	}
	budget := maxValues
	err := conform(root, reflect.TypeOf(into).Elem(), &budget)
	if err == nil {
		if err := root.Decode(into); err != nil {
			return fault.Input(reword(err, text))
		}
		err = into.Check()
	}
	if err != nil {
		where, _ := errors.AsType[misplaced](err)
		return fault.Inputf("line %d: %w", line(root, where.path), err)
	}
	return nil
}

// reword makes the parser's error fit to follow a file's name.
func reword(err error, text []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if many, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(many.Errors[0])
	}
	if !strings.HasPrefix(message, "line ") {
		message = "is not valid YAML: " + message
	}
	return Explain(errors.New(message), text)
}

// Explain adds to a syntax error in text a hint for each of the usual causes that it has.
func Explain(err error, text []byte) error {
	for _, cause := range [][2]string{
		{"\t", "has a tab; YAML is indented with spaces"},
		{"\u00a0", "has a no-break space; replace it with a plain one"},
		{"```", "has a Markdown fence; remove it"},
		{" *", `has a *; a value that starts with one needs quotes, as in "*"`},
		{"[*", `has a *; a value that starts with one needs quotes, as in "*"`},
	} {
		if before, _, ok := bytes.Cut(text, []byte(cause[0])); ok {
			err = fault.Hint(err, fmt.Sprintf("line %d %s", 1+bytes.Count(before, []byte("\n")), cause[1]))
		}
	}
	return err
}

// conform compares the shape of n with t, which is made of structs, maps,
// slices and scalars. The decoder would do most of this, but in terms of Go.
func conform(n *yaml.Node, t reflect.Type, budget *int) error {
	if *budget--; *budget < 0 {
		return fmt.Errorf("there are more than %d values", maxValues)
	}
	if n.Alias != nil {
		n = n.Alias
	}
	kind, name := yaml.MappingNode, "keys with values"
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch k := t.Kind(); {
	case k == reflect.Slice:
		kind, name = yaml.SequenceNode, "a list"
	case k != reflect.Struct && k != reflect.Map:
		kind, name = yaml.ScalarNode, "a single value"
	}
	switch {
	case n.Tag == "!!null":
		return nil
	case n.Kind != kind:
		return fmt.Errorf("expected %s", name)
	case kind == yaml.MappingNode:
		return conformMap(n, t, budget)
	case kind == yaml.ScalarNode:
		return conformScalar(n, t)
	}
	for i, item := range n.Content {
		if item.Tag == "!!null" {
			return At(errors.New("the item is empty"), i)
		}
		if err := conform(item, t.Elem(), budget); err != nil {
			return At(err, i)
		}
	}
	return nil
}

func conformScalar(n *yaml.Node, t reflect.Type) error {
	err := n.Decode(reflect.New(t).Interface())
	if _, mistyped := errors.AsType[*yaml.TypeError](err); !mistyped && (n.Tag != "!!float" || t.Kind() != reflect.Int) {
		return err
	}
	want := "a whole number"
	switch {
	case t == reflect.TypeFor[time.Duration]():
		want = "a length of time, such as 90s, 30m or 24h"
	case t.Kind() == reflect.Bool:
		want = "true or false"
	case t.Kind() == reflect.Float64:
		want = "a number"
	}
	return fmt.Errorf("expected %s, not %.40q", want, n.Value)
}

func conformMap(n *yaml.Node, t reflect.Type, budget *int) error {
	if len(n.Content) > 2*maxKeys {
		return fmt.Errorf("there are more than %d keys", maxKeys)
	}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0].Value
		if pair[0].Tag == "!!merge" {
			return At(errors.New("merge keys are not supported; use an alias as a field's whole value"), key)
		}
		value, err := field(t, key)
		if err == nil {
			err = conform(pair[1], value, budget)
		}
		if err != nil {
			return At(err, key)
		}
	}
	return nil
}

// field returns the type of what a map or struct holds under key.
func field(t reflect.Type, key string) (reflect.Type, error) {
	if t.Kind() == reflect.Map {
		return t.Elem(), nil
	}
	var known []string
	for _, f := range reflect.VisibleFields(t) { // with those of an embedded struct, which must be inline
		if name, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); name != "" {
			if name == key {
				return f.Type, nil
			}
			known = append(known, name)
		}
	}
	return nil, fmt.Errorf("unknown field; the fields here are %s", strings.Join(known, ", "))
}

// line follows path as far as the document has it.
func line(n *yaml.Node, path []any) int {
	at := n.Line
	for _, step := range path {
		parent := n
		for i, child := range parent.Content {
			if parent.Kind == yaml.SequenceNode && step == i {
				n, at = child, child.Line
			} else if parent.Kind == yaml.MappingNode && i%2 == 0 && step == child.Value {
				n, at = parent.Content[i+1], child.Line
			}
		}
		if n == parent {
			break
		}
	}
	return at
}
