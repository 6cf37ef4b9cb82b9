package kit

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agentbox/agentbox/internal/fault"
)

const maxProblems = 20

// A reader is one pass over a descriptor. It gathers problems, so that the code
// that reads a field need not check for them.
type reader struct {
	*Descriptor
	Inputs
	problems []error
}

func (r *reader) top() value { return value{r: r, line: 1}.at(r.root, "") }

func (r *reader) err() error { return fault.Input(errors.Join(r.problems...)) }

// A value is a place in a descriptor. Where nothing is written, it reads as zero.
type value struct {
	r     *reader
	node  *yaml.Node // nil where nothing is written
	line  int
	field string
}

func (v value) at(node *yaml.Node, field string) value {
	v.node, v.field = node, field
	if node == nil {
		return v
	}
	v.line = node.Line
	if node.Kind == yaml.AliasNode {
		v.node = node.Alias
	}
	if v.node.Tag == "!!null" {
		v.node = nil
	}
	return v
}

func (v value) present() bool { return v.node != nil }

func (v value) is(kind yaml.Kind) bool { return v.node != nil && v.node.Kind == kind }

// place names the file, line and field.
func (v value) place() string {
	return strings.TrimSuffix(fmt.Sprintf("%s line %d: %s", v.r.File, v.line, v.field), ": ")
}

func (v value) fail(format string, args ...any) {
	problem := fmt.Errorf("%s: %w", v.place(), fmt.Errorf(format, args...))
	repeated := slices.ContainsFunc(v.r.problems, func(err error) bool { return strings.HasPrefix(err.Error(), v.place()+": ") })
	if len(v.r.problems) < maxProblems && !repeated {
		v.r.problems = append(v.r.problems, problem)
	}
}

// required reports an absent value, and returns v.
func (v value) required() value {
	if !v.present() {
		v.fail("is required")
	}
	return v
}

// shaped reports whether v is of the given kind, and fails if it is of another.
func (v value) shaped(kind yaml.Kind, name string) bool {
	if v.present() && !v.is(kind) {
		v.fail("must be %s", name)
	}
	return v.is(kind)
}

func (v value) list() []value {
	if !v.shaped(yaml.SequenceNode, "a list") {
		return nil
	}
	items := make([]value, len(v.node.Content))
	for i, item := range v.node.Content {
		items[i] = v.at(item, fmt.Sprintf("%s[%d]", v.field, i))
	}
	return items
}

func (v value) child(key string) string { return strings.TrimPrefix(v.field+"."+key, ".") }

// pairs yields a mapping's keys and values in order, with those merged in by << last.
func (v value) pairs() iter.Seq2[value, value] {
	return func(yield func(key, val value) bool) {
		seen := map[string]bool{}
		for queue := []value{v}; len(queue) > 0; queue = queue[1:] {
			from := queue[0]
			if !from.shaped(yaml.MappingNode, "a mapping") {
				continue
			}
			for pair := range slices.Chunk(from.node.Content, 2) {
				field := v.child(pair[0].Value)
				key, val := v.at(pair[0], field), v.at(pair[1], field)
				val.line = key.line
				switch name := key.text(); {
				case pair[0].Tag == "!!merge" && val.is(yaml.SequenceNode):
					queue = append(queue, val.list()...)
				case pair[0].Tag == "!!merge":
					queue = append(queue, val)
				case !seen[name]:
					seen[name] = true
					if !yield(key, val) {
						return
					}
				case from.node == v.node:
					key.fail("is given twice")
				}
			}
		}
	}
}

// An object is a mapping with fixed keys.
type object struct {
	value
	fields map[string]value
}

// object reads a mapping that may have only the given keys. With none given it may have any.
func (v value) object(keys ...string) object {
	o := object{v, map[string]value{}}
	for key, val := range v.pairs() {
		name := key.text()
		o.fields[name] = val
		if len(keys) == 0 || slices.Contains(keys, name) {
			continue
		}
		if i := slices.IndexFunc(keys, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 {
			key.fail("unknown field; it is spelled %s", keys[i])
		} else {
			key.fail("unknown field; the fields here are %s", strings.Join(keys, ", "))
		}
	}
	return o
}

func (o object) get(key string) value {
	if val, ok := o.fields[key]; ok {
		return val
	}
	return o.at(nil, o.child(key))
}

// either returns whichever of the keys is present, and fails if several are.
func (o object) either(keys ...string) value {
	found := o.get(keys[0])
	for _, key := range keys[1:] {
		switch other := o.get(key); {
		case other.present() && found.present():
			other.fail("cannot be given together with %s", found.field)
		case other.present():
			found = other
		}
	}
	return found
}

// plain returns v as the maps, slices and scalars of encoding/json.
func (v value) plain() any {
	switch {
	case !v.present():
		return nil
	case v.is(yaml.MappingNode):
		fields := map[string]any{}
		for key, val := range v.pairs() {
			fields[key.text()] = val.plain()
		}
		return fields
	case v.is(yaml.SequenceNode):
		items := []any{}
		for _, item := range v.list() {
			items = append(items, item.plain())
		}
		return items
	}
	return v.scalar()
}
