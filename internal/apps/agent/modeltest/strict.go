package modeltest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// strictSchema has the part of JSON Schema that strict mode is sure to take.
// Any other keyword, such as allOf or not, fails to decode.
type strictSchema struct {
	Type                 any // a name, or a list of names
	Description          string
	Enum                 []any
	Properties           map[string]*strictSchema
	Required             []string
	AdditionalProperties *bool
	Items                *strictSchema
	AnyOf                []*strictSchema
	Ref                  string                   `json:"$ref"`
	Defs                 map[string]*strictSchema `json:"$defs"`
}

func parseStrict(data []byte) (*strictSchema, error) {
	root := new(strictSchema)
	if err := strictly(data, root); err != nil {
		return nil, err
	}
	if root.Type != "object" || root.AnyOf != nil {
		return nil, errors.New("the root must be an object")
	}
	return root, root.check(root, 1)
}

func (s *strictSchema) is(kind string) bool {
	list, _ := s.Type.([]any)
	return s.Type == kind || slices.Contains(list, any(kind))
}

func (s *strictSchema) target(root *strictSchema) *strictSchema {
	return root.Defs[strings.TrimPrefix(s.Ref, "#/$defs/")]
}

func (s *strictSchema) check(root *strictSchema, depth int) error {
	names := slices.Sorted(maps.Keys(s.Properties))
	switch {
	case depth > 10:
		return errors.New("more than 10 levels")
	case s.Ref != "" && (s.target(root) == nil || s.Type != nil || s.Description != ""):
		return fmt.Errorf("$ref %q must resolve and stand alone", s.Ref)
	case s.Ref == "" && s.AnyOf == nil && s.Type == nil:
		return errors.New("a schema must have a type")
	case s.is("array") && s.Items == nil:
		return errors.New("an array must have items")
	case s.is("object") && (s.AdditionalProperties == nil || *s.AdditionalProperties):
		return errors.New("additionalProperties must be false")
	case !slices.Equal(names, slices.Sorted(slices.Values(s.Required))):
		return fmt.Errorf("required must list exactly %v", names)
	}
	children := slices.Concat(s.AnyOf, slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.Defs)))
	if s.Items != nil {
		children = append(children, s.Items)
	}
	for _, child := range children {
		if err := child.check(root, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// fit returns v as a model that follows the schema would write it: every field is present, as
// null or else as its simplest value. It fails if v has no such form.
func (s *strictSchema) fit(v any, root *strictSchema) (any, bool) {
	if s.Ref != "" {
		return s.target(root).fit(v, root)
	}
	for _, option := range s.AnyOf {
		if fitted, ok := option.fit(v, root); ok {
			return fitted, true
		}
	}
	switch v := v.(type) {
	case nil:
		return s.plainest()
	case object:
		fitted, ok := maps.Clone(v), s.is("object")
		for name, property := range s.Properties {
			if ok {
				fitted[name], ok = property.fit(v[name], root)
			}
		}
		return fitted, ok && len(fitted) == len(s.Properties)
	case []any:
		fitted, ok := slices.Clone(v), s.is("array")
		for i := 0; ok && i < len(v); i++ {
			fitted[i], ok = s.Items.fit(v[i], root)
		}
		return fitted, ok
	case string:
		return v, s.is("string") && (s.Enum == nil || slices.Contains(s.Enum, any(v)))
	case bool:
		return v, s.is("boolean")
	default:
		return v, s.is("integer")
	}
}

func (s *strictSchema) plainest() (any, bool) {
	switch {
	case s.is("null"):
		return nil, true
	case s.Enum != nil:
		return s.Enum[0], true
	case s.is("array"):
		return []any{}, true
	}
	return 0, s.is("integer")
}
