package workspace

import (
	"path"
	"strings"
)

// runners lists files that some tool runs, or takes commands from, without
// anyone having asked for that file. A pattern matches a name at any depth, and
// everything below it.
var runners = []struct{ tool, patterns string }{
	{"CI", ".github/workflows .github/actions .gitea/workflows .forgejo/workflows .gitlab-ci.yml .circleci .buildkite .woodpecker* .drone.yml .travis.yml jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml"},
	{"git", ".gitattributes .gitmodules .lfsconfig .husky .githooks .pre-commit-config.yaml lefthook.yml .lefthook*"},
	{"editors", ".vscode *.code-workspace .idea .zed .devcontainer .devcontainer.json .dir-locals.el .exrc .nvim.lua .nvimrc .vimrc"},
	{"coding agents", ".claude .codex .gemini .cursor .cursorrules .opencode opencode.json .factory .kiro .mcp.json agents.md claude.md gemini.md .github/copilot-instructions.md"},
	{"the shell", ".envrc .env .mise.toml mise.toml .tool-versions flake.nix shell.nix"},
	{"package managers", "package.json .npmrc .yarnrc* .yarn .pnpmfile.cjs setup.py pyproject.toml *.pth gemfile *.gemspec composer.json"},
	{"build tools", "makefile gnumakefile justfile taskfile.yml build.rs .cargo cmakelists.txt *.gradle *.gradle.kts gradlew mvnw .mvn pom.xml conftest.py"},
	{"agentbox", "agentbox.json .agentbox.yml"},
}

// runBy returns the tool that runs the named file by itself, or "".
func runBy(name string) string {
	parts := strings.Split(strings.ToLower(name), "/")
	for _, runner := range runners {
		for pattern := range strings.FieldsSeq(runner.patterns) {
			depth := strings.Count(pattern, "/") + 1
			for i := 0; i+depth <= len(parts); i++ {
				if matched, _ := path.Match(pattern, strings.Join(parts[i:i+depth], "/")); matched {
					return runner.tool
				}
			}
		}
	}
	return ""
}
