package devcontainer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/agentbox/agentbox/internal/fault"
	"github.com/agentbox/agentbox/internal/sys/fspath"
)

func TestSubstitutionReplacesEachVariableOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`(\$\{a\}|[$}{a])*`).Draw(t, "value")
		var text, want string
		for _, piece := range rapid.SliceOf(rapid.SampledFrom([]string{"${a}", "${unknown}", "${", "$", " }", " {", "x"})).Draw(t, "pieces") {
			if text += piece; piece == "${a}" {
				piece = value
			}
			want += piece
		}
		if got, err := substitute(text, func(name string) (string, bool) { return value, name == "a" }); got != want || err != nil {
			t.Fatalf("%q became %q, %v; want %q", text, got, err, want)
		}
	})
}

func TestJSONKeepsItsValuesAndLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOf(rapid.String()).Draw(t, "values")
		text, lines := "[", []int{}
		for _, value := range values {
			text += rapid.SampledFrom([]string{"", "\n", " // a, \"b\"\n", "/* ]\n */"}).Draw(t, "space")
			lines, text = append(lines, 1+strings.Count(text, "\n")), text+string(must(json.Marshal(value)))+","
		}
		for i, item := range must((&document{}).parseJSON([]byte(text + "]"))).items() {
			if item.written != values[i] || item.line != lines[i] {
				t.Fatalf("item %d is %q on line %d, want %q on line %d", i, item.written, item.line, values[i], lines[i])
			}
		}
	})
}

func TestAShellReadsQuotedArgumentsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		args := rapid.SliceOfN(rapid.StringMatching("[a '\"$`\\\\\n*;é]*"), 1, 4).Draw(t, "args")
		if got := must(exec.Command("sh", "-c", `printf '%s\0' `+quote(args...)).Output()); string(got) != strings.Join(args, "\x00")+"\x00" {
			t.Fatalf("got %q", got)
		}
	})
}

func TestEveryFeatureComesAfterWhatItNeeds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var features []*feature
		var refs []string
		for _, i := range rapid.Permutation([]int{0, 1, 2, 3, 4, 5}).Draw(t, "names") {
			f := &feature{ref: fmt.Sprint("r.test/f", i)}
			f.needs = slices.DeleteFunc(slices.Clone(features), func(*feature) bool { return rapid.Bool().Draw(t, "independent") })
			features, refs = append(features, f), append(refs, f.ref)
		}
		preferred := rapid.SliceOf(rapid.SampledFrom(refs)).Draw(t, "preferred")
		ordered := must(installOrder(features, preferred))
		for _, f := range features {
			at := slices.Index(ordered, f)
			if at < 0 || slices.ContainsFunc(f.needs, func(needed *feature) bool { return !slices.Contains(ordered[:at], needed) }) {
				t.Fatalf("%s is missing, or comes too early", f.ref)
			}
		}
		if slices.Reverse(features); !slices.Equal(ordered, must(installOrder(features, preferred))) {
			t.Fatal("the order depends on that in the file")
		}
	})
}

// FuzzLoad checks that any files are either bad input, or make links only from outside the project into it.
func FuzzLoad(f *testing.F) {
	f.Add(`{"image": "x", "workspaceFolder": "/w", "mounts": ["source=${localWorkspaceFolder}/a,target=/w/../b,type=bind"], "appPort": ["1:2"], "postCreateCommand": {"a": ["b"]}}`, "", "")
	f.Add(`{"dockerComposeFile": "c.yml", "service": "a", "forwardPorts": ["b:1"]}`,
		"services:\n  a: {image: $A, volumes: ['../..:/w', 'v:/v'], environment: [B], command: a b}\n  b: {extends: a, network_mode: 'service:a'}\nvolumes: {v: {}}", "A='x\ny'\nB=${A:-z}")
	p := newProject(f)
	f.Fuzz(func(t *testing.T, config, compose, env string) {
		p.write(configFile, " "+config, ".devcontainer/c.yml", "\n"+compose, ".devcontainer/.env", "\n"+env)
		c, err := Load(p.Project)
		if err != nil {
			if fault.Status(err) != fault.StatusInput {
				t.Fatalf("not bad input: %v", err)
			}
			return
		}
		defer c.Close()
		for _, l := range c.settle(nil).Links {
			if !fspath.Within(p.Target, l.To) || fspath.Within(p.Target, l.Path) || fspath.Within(l.Path, p.Target) {
				t.Fatalf("it makes the link %v", l)
			}
		}
	})
}

func FuzzFeatureArchive(f *testing.F) {
	f.Add(featureArchive("{}", "true"))
	f.Fuzz(func(t *testing.T, archive []byte) {
		files, _ := readArchive(bytes.NewReader(archive))
		for _, one := range files {
			if strings.HasPrefix(one.name, "/") || slices.Contains(strings.Split(one.name, "/"), "..") {
				t.Fatalf("it has the file %q", one.name)
			}
		}
	})
}
