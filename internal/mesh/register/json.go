package register

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// editJSON sets section.name to entry, in JSON that may have comments and trailing commas.
func editJSON(text []byte, newline, section, name string, entry map[string]any) ([]byte, error) {
	source := slices.Concat(text, []byte(newline)) // a line comment must end in a newline
	if len(bytes.TrimSpace(text)) == 0 {
		source = []byte("{}" + newline + newline)
	}
	root, err := hujson.Parse(source)
	if err != nil {
		return nil, err
	}
	top, ok := root.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("it is not a JSON object")
	}
	style := layout{newline, "  "}
	if len(top.Members) > 0 {
		before := top.Members[0].Name.BeforeExtra
		if i := bytes.LastIndexByte(before, '\n'); i >= 0 && len(bytes.TrimSpace(before[i:])) == 0 {
			style.indent = cmp.Or(string(before[i+1:]), style.indent)
		}
	}
	holder := style.member(top, section, 1)
	if literal, ok := holder.Value.(hujson.Literal); ok && literal.Kind() == 'n' {
		holder.Value = new(hujson.Object)
	}
	servers, ok := holder.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("its %s is not an object", section)
	}
	slot := style.member(servers, name, 2)
	plain := slot.Clone()
	plain.Standardize()
	var current any
	if json.Unmarshal(plain.Pack(), &current) == nil && has(current, entry) {
		return text, nil
	}
	encoded, err := json.MarshalIndent(entry, strings.Repeat(style.indent, 2), style.indent)
	if err != nil {
		return nil, err
	}
	value, err := hujson.Parse(bytes.ReplaceAll(encoded, []byte("\n"), []byte(newline)))
	slot.Value = value.Value
	return bytes.TrimSuffix(root.Pack(), []byte(newline)), err
}

// A layout is how a file breaks and indents its lines.
type layout struct{ newline, indent string }

// member returns the value of key in an object at the given nesting depth. A missing key is
// added with a null value, as the first member, where it disturbs no comment or comma.
func (l layout) member(object *hujson.Object, key string, depth int) *hujson.Value {
	for i, m := range slices.Backward(object.Members) { // the last of a repeated key counts
		if m.Name.Value.(hujson.Literal).String() == key {
			return &object.Members[i].Value
		}
	}
	// What follows the brace on its own line stays there.
	following := &object.AfterExtra
	if len(object.Members) > 0 {
		following = &object.Members[0].Name.BeforeExtra
	}
	var lead hujson.Extra
	if line, _, ok := bytes.Cut(*following, []byte(l.newline)); ok && !bytes.Contains(line, []byte("/*")) {
		lead, *following = line, (*following)[len(line):]
	}
	if len(object.Members) == 0 && len(*following) == 0 {
		*following = hujson.Extra(l.newline + strings.Repeat(l.indent, depth-1))
	}
	object.Members = slices.Insert(object.Members, 0, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: slices.Concat(lead, hujson.Extra(l.newline+strings.Repeat(l.indent, depth))), Value: hujson.String(key)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.Literal("null")},
	})
	return &object.Members[0].Value
}
