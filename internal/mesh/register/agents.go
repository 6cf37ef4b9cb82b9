package register

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// An agent is a coding CLI, and how its settings describe an MCP server.
type agent struct {
	name    string
	program string
	signs   []string // paths whose existence shows that it is installed, even if it is not on PATH
	file    string
	section string // the key that holds the servers
	url     string // url and headers are the names of an entry's keys
	headers string
	extra   map[string]any
}

func agents(home string, getenv func(string) string) []agent {
	join := filepath.Join
	dir := func(variable, fallback string) string { return cmp.Or(getenv(variable), join(home, fallback)) }
	usual := func(name, program, folder, file, url string, extra map[string]any) agent {
		return agent{name, program, []string{folder}, join(folder, file), "mcpServers", url, "headers", extra}
	}
	http := map[string]any{"type": "http"}

	claude := usual("Claude Code", "claude", dir("CLAUDE_CONFIG_DIR", ""), ".claude.json", "url", http)
	claude.signs = []string{claude.file, dir("CLAUDE_CONFIG_DIR", ".claude")}

	codex := usual("Codex", "codex", dir("CODEX_HOME", ".codex"), "config.toml", "url", nil)
	codex.section, codex.headers = "mcp_servers", "http_headers"

	gemini := usual("Gemini CLI", "gemini", join(home, ".gemini"), "settings.json", "httpUrl", nil)
	if inside, _ := os.ReadDir(gemini.signs[0]); onPath(getenv, "agy") && len(inside) == 1 && inside[0].Name() == "config" {
		gemini.signs = nil // the folder exists only because Antigravity uses it
	}

	opencode := usual("OpenCode", "opencode", join(dir("XDG_CONFIG_HOME", ".config"), "opencode"), "opencode.json", "url", map[string]any{"type": "remote"})
	opencode.section = "mcp"
	if exists(opencode.file + "c") {
		opencode.file += "c"
	}
	return []agent{
		claude, codex, gemini, opencode,
		usual("Antigravity", "agy", join(home, ".gemini/config"), "mcp_config.json", "serverUrl", nil),
		usual("Devin", "devin", join(dir("XDG_CONFIG_HOME", ".config"), "devin"), "mcp_config.json", "url", map[string]any{"transport": "http"}),
		usual("Cursor", "cursor-agent", join(home, ".cursor"), "mcp.json", "url", nil),
		usual("Copilot", "copilot", dir("COPILOT_HOME", ".copilot"), "mcp-config.json", "url", map[string]any{"type": "http", "tools": []any{"*"}}),
		usual("Droid", "droid", join(home, ".factory"), "mcp.json", "url", http),
		usual("Kiro", "kiro-cli", join(home, ".kiro"), "settings/mcp.json", "url", nil),
	}
}

// entry returns server in the types that decoding a file gives.
func (a agent) entry(server Server) map[string]any {
	headers := map[string]any{}
	for name, value := range server.Headers {
		headers[name] = value
	}
	entry := map[string]any{a.url: server.URL, a.headers: headers}
	maps.Copy(entry, a.extra)
	return entry
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func onPath(getenv func(string) string, program string) bool {
	return slices.ContainsFunc(filepath.SplitList(getenv("PATH")), func(dir string) bool {
		info, err := os.Stat(filepath.Join(dir, program))
		return filepath.IsAbs(dir) && err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	})
}
