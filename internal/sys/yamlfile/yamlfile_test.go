package yamlfile

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/agentbox/agentbox/internal/fault"
)

type Shared struct {
	Name string `yaml:"name"`
}

type document struct {
	Shared `yaml:",inline"`
	Count  int               `yaml:"count"`
	Wait   time.Duration     `yaml:"wait"`
	Rules  []string          `yaml:"rules"`
	Checks []string          `yaml:"checks,shell"`
	Labels map[string]string `yaml:"labels"`
	Inner  *document         `yaml:"inner"`
}

func (d *document) Check() error {
	if d.Inner != nil && len(d.Inner.Rules) > 1 {
		return At(At(errors.New("one too many"), "rules", 1), "inner")
	}
	return nil
}

func TestWhatYAMLWouldMisreadIsRefusedByLine(t *testing.T) {
	const tag = `YAML takes the "!"`
	for text, want := range map[string]string{
		"checks:\n- ! grep -q X file":                 "line 2: " + tag,
		"checks:\n- !grep -q X file":                  "line 2: " + tag,
		"checks: [true, ! false]":                     "line 1: " + tag,
		"name: !!str a":                               "line 1: " + tag,
		"name: !<x> a":                                "line 1: " + tag,
		"name: ! 'a'":                                 "line 1: " + tag,
		"name: !":                                     "line 1: " + tag,
		"name: a\n! count: 1":                         "line 2: " + tag,
		"name: a\n!!str count: 1":                     "line 2: " + tag,
		"rules: !\n- a":                               "line 1: " + tag,
		"rules: ! [a]":                                "line 1: " + tag,
		"rules: [&a ! b, *a]":                         "line 1: " + tag,
		"rules:\n- &a # c\n  ! b\n- *a":               "line 2: " + tag,
		"rules: [日本🙂, ! b]":                           "line 1: " + tag,
		"name: a\n--- !!null":                         "line 2: " + tag,
		"\uFEFF\uFEFFname: ! a":                       "line 1: " + tag,
		"labels: {password: &abc}":                    "line 1: YAML takes the word after",
		"checks:\n- &x make":                          "line 2: YAML takes the word after",
		"rules:\n- *x":                                "line 2 has a *",
		"rules:\n- a\n  - b":                          "line 2: YAML joins this item",
		"rules: [GET,POST example.com]":               "line 1: YAML splits",
		"rules: [server, --tags=a,b]":                 "line 1: YAML splits",
		"checks:\n- echo a\n  false":                  "line 2: checks[0]: YAML joins the lines",
		"checks:\n- grep 'a #b' f":                    "line 2: checks[0]: YAML takes \" #\"",
		"checks:\n- grep \"it's \\\" #b\" f":          "line 2: checks[0]: YAML takes \" #\"",
		"checks:\n- grep a\\ #b f":                    "line 2: checks[0]: YAML takes \" #\"",
		`checks: ["! grep '\bX' f"]`:                  `YAML turns '\b' into`,
		"checks:\n- echo a: b":                        "needs 'single quotes'",
		"checks:\n- [ -f x ]":                         "needs 'single quotes'",
		"checks:\n- { make; }":                        "needs 'single quotes'",
		"name: {{ a }}":                               "needs 'single quotes'",
		"name: a\nlabels:\n":                          "line 2: labels: has no value",
		"labels: null":                                "write {} for none",
		"checks:\n# - make\nname: a":                  "line 1: checks: has no value",
		"labels: {team:ml}":                           "labels.team:ml: has no value",
		"labels:\n  team: #1":                         "line 2: labels.team: has no value",
		"inner:\nname: a":                             "line 1: inner: has no value",
		"count: ~":                                    "line 1: count: has no value",
		"rules:\n- a\n-":                              "line 3: rules[1]: the item is empty",
		"count: 010":                                  "without a leading zero",
		"count: 1.5":                                  `expected a whole number, not "1.5"`,
		"wait: 5":                                     "expected a length of time",
		"name: a\nname: b":                            "line 2: name: is given twice",
		"Name: a":                                     "it is spelled name",
		"inner: {<<: a}":                              "inner.<<: expected keys with values",
		"inner:\n  rules:\n  - a\n  - b":              "line 4: inner.rules[1]: one too many",
		"inner: &a {inner: *a}":                       "nested more than",
		"inner: &a {<<: *a}":                          "nested more than",
		"rules: [&a " + long + manyAliases + "]":      "with its aliases written out",
		"rules: [" + strings.Repeat("a,", 3e5) + "a]": "more than 200000 values",
	} {
		err := Decode([]byte(text), new(document))
		if got := fmt.Sprint(err, fault.Hints(err)); !strings.Contains(got, want) || fault.Status(err) != fault.StatusInput {
			t.Errorf("%.80q: got %s, want %s", text, got, want)
		}
	}
}

