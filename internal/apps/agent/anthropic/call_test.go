package anthropic

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEachModelGetsTheNewestToolItTakes(t *testing.T) {
	for version, names := range map[string]string{
		"":                  "claude-opus-4-8 claude-sonnet-5 claude-haiku-5-5 claude-fable-5-2 my-gateway-alias",
		"computer_20251124": "claude-opus-4-5-20251101 claude-sonnet-4-6 anthropic/claude-opus-4.7",
		"computer_20250124": "claude-sonnet-4-5-20250929 claude-haiku-4-5 claude-opus-4-1 claude-sonnet-4-20250514 claude-3-7-sonnet-latest",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := toolFor(name).version; got != version {
				t.Errorf("%s gets %q, want %q", name, got, version)
			}
		}
	}
}

func TestChordUndoesJoin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		keys := rapid.SliceOf(rapid.SampledFrom([]string{"ctrl", "+", "é", "Page_Down", "-"})).Draw(t, "keys")
		if got := chord(strings.Join(keys, "+")); !slices.Equal(got, keys) {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzCall(f *testing.F) {
	f.Add("scroll", `{"scroll_direction":"up","scroll_amount":3,"coordinate":[1,2],"text":"ctrl"}`)
	f.Add("hold", `null`)
	f.Add("left_click_drag", `{"coordinate":[1]}`)
	f.Fuzz(func(t *testing.T, verb, input string) {
		a, err := call{verb: verb, input: []byte(input)}.action()
		if err == nil && (a.Type == "" || a.Secret != "") {
			t.Errorf("got %#v", a)
		}
	})
}
