// Package jsonfile reads JSON that a person wrote or edited, with errors that
// name the line.
package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/agentbox/agentbox/internal/fault"
)

// maxBrackets bounds the nesting, which the parser would follow until its stack overflowed.
const maxBrackets = 10_000

// A Field is one member that an object may have.
type Field struct {
	// Into points at where the value goes.
	Into any
	// Want completes "must be", for a value of the wrong kind.
	Want string
	// Check, if set, is called once the value is stored.
	Check func() error
}

// Decode stores each member of the object in text through its Field, and
// refuses one that is unknown or repeated. It allows comments and trailing
// commas. The name is the file's, for errors.
func Decode(name string, text []byte, fields map[string]Field) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return fault.Inputf("%s is empty", name)
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return fault.Inputf("%s has more than the limit of %d opening brackets", name, maxBrackets)
	}
	root, err := hujson.Parse(slices.Concat(text, []byte("\n"))) // a last comment needs its line's end
	if err != nil {
		return fault.Hint(fault.Inputf("%s %.200s", name, strings.TrimPrefix(err.Error(), "hujson: ")),
			`the file is one JSON object, with straight quotes (") and plain spaces, and nothing around it`)
	}
	object, ok := root.Value.(*hujson.Object)
	if !ok {
		return fault.Inputf("%s: not a JSON object", name)
	}
	seen := map[string]bool{}
	for _, member := range object.Members {
		key := member.Name.Value.(hujson.Literal).String()
		field, known := fields[key]
		switch {
		case !known:
			err = fmt.Errorf("is not a field (the fields are %s)", strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case seen[key]:
			err = errors.New("is given twice")
		default:
			err = field.decode(member.Value)
		}
		if seen[key] = true; err != nil {
			line := 1 + bytes.Count(text[:member.Name.StartOffset], []byte("\n"))
			return fault.Inputf("%s line %d: %.60q %w", name, line, key, err)
		}
	}
	return nil
}

func (f Field) decode(value hujson.Value) error {
	value.Standardize()
	err := json.Unmarshal(value.Pack(), f.Into)
	if _, wrongKind := errors.AsType[*json.UnmarshalTypeError](err); wrongKind {
		return fmt.Errorf("must be %s", f.Want)
	}
	if err != nil || f.Check == nil {
		return err
	}
	return f.Check()
}

// Unmarshal is json.Unmarshal for a file that programs write, and so is plain JSON.
func Unmarshal(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if kind, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset, err = kind.Offset, fmt.Errorf("unexpected %.40s in %.60q", kind.Value, kind.Field)
	} else {
		return err
	}
	return fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(0, min(int(offset), len(text))-1)], []byte("\n")), err)
}
