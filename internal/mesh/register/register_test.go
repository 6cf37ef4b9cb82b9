package register

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"pgregory.net/rapid"
)

var server = Server{Name: "agentmesh", URL: "http://127.0.0.1:1/mcp", Headers: map[string]string{"K": "v"}}

type machine struct {
	t    *testing.T
	home string
	env  map[string]string
}

func newMachine(t *testing.T, programs ...string) machine {
	m := machine{t, t.TempDir(), map[string]string{"PATH": t.TempDir()}}
	for _, program := range programs {
		m.check(os.WriteFile(filepath.Join(m.env["PATH"], program), nil, 0o755))
	}
	return m
}

func (m machine) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m machine) write(name, content string) {
	m.check(os.MkdirAll(filepath.Dir(filepath.Join(m.home, name)), 0o755))
	m.check(os.WriteFile(filepath.Join(m.home, name), []byte(content), 0o640))
}

// register registers twice, expects the second time to change nothing, and returns
// the files of the home.
func (m machine) register() (files map[string]string, outcomes []Outcome) {
	getenv := func(name string) string { return m.env[name] }
	outcomes = All(m.home, getenv, server)
	for _, o := range All(m.home, getenv, server) {
		if o.Changed {
			m.t.Errorf("%s changed the second time", o.Path)
		}
	}
	files = map[string]string{}
	m.check(fs.WalkDir(os.DirFS(m.home), ".", func(name string, d fs.DirEntry, err error) error {
		if content, err := os.ReadFile(filepath.Join(m.home, name)); err == nil {
			files[name] = string(content)
		}
		return err
	}))
	return files, outcomes
}

func TestEachAgentGetsItsOwnSpelling(t *testing.T) {
	const url = `"http://127.0.0.1:1/mcp"`
	entry := func(section, fields string) string {
		return `{"` + section + `":{"agentmesh":{"headers":{"K":"v"},` + fields + `}}}`
	}
	for program, want := range map[string][2]string{
		"claude":       {".claude.json", entry("mcpServers", `"type":"http","url":`+url)},
		"codex":        {".codex/config.toml", `[mcp_servers.agentmesh]http_headers={K='v'}url='http://127.0.0.1:1/mcp'`},
		"gemini":       {".gemini/settings.json", entry("mcpServers", `"httpUrl":`+url)},
		"agy":          {".gemini/config/mcp_config.json", entry("mcpServers", `"serverUrl":`+url)},
		"opencode":     {".config/opencode/opencode.json", entry("mcp", `"type":"remote","url":`+url)},
		"devin":        {".config/devin/mcp_config.json", entry("mcpServers", `"transport":"http","url":`+url)},
		"cursor-agent": {".cursor/mcp.json", entry("mcpServers", `"url":`+url)},
		"copilot":      {".copilot/mcp-config.json", entry("mcpServers", `"tools":["*"],"type":"http","url":`+url)},
		"droid":        {".factory/mcp.json", entry("mcpServers", `"type":"http","url":`+url)},
		"kiro-cli":     {".kiro/settings/mcp.json", entry("mcpServers", `"url":`+url)},
	} {
		files, _ := newMachine(t, program).register()
		if got := strings.Join(strings.Fields(files[want[0]]), ""); len(files) != 1 || got != want[1] {
			t.Errorf("%s: got %q", program, files)
		}
	}
}

func TestAnAgentIsPresentByItsFolderToo(t *testing.T) {
	m := newMachine(t)
	if files, _ := m.register(); len(files) != 0 {
		t.Errorf("with no agents, got %q", files)
	}
	m.env["CODEX_HOME"] = filepath.Join(m.home, "moved")
	for _, folder := range []string{".claude", "moved", ".gemini/config", ".config/opencode", ".config/devin", ".cursor", ".copilot", ".factory", ".kiro"} {
		m.check(os.MkdirAll(filepath.Join(m.home, folder), 0o755))
	}
	m.write(".config/opencode/opencode.jsonc", "")
	if files, _ := m.register(); len(files) != 10 || files["moved/config.toml"] == "" || files[".config/opencode/opencode.jsonc"] == "" {
		t.Errorf("got %q", files)
	}
}

func TestTheRestOfAFileIsKept(t *testing.T) {
	const table = "[mcp_servers.agentmesh]\nhttp_headers = {K = 'v'}\nurl = 'http://127.0.0.1:1/mcp'\n"
	const object = "\"agentmesh\": {\n\t\t\t\"headers\": {\n\t\t\t\t\"K\": \"v\"\n\t\t\t},\n\t\t\t\"url\": \"http://127.0.0.1:1/mcp\"\n\t\t}"
	for _, c := range []struct{ file, before, after string }{
		{
			".cursor/mcp.json",
			"// top\n{\n\t\"big\": 12345678901234567890, /* kept */\n\t\"mcpServers\": { // servers\n\t\t// mine\n\t\t\"other\": {},\n\t},\n} // end",
			"// top\n{\n\t\"big\": 12345678901234567890, /* kept */\n\t\"mcpServers\": { // servers\n\t\t" + object + ",\n\t\t// mine\n\t\t\"other\": {},\n\t},\n} // end",
		},
		{
			".cursor/mcp.json",
			"{\n\t\"mcpServers\": {\n\t\t\"agentmesh\": {\"command\": \"old\"} // stale\n\t}\n}\n",
			"{\n\t\"mcpServers\": {\n\t\t" + object + " // stale\n\t}\n}\n",
		},
		{
			".cursor/mcp.json",
			`{"mcpServers":{"agentmesh":{"disabled":true,"headers":{"K":"v"},"url":"http://127.0.0.1:1/mcp"}}}`,
			`{"mcpServers":{"agentmesh":{"disabled":true,"headers":{"K":"v"},"url":"http://127.0.0.1:1/mcp"}}}`,
		},
		{".codex/config.toml", "model = \"é\" # mine", "model = \"é\" # mine\n\n" + table},
		{
			".codex/config.toml",
			"note = '''\n[mcp_servers.agentmesh]\n'''\n[mcp_servers.\"agentmesh\"]\nargs = [\n 'old',\n]\n[ mcp_servers.agentmesh.env ]\nA = '1'\n# about other\n[mcp_servers.other]\nurl = 'x'\n",
			"note = '''\n[mcp_servers.agentmesh]\n'''\n# about other\n[mcp_servers.other]\nurl = 'x'\n\n" + table,
		},
		{".codex/config.toml", "[mcp_servers]\nagentmesh = {url = 'old'}\nother.url = 'x'\n", "[mcp_servers]\nother.url = 'x'\n\n" + table},
	} {
		for _, save := range []func(string) string{strings.Clone, func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }} {
			if !strings.Contains(c.before, "\n") && c.before != c.after {
				save = strings.Clone // it shows no style of line end
			}
			m := newMachine(t)
			m.write(c.file, save(c.before))
			files, outcomes := m.register()
			if diff := cmp.Diff(save(c.after), files[c.file]); diff != "" {
				t.Errorf("%v\n%s", outcomes, diff)
			}
		}
	}
}

