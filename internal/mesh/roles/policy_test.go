package roles_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/mesh"
	"github.com/agentbox/agentbox/internal/mesh/roles"
	"github.com/agentbox/agentbox/internal/sys/yamlfile"
)

func read(t *testing.T, text string) (roles.Policy, error) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return roles.Read(path)
}

func TestPatterns(t *testing.T) {
	for pattern, targets := range map[roles.Pattern]string{
		"*":                "+mcp://a/b +inference://a",
		"mcp://*":          "+mcp://a.b/c -http://a",
		"mcp://db":         "+mcp://db +mcp://db/drop -mcp://db2/x -mcp://DB/x -inference://db",
		"mcp://*.corp":     "+mcp://a.corp/x +mcp://a.b.corp/x -mcp://corp/x -mcp://evilcorp/x -mcp://a/x.corp",
		"mcp://corp.*":     "+mcp://corp.a/x -mcp://corp/x -mcp://corporate/x",
		"mcp://db/query":   "+mcp://db +mcp://db/query -mcp://db/query2 -mcp://db/query/x -mcp://db/Query",
		"mcp://*/get_*":    "+mcp://a/get_one -mcp://a/forget_one -mcp://get_a/put",
		"inference://chat": "+inference://chat -mcp://chat/x",
	} {
		role := roles.Role{AllowedServices: []roles.Pattern{pattern}}
		for text := range strings.FieldsSeq(targets) {
			target, err := mesh.ParseTarget(text[1:])
			if err != nil || role.MayCall(target) != (text[0] == '+') || role.MayPublish(target) {
				t.Errorf("%s against %s: may call %v, %v", pattern, text, role.MayCall(target), err)
			}
		}
	}
}

func TestPatternsAgreeWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`mcp://(\*|\*\.[ab.]{1,2}|[ab.]{1,2}(\.\*)?)/(\*|[ab]{1,2}\*?)`).Draw(t, "pattern")
		name := rapid.StringMatching(`mcp://[ab.]{1,4}/[ab]{1,3}`).Draw(t, "target")
		target, _ := mesh.ParseTarget(name)
		p := roles.Policy{Roles: []roles.Role{{Name: "r", AllowedServices: []roles.Pattern{roles.Pattern(pattern)}}}}
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, "[^/]*") + "$").MatchString(name)
		if err := p.Check(); err != nil || p.Roles[0].MayCall(target) != want {
			t.Fatalf("want %v; error %v", want, err)
		}
	})
}

func TestOnlyPermittedLabelsAreAttested(t *testing.T) {
	declared := mesh.Labels{"team": "ml", "site": "laptop"}
	for rules, want := range map[string]string{"": "", "*": "site=laptop,team=ml", "team=*": "team=ml", "team=ml site=lab": "team=ml", "Team=* team=ML": ""} {
		if got := (roles.Role{AllowedLabels: strings.Fields(rules)}).Attest(declared).String(); got != want {
			t.Errorf("%q: got %q, want %q", rules, got, want)
		}
	}
}

func TestYAMLAndJSONAsPeopleSaveThemAreTheSamePolicy(t *testing.T) {
	want := roles.Policy{Roles: []roles.Role{{Name: "mesh:role:node", AllowedServices: []roles.Pattern{"mcp://db"}}}}
	for _, text := range []string{
		"roles:\n- name: mesh:role:node\n  allowed_services: [mcp://db]\n",
		"\uFEFF---\r\n# note\r\nroles:  \r\n\r\n  - name: 'mesh:role:node'\r\n    allowed_services:\r\n      - mcp://db \r\n---\r\n",
		"{\n\t\"roles\": [\n\t\t{\"name\": \"mesh:role:node\", \"allowed_services\": [\"mcp://db\"]}\n\t]\n}",
		`{"roles":[{"name":"mesh:role:node","allowed_services":["mcp:\/\/db"]}]}`,
	} {
		if got, err := read(t, text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestMistakesAreNamedByLineAndField(t *testing.T) {
	const role = "roles:\n  - name: a\n"
	bomb := "roles:\n  - &r {name: a, allowed_labels: [" + strings.Repeat("a=b,", 1000) + "]}\n" + strings.Repeat("  - *r\n", 1000)
	for text, want := range map[string]string{
		"":                                      "is empty",
		"{}":                                    "line 1: roles: missing",
		"- a":                                   "line 1: expected keys with values",
		"version: 2\nroles: []":                 "line 1: version: this release reads version 1",
		role + "bindings: []":                   "line 3: bindings: unknown field; the fields here are version, roles",
		role + "    allowed_service: []":        "line 3: roles[0].allowed_service: unknown field",
		role + "    name: b":                    "line 3: roles[0].name: is given twice",
		role + "  - name: a":                    "line 3: roles[1].name: role a is defined twice",
		role + "  - allowed_labels: []":         "line 3: roles[1].name: role name",
		role + "---\n" + role:                   "line 4: a second document",
		role + "    allowed_services: mcp://db": "line 3: roles[0].allowed_services: expected a list",
		role + "    allowed_services: [*]":      "line 3 has a *",
		"roles:\n\t- name: a":                   "line 2 has a tab",
		role + "    allowed_services:\n      - mcp://db\n      - db": `line 5: roles[0].allowed_services[1]: "db" is not *`,
		role + "    allowed_services: [mcp://db*]":                   "has a wildcard other than",
		role + "    allowed_services: [mcp://db/]":                   "tool name",
		role + "    allowed_services: [ftp://db]":                    `type "ftp"`,
		role + "    allowed_services: [http://db/path]":              "only mcp services have tools",
		role + "    allowed_publish: [mcp://db/query]":               "published whole",
		role + "    allowed_labels: [team]":                          "is not key=value, key=* or *",
		role + "    allowed_labels: [team=m*]":                       "is not key=value, key=* or *",
		bomb:                                                         "more than 200000 values",
		strings.Repeat("[", 100_000):                                 "max depth",
		strings.Repeat("#", yamlfile.MaxSize+1):                      "larger than the limit",
	} {
		_, err := read(t, text)
		if got := fmt.Sprint(err, fault.Hints(err)); !strings.Contains(got, want) || !strings.Contains(got, "policy.yaml") || fault.Status(err) != fault.StatusInput {
			t.Errorf("%.80q: got %s, want %q", text, got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("roles:\n- &a {name: a, allowed_services: ['mcp://*.b/c*'], allowed_labels: [a=*]}\n")
	f.Fuzz(func(t *testing.T, text string) {
		var p roles.Policy
		if err := yamlfile.Decode([]byte(text), &p); err != nil && fault.Status(err) != fault.StatusInput {
			t.Errorf("%v is not marked as bad input", err)
		}
		for _, role := range p.Roles {
			role.MayCall(mesh.Target{Type: "mcp", Name: "a.b", Tool: "c"})
		}
	})
}
