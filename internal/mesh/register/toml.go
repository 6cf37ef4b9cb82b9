package register

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// editTOML sets the table section.name to entry. It removes the old definition, in whatever
// form it was written, and appends a new one.
func editTOML(text []byte, newline, section, name string, entry map[string]any) ([]byte, error) {
	want := map[string]any{}
	if err := toml.Unmarshal(text, &want); err != nil {
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			err = fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}
	servers, ok := want[section].(map[string]any)
	if !ok {
		servers = map[string]any{}
	}
	if has(servers[name], entry) {
		return text, nil
	}
	servers[name], want[section] = entry, servers

	var table bytes.Buffer
	fmt.Fprintf(&table, "[%s.%s]\n", section, name)
	if err := toml.NewEncoder(&table).SetTablesInline(true).Encode(entry); err != nil {
		return nil, err
	}
	edited := without(text, []string{section, name})
	for len(edited) > 0 && !bytes.HasSuffix(edited, []byte("\n"+newline)) {
		edited = append(edited, newline...)
	}
	edited = append(edited, bytes.ReplaceAll(table.Bytes(), []byte("\n"), []byte(newline))...)

	// The edit was textual, so parse the result to check it.
	got := map[string]any{}
	if toml.Unmarshal(edited, &got) != nil || !reflect.DeepEqual(got, want) {
		return nil, fmt.Errorf("its %s is not written as [%[1]s.NAME] tables, so none can be added", section)
	}
	return edited, nil
}

// without returns valid TOML less the lines that define anything under path.
// Comments on lines of their own all stay.
func without(text []byte, path []string) (kept []byte) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(text)
	var table []string
	from, keep := 0, true
	for parser.NextExpression() {
		expression := parser.Expression()
		offset, key := expression.Raw.Offset, []string(nil)
		if expression.Kind != unstable.Comment {
			for parts := expression.Key(); parts.Next(); key = append(key, string(parts.Node().Data)) {
				if key == nil {
					offset = parts.Node().Raw.Offset
				}
			}
			if expression.Kind == unstable.KeyValue {
				key = slices.Concat(table, key)
			} else {
				table = key
			}
		}
		line := bytes.LastIndexByte(text[:offset], '\n') + 1
		if keep {
			kept = append(kept, text[from:line]...)
		}
		from, keep = line, len(key) < len(path) || !slices.Equal(key[:len(path)], path)
	}
	if keep {
		kept = append(kept, text[from:]...)
	}
	return kept
}
