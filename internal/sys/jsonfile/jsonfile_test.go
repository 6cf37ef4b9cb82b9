package jsonfile

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/agentbox/agentbox/internal/fault"
)

func decode(text string) (value any, err error) {
	err = Decode("f", []byte(text), map[string]Field{"a": {Into: &value, Want: "anything"}})
	return value, err
}

func TestNestingCannotOverflowTheStack(t *testing.T) {
	if _, err := decode(`{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + "}"); err != nil {
		t.Error(err)
	}
	for _, level := range []string{"[", `{"a":`, "[/*]*/"} {
		if _, err := decode(`{"a":` + strings.Repeat(level, 1<<20)); fault.Status(err) != fault.StatusInput || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%s: got %v", level, err)
		}
	}
}

func TestUnmarshalNamesTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"n\": 1\n}":     "<nil>",
		"{\n\"n\": 1,\n}":    "line 3: invalid character '}'",
		"{\n\"n\": \"1\"\n}": `line 2: unexpected string in "n"`,
		"":                   "line 1: unexpected end",
	} {
		var into struct {
			N int `json:"n"`
		}
		if got := fmt.Sprint(Unmarshal([]byte(text), &into)); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func FuzzDecodeAgreesWithPlainJSON(f *testing.F) {
	f.Add(`{"\u0061": [1, {"b": "//"}]}`)
	f.Add("{/* c */ \"a\": [1,], } // d")
	f.Add("{“a”: 1}")
	f.Fuzz(func(t *testing.T, text string) {
		var plain map[string]any
		switch got, err := decode(text); {
		case err != nil && (fault.Status(err) != fault.StatusInput || !strings.HasPrefix(err.Error(), "f")):
			t.Errorf("got %v with status %d", err, fault.Status(err))
		case err == nil && json.Unmarshal([]byte(text), &plain) == nil && !reflect.DeepEqual(got, plain["a"]):
			t.Errorf("got %v, want %v", got, plain["a"])
		}
	})
}
