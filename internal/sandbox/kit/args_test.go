package kit

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func descriptor(t *testing.T, name, args string) *Descriptor {
	t.Helper()
	d, err := Parse(Origin{Name: name, File: name + ".yaml", Folder: os.DirFS(t.TempDir())}, []byte(mixin+"args: "+args))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func readArgs(t *testing.T, text string) ([]Assignment, error) {
	path := filepath.Join(t.TempDir(), "args")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadAssignments(path)
}

func TestArgsFileIsSplitAtTheFirstEqualsSign(t *testing.T) {
	given, err := readArgs(t, "\uFEFF# the mesh\r\n\r\n labels = site=laptop,team=ml \r\nb.name=名前\r\nname=first\nname=last")
	if err != nil {
		t.Fatal(err)
	}
	values, err := Assign([]*Descriptor{descriptor(t, "a", "{labels: {}, name: {}, other: {default: d}}"), descriptor(t, "b", "{name: {}}")}, given)
	if err != nil {
		t.Fatal(err)
	}
	diff(t, []map[string]string{{"labels": "site=laptop,team=ml", "name": "last", "other": "d"}, {"name": "名前"}}, values)
}

func TestBadArgsAreNamedWithoutTheirValues(t *testing.T) {
	d := descriptor(t, "k", "{level: {enum: [low, high], default: low}, id: {pattern: 'a|ab', default: a}, token: {required: true}}")
	for text, want := range map[string]string{
		"\nhunter2":                    `args line 2: no "="`,
		"hunter2 hunter2=x":            "args line 1: what stands before",
		"hunter2hunter2hunter2hunter=": "args line 1: no kit declares that arg",
		"colour=hunter2":               `args line 1: no kit declares the arg "colour"`,
		"other.level=hunter2":          `no kit declares the arg "other.level"`,
		"level=hunter2":                "args line 1: the value of level must be one of low, high (k.yaml line 3: args.level)",
		"id=ab hunter2":                "must match a|ab",
		"\ntoken=\"hunter2\"":          "args line 2: the value is in quotes",
		"token=hunter2 # mine":         "args line 1: a comment after the value",
		"token = 'hunter2' ":           "args line 1: the value is in quotes",
		"token=“hunter2”":              "args line 1: the value is in quotes",
		"token=":                       "must not be empty",
		"id=ab":                        "k.yaml line 3: args.token: is required",
	} {
		given, err := readArgs(t, text)
		var values []map[string]string
		if err == nil {
			values, err = Assign([]*Descriptor{d}, given)
		}
		if err == nil {
			err = d.Missing(values[0])
		}
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the value shows in %q", err)
		}
	}
}

func TestSecretLookingArgs(t *testing.T) {
	for a, want := range map[Assignment]bool{
		{Name: "bootstrapToken", Value: "x"}: true, {Name: "API_KEY", Value: "x"}: true, {Name: "auth", Value: "ghp_x"}: true,
		{Name: "token"}: false, {Name: "keymap", Value: "us"}: false, {Name: "labels", Value: "a=b"}: false,
	} {
		if a.LooksSecret() != want {
			t.Errorf("%+v: want %v", a, want)
		}
	}
}

func randomText(random *rand.Rand, pieces ...string) string {
	var text strings.Builder
	for range random.IntN(8) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func TestAnyValueSurvivesAssignmentAndExpansion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		value := randomText(random, "=", ",", ".", " ", "\n", `"`, "'", "#", ": ", "${{ kit.args.token }}", "$1", "é", "\uE000\uE001")
		a, err := ParseAssignment("k.token="+value, "flag")
		if err != nil || a.Kit != "k" || a.Name != "token" {
			t.Fatalf("%q: got %+v, %v", value, a, err)
		}
		k := mustLoad(t, withArgs, Inputs{Args: map[string]string{a.Name: a.Value}})
		if got := string(k.Setup.Files[0].Content); got != value+" $HOME ${{ github.sha }}" {
			t.Fatalf("%q became %q", value, got)
		}
	}
}

func FuzzAssignment(f *testing.F) {
	f.Add("kit.labels=site=laptop")
	f.Fuzz(func(t *testing.T, text string) {
		if a, err := ParseAssignment(text, "flag"); err == nil && text[strings.Index(text, "=")+1:] != a.Value {
			t.Errorf("got %+v", a)
		}
	})
}
