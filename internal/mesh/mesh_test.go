package mesh_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/mesh"
)

func TestLabelsAreReadAsPeopleTypeThem(t *testing.T) {
	var many []string
	for i := range 65 {
		many = append(many, fmt.Sprintf("k%d=v", i))
	}
	for text, want := range map[string]string{
		"":                              "",
		"team=ml,site=laptop":           "site=laptop,team=ml",
		" team = ml , site=東京 本社, ":     "site=東京 本社,team=ml",
		"team=ml,team=ml":               "team=ml",
		"team=ml,team=web":              "error: label team is given as both",
		"team":                          `error: label "team" is not of the form key=value`,
		"team=":                         "error: label team: value",
		"team=a=b":                      "error: label team: value",
		"team=a\x1bb":                   "error: label team: value",
		"té=x":                          "error: label key",
		"k=" + strings.Repeat("v", 256): "error: label k: value",
		strings.Join(many, ","):         "error: there are more than 64",
	} {
		labels, err := mesh.ParseLabels(text)
		if got := labels.String(); err == nil && got != want || err != nil && (want == "" || !strings.HasPrefix("error: "+err.Error(), want)) {
			t.Errorf("%.40q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestValidLabelsSurviveBeingWrittenOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labels := mesh.Labels{}
		for key, value := range rapid.MapOf(rapid.StringMatching(`[a-c_.=,-]{1,3}`), rapid.StringN(1, 4, -1)).Draw(t, "pairs") {
			_ = labels.Add(key, value) // a label that it refuses is left out
		}
		if again, err := mesh.ParseLabels(labels.String()); err != nil || !maps.Equal(again, labels) {
			t.Fatalf("%q came back as %q, %v", labels, again, err)
		}
	})
}

func TestATokenCarriesItsPinAndDoesNotPrint(t *testing.T) {
	for _, token := range []mesh.Token{mesh.NewToken(false, ""), mesh.NewToken(true, mesh.Pin(strings.Repeat("a", 52)))} {
		text := token.Reveal()
		if again, err := mesh.ParseToken(" " + text + "\r\n"); err != nil || again != token || !mesh.IsToken(text) {
			t.Errorf("got %v, %v", again, err)
		}
		secret := strings.Split(text, ".")[1][:20]
		_, err := mesh.ParseToken(text[:len(text)-1])
		if printed := fmt.Sprintf("%v %+v %v", token, token, err); err == nil || strings.Contains(printed, secret) {
			t.Errorf("printed %s", printed)
		}
	}
}

// Tokens that have already been handed out must keep their meaning.
func TestVersionOneTokensStillParse(t *testing.T) {
	token, err := mesh.ParseToken("abmesh1." + strings.Repeat("a", 52) + "." + strings.Repeat("b", 52))
	if err != nil || token.Admin || token.Pin != mesh.Pin(strings.Repeat("b", 52)) || token.ID() != "6c1b3dc7a706b9dc" {
		t.Errorf("got %v, %v", token, err)
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"Mesh.Example.com": "mesh.example.com", "mesh.test:443": "mesh.test", " https://mesh.test:8443/ ": "mesh.test:8443", "[::1]:1": "[::1]:1",
		"": "", "http://mesh.test": "", "mesh.test/path": "", "user@mesh.test": "", "mesh.test:": "", "mesh.test:65536": "", ":443": "", "a b": "",
	} {
		if got, err := mesh.ParseAddress(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParsersReadWhatTheyWrite(f *testing.F) {
	for _, seed := range []string{"a=b, c=d", "mcp://a.b/c/d", "https://a:1/", mesh.NewToken(false, "").Reveal()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if labels, err := mesh.ParseLabels(s); err == nil {
			if again, err := mesh.ParseLabels(labels.String()); err != nil || !maps.Equal(again, labels) {
				t.Errorf("labels: %v, %v", again, err)
			}
		}
		if target, err := mesh.ParseTarget(s); err == nil && target.String() != s {
			t.Errorf("target: %v", target)
		}
		if token, err := mesh.ParseToken(s); err == nil && token.Reveal() != strings.TrimSpace(s) {
			t.Errorf("token: %v", token.Reveal())
		}
		if address, err := mesh.ParseAddress(s); err == nil && strings.ContainsAny(address, "/@?# ") {
			t.Errorf("address: %v", address)
		}
	})
}