var long, manyAliases = strings.Repeat("a", 10_000), strings.Repeat(", *a", 1000)

func TestWhatIsUnambiguousIsReadAsWritten(t *testing.T) {
	for text, want := range map[string]document{
		"checks:\n- '! a'\n- \"! b\"\n- |\n  ! c\n  d\n- e && ! f\n- >\n  g\n  h": {Checks: []string{"! a", "! b", "! c\nd\n", "e && ! f", "g h"}},
		"checks:\n- echo \"it's\" a#b # it's fine\n- true\n- 010":                 {Checks: []string{`echo "it's" a#b`, "true", "010"}},
		"name: it's long\n  - and wrapped # note":                                 {Shared: Shared{"it's long - and wrapped"}},
		"rules: [a,b, c d,'e,f']\nlabels: {null: ''}":                             {Rules: []string{"a", "b", "c d", "e,f"}, Labels: map[string]string{"null": ""}},
		"rules: [sh,--a=b,-c,make all]":                                           {Rules: []string{"sh", "--a=b", "-c", "make all"}},
		`{"rules": ["\/\ud83d\ude42\u00e9", "\\/\\ud83d"]}`:                       {Rules: []string{"/🙂é", `\/\ud83d`}},
		"rules: [&a x, *a]\nchecks: []\nwait: 1m\ncount: 0":                       {Rules: []string{"x", "x"}, Checks: []string{}, Wait: time.Minute},
		"labels: {<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}":                        {Labels: map[string]string{"a": "0", "b": "1", "c": "2"}},
	} {
		var got document
		if err := Decode([]byte(text), &got); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

// The parser keeps no trace of a bare "!", so it is found by its position, whatever stands before it.
func TestATagIsFoundWhereverItStands(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	for range 2000 {
		text := pick("", "\uFEFF", "---\n", "# é!\n\n")
		for i := range 1 + r.IntN(6) {
			text += fmt.Sprintf(pick("@k%d: @é!", "k%d: @['🙂!', @b]  # !", "k%d:\t@{@日本: @\"!\u2028!\"}", "k%d: @|\n  ! a\n\n  !", "k%d: # !\n  # !\n  - @a\n    b!\n  - &x @c\n  - *x",
				"k%d: @\"a\\\n  ! b\u0085 !\"", "k%d:\n\n# !\n\n  @a: @"), i) + pick("\n", "\r\n", " \n\n")
		}
		if _, err := Parse([]byte(strings.ReplaceAll(text, "@", ""))); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		parts := strings.Split(text, "@")
		parts[r.IntN(len(parts)-1)] += pick("! ", "!a ", "!!str ")
		tagged := strings.Join(parts, "")
		if _, err := Parse([]byte(tagged)); err == nil || !strings.Contains(err.Error(), "for a tag") {
			t.Fatalf("%q: got %v", tagged, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("checks:\n- &a grep 'a' # b\n- *a\nlabels: {<<: {a: b}}\nrules: [a,b]\ninner: {count: 1}")
	f.Fuzz(func(t *testing.T, text string) {
		if err := Decode([]byte(text), new(document)); err != nil && fault.Status(err) != fault.StatusInput {
			t.Errorf("%v is not marked as bad input", err)
		}
	})
}