func TestAFileThatCannotBeParsedIsLeftAlone(t *testing.T) {
	for content, file := range map[string]string{
		`{"a": `: ".cursor/mcp.json", `[]`: ".cursor/mcp.json", `{"mcpServers": []}`: ".cursor/mcp.json", "\xff\xfe{\x00}\x00": ".cursor/mcp.json",
		strings.Repeat("[", 1<<20): ".cursor/mcp.json",
		"a = ":                     ".codex/config.toml", "mcp_servers = 1": ".codex/config.toml", "mcp_servers = {other = {}}": ".codex/config.toml",
	} {
		m := newMachine(t, "droid")
		m.write(file, content)
		if files, outcomes := m.register(); files[file] != content || outcomes[0].Err == nil || !outcomes[1].Changed {
			t.Errorf("%.40q became %.40q: %v", content, files[file], outcomes)
		}
	}
}

func TestAMistakeInTOMLIsPlaced(t *testing.T) {
	if _, err := editTOML([]byte("a = 1\nb =\u00a02\n"), "\n", "s", "n", nil); err == nil || !strings.HasPrefix(err.Error(), "line 2: ") {
		t.Errorf("got %v", err)
	}
}

func TestALinkStaysALinkAndAModeStays(t *testing.T) {
	m := newMachine(t)
	m.write("dotfiles/claude.json", "{}")
	m.check(os.Symlink("dotfiles/claude.json", filepath.Join(m.home, ".claude.json")))
	files, _ := m.register()
	info, err := os.Stat(filepath.Join(m.home, "dotfiles/claude.json"))
	if err != nil || info.Mode().Perm() != 0o640 || !strings.Contains(files["dotfiles/claude.json"], server.URL) {
		t.Errorf("got %q, %v", files, err)
	}
}

// checkEdits checks both editors' contract on any text: they refuse it, or add the entry and
// keep the rest of its meaning, and a second edit changes nothing.
func checkEdits(t interface{ Fatalf(string, ...any) }, text []byte) {
	entry := map[string]any{"url": "u"}
	standard := func(text []byte, into any) error {
		text, err := hujson.Standardize(append(bytes.Clone(text), '\n'))
		if err != nil {
			return err
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return decoder.Decode(into)
	}
	for _, format := range []struct {
		edit   func([]byte, string, string, string, map[string]any) ([]byte, error)
		decode func([]byte, any) error
	}{{editJSON, standard}, {editTOML, toml.Unmarshal}} {
		edited, err := format.edit(text, "\n", "s", "n", entry)
		if err != nil {
			continue
		}
		before, after := map[string]any{}, map[string]any{}
		_ = format.decode(text, &before) // an empty file means nothing
		err = format.decode(edited, &after)
		servers, _ := after["s"].(map[string]any)
		if again, _ := format.edit(edited, "\n", "s", "n", entry); err != nil || !has(servers["n"], entry) || !bytes.Equal(again, edited) {
			t.Fatalf("%q became %q: %v", text, edited, err)
		}
		old, _ := before["s"].(map[string]any)
		delete(old, "n")
		delete(before, "s")
		if !has(after, before) || !has(servers, old) || bytes.Count(edited, []byte("keep")) != bytes.Count(text, []byte("keep")) && !bytes.Contains(text, []byte("n")) {
			t.Fatalf("%q lost something as %q", text, edited)
		}
	}
}

func TestEditsKeepTheMeaningAndTheComments(t *testing.T) {
	const gap = `( |\n|/\*keep\*/|//keep\n){0,2}`
	const object = gap + `\{` + gap + `("a":1,` + gap + `)?("s":` + gap + `\{` + gap + `("[nb]":\{\},?` + gap + `)?\})?` + gap + `\}` + gap
	const lines = `((#keep|a = 1|\[s\]|\[s\.[nb]\]|\[s\."n"\.e\]|[nb]\.url = 'x' #keep|\[\[t\]\]|)\n){0,5}`
	rapid.Check(t, func(t *rapid.T) { checkEdits(t, rapid.SliceOfBytesMatching(object+`|`+lines).Draw(t, "text")) })
}

func FuzzEdits(f *testing.F) {
	f.Add([]byte("{ // keep\n\"s\": {\"b\": 1,}}"))
	f.Add([]byte("# keep\n[s.n]\nurl = 'old'\n[t]\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if !tooDeep(text) {
			checkEdits(t, text)
		}
	})
}
